// Pages as the commands write them.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { ROW, Workshop, clickFrame, colourAt, frameAt, note, painted, pointAt, rowsOf } from "./browser.js";
import { manyStacks } from "./samples.js";

const shop = await Workshop.start();
after(() => shop.stop());
afterEach(() => assert.deepEqual(shop.problems.splice(0), []));

/** The percentage of the collapsed stacks that hold `text`. */
function share(lines, text) {
  const sum = (some) => some.reduce((total, line) => total + Number(line.split(" ").at(-1)), 0);
  return (100 * sum(lines.filter((line) => line.includes(text)))) / sum(lines);
}

async function matchedShare(page, text) {
  await page.fill("#search", text);
  return parseFloat((await page.textContent("#matched")).replace("Matched ", ""));
}

async function assertMatchedShare(page, lines, text) {
  const shown = await matchedShare(page, text);
  assert.ok(shown > 0 && Math.abs(shown - share(lines, text)) < 0.006, `${shown}`);
}

test("a JVM's page agrees with its collapsed stacks, and its timeline holds all of them", async () => {
  shop.cupper("demo", "--total", "-o", "demo.html", "-o", "demo.collapsed");
  const lines = shop.read("demo.collapsed").trim().split("\n");
  let page = await shop.open("demo.html");
  assert.match(await page.textContent("#trust"), /^Explained \d/);
  await assertMatchedShare(page, lines, "sumSales");
  const total = await page.textContent("#total");
  await page.click("#lanes", { position: { x: 10, y: 27 } });
  assert.equal(await page.textContent("#chips"), "main");
  page = await shop.open("demo.html", "#time=0-9999999");
  assert.equal(await page.textContent("#total"), `${total} of ${total}`);
  await assertMatchedShare(page, lines, "sumSales");
});

test("a JVM's wall time has states that add up, and a breakdown for each thread", async () => {
  shop.cupper("demo", "-e", "cpu,wall", "-o", "both.html");
  const page = await shop.open("both.html");
  await page.getByRole("button", { name: "wall" }).click();
  const total = await page.textContent("#total");
  await page.getByRole("button", { name: "running" }).click();

  assert.ok((await matchedShare(page, "sumSales")) > 5);
  for (const state of (await page.locator("#states button").all()).slice(1)) await state.click();
  assert.equal(await page.textContent("#total"), `${total} of ${total}`);
  await pointAt(page, "#lanes", 0.01, 27);
  assert.match(await note(page), /^main tid \d+ all its wall time On CPU /);
});

test("names with quotes, control bytes or markup stay text", async () => {
  const names = ["</script><script>alert(1)</script>", "<!--<script>", `"'\`\\\${x}`, "a\u0001\u001b[0m&amp"];
  const page = await shop.open(shop.convert([`${names.join(";")} 1`]));
  const shown = names.map((name) => name.replace("\u0001\u001b", "␁␛"));
  for (const [row, name] of shown.entries()) assert.ok((await frameAt(page, row + 1, 0.5)).startsWith(name));
  await page.keyboard.press("m");
  await page.reload();
  assert.equal(await page.textContent("#chosen"), shown[3]);
  assert.deepEqual((await page.locator("#all-methods .name").allTextContents()).sort(), shown.toSorted());
  assert.equal(await page.locator("script").count(), 2);
});

test("stacks 2,000 deep draw to their end, both ways up", async () => {
  const frames = Array.from({ length: 2000 }, (_, depth) => `Deep.level${depth + 1}`);
  const page = await shop.open(shop.convert([`${frames.join(";")} 3`, "Deep.level1 1"]));
  for (const [view, last] of [
    ["Flame graph", 2000],
    ["Inverse", 1],
  ]) {
    await page.getByRole("button", { name: view }).click();
    await page.$eval("#flame", (scroller) => (scroller.scrollTop = scroller.scrollHeight));
    await painted(page);
    const { height } = await page.locator("#graph").boundingBox();
    assert.equal((await colourAt(page, "#graph", 0.5, height - ROW / 2))[3], 255);
    assert.match(await frameAt(page, height / ROW - 1, 0.5), new RegExp(`^Deep.level${last} `));
    await clickFrame(page, height / ROW - 1, 0.5);
    await page.reload();
    await painted(page);
    assert.match(await frameAt(page, height / ROW - 1, 0.9), new RegExp(`^Deep.level${last} `));
  }
});

test("200,000 distinct stacks open, zoom and add up", async () => {
  const lines = manyStacks(200000, 4);
  const page = await shop.open(shop.convert(lines));
  await assertMatchedShare(page, lines, "app.p7.");
  const [name] = (await frameAt(page, 2, 0.5)).split(" ");
  await clickFrame(page, 2, 0.5);
  for (const edge of [0.001, 0.999]) assert.ok((await frameAt(page, 2, edge)).startsWith(`${name} `));
});

test("a diff shows what grew, what is gone and what is noise", async () => {
  shop.write("base.collapsed", "main;A.gone 2000\nmain;B.grown 2000\nmain;C.steady 5000\n");
  shop.write("new.collapsed", "main;B.grown 4000\nmain;C.steady 5010\n");
  shop.cupper("diff", "base.collapsed", "new.collapsed", "-o", "diff.html");
  const page = await shop.open("diff.html");
  assert.match(await frameAt(page, 2, 0.05), /^A.gone .*Total 22.22% → 0.00% gone/);
  assert.match(await frameAt(page, 2, 0.3), /^B.grown .*Total 22.22% → 44.40% \+99.8% \(2,000 → 4,000\)/);
  assert.match(await frameAt(page, 2, 0.8), /^C.steady .*within noise/);
  const redness = async (fraction) => {
    const [red, , blue] = await colourAt(page, "#graph", fraction, 2 * ROW + 1);
    return Math.sign(Math.trunc((red - blue) / 40)) || 0;
  };
  assert.deepEqual([await redness(0.05), await redness(0.3), await redness(0.8)], [-1, 1, 0]);
  await page.getByRole("button", { name: "New" }).click();
  assert.match(await frameAt(page, 2, 0.05), /^B.grown/);
  await page.keyboard.press("3");
  await page.getByRole("button", { name: "Self change" }).click();
  const rows = await rowsOf(page, "#all-methods");
  assert.deepEqual(
    [rows[0], rows.at(-1)].map((row) => row.split(" | ").at(-1)),
    ["B.grown", "A.gone"],
  );
  assert.equal(await page.locator("#all-methods :is(.grew, .shrank)").count(), 4);
});

test("a diff's page has the changes of its table, whatever the options and the spread", async () => {
  const write = (side, runs) =>
    runs.map(([steady, grown, erratic], run) =>
      shop.write(
        `${side}${run}.collapsed`,
        `main;A.steady ${steady}\nmain;B.grown ${grown}\nmain;B.grown;C.erratic ${erratic}\n`,
      ),
    );
  const base = write("base", [
    [80000, 10000, 1000],
    [80100, 10050, 3000],
    [79900, 9950, 500],
  ]);
  const now = write("new", [
    [96000, 18000, 6000],
    [96100, 18100, 500],
    [95900, 17900, 2500],
  ]);
  const seen = new Set();
  for (const options of [[], ["--absolute"], ["--min-change", "10%"]]) {
    const { changes } = JSON.parse(
      shop.cupper("diff", "--base", ...base, "--new", ...now, ...options, "--json", "-o", "diff.html"),
    );
    const page = await shop.open("diff.html", "#view=methods");
    const shown = await page.$$eval("#all-methods :is(.grew, .shrank)", (cells) =>
      cells.map((cell) =>
        [cell.parentNode.lastChild.textContent, cell.cellIndex, cell.firstChild.textContent].join(" "),
      ),
    );
    const expected = changes.flatMap(({ name, measure, base, new: now }) => {
      const columns = name === "[all]" ? [] : name === "A.steady" ? [1, 3] : [measure === "self" ? 1 : 3];
      return columns.map(
        (column) =>
          `${name} ${column} ${now > base ? "+" : "−"}${(100 * Math.abs(now - base)).toFixed(2)} pt`,
      );
    });
    assert.deepEqual(shown.sort(), expected.sort());
    seen.add(String(shown));
  }
  assert.equal(seen.size, 3);
});
