// Clicks through a page whose samples are known.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, afterEach, test } from "node:test";
import { ROW, Workshop, clickFrame, colourAt, frameAt, note, painted, pointAt, rowsOf } from "./browser.js";
import { STEP, dataOf } from "./samples.js";

const AXIS = 18;
const LANE = 18;
const HOSTILE = '</script><img src=x onerror=alert(1)>"\u0007';

/** A thread is in `stack` from one second to another. */
const during = (from, to, thread, stack, state) => ({
  stack: stack.split(" "),
  weight: STEP,
  thread,
  state,
  slot: 64 * from,
  slots: 64 * (to - from),
});

const cpu = [
  during(0, 6, 0, "Shop.main Shop.load read"),
  during(6, 9, 0, "Shop.main Shop.sort Item.compare"),
  during(9, 10, 0, "Shop.main Shop.sort"),
  during(0, 4, 1, "Worker.run Item.compare"),
  { ...during(4, 6, 1, "Worker.run Item.compare"), isInterpreted: true },
];
const wall = [
  during(0, 10, 0, "Shop.main", "running"),
  during(0, 6, 1, "Worker.run", "running"),
  during(6, 10, 1, "Worker.run Queue.take", "parked"),
];
const threads = [
  { name: "main" },
  {
    name: HOSTILE,
    breakdown: [
      ["On CPU", 5e9],
      ["CPU wait", 1e9],
      ["Waiting", 4e9],
    ],
  },
];

const shop = await Workshop.start();
const file = shop.fill(
  "shop.html",
  dataOf(
    [
      { name: "cpu", samples: cpu },
      { name: "wall", samples: wall },
    ],
    threads,
  ),
);
after(() => shop.stop());
afterEach(() => assert.deepEqual(shop.problems.splice(0), []));

const hashOf = (page) => page.evaluate(() => location.hash);
const press = (page, label) => page.getByRole("button", { name: label }).click();

async function search(page, text) {
  await page.fill("#search", text);
  return page.locator("#matched").filter({ hasNotText: "Searching" }).textContent();
}

/** Where a second is on the thread timeline, as a fraction of its canvas. */
async function laneFraction(page, second) {
  const { width } = await page.locator("#lanes").boundingBox();
  return (170 + (second / 10) * (width - 170 - 64 - 72)) / width;
}

test("a click zooms, and Back, Forward, a reload and Escape follow", async () => {
  const page = await shop.open(file);
  assert.equal(await frameAt(page, 2, 0.5), "Shop.sort Java Total 25.00% 4.00 s Self 6.25% 1.00 s");
  await clickFrame(page, 2, 0.5);
  const zoomedIn = "Item.compare Java Total 18.75% 3.00 s Self 18.75% 3.00 s Of the zoom 75.00%";
  assert.equal(await frameAt(page, 3, 0.1), zoomedIn);
  assert.equal(await frameAt(page, 3, 0.8), null);
  await page.goBack();
  assert.match(await frameAt(page, 3, 0.1), /^read Native/);
  await page.goForward();
  await page.reload();
  await painted(page);
  assert.equal(await frameAt(page, 3, 0.11), zoomedIn);
  await page.keyboard.press("Escape");
  assert.match(await frameAt(page, 3, 0.1), /^read Native/);
});

test("the inverse starts at the leaves, heaviest first", async () => {
  const page = await shop.open(file);
  await press(page, "Inverse");
  assert.match(await frameAt(page, 1, 0.1), /^Item.compare Java 78%, Interpreted 22% Total 56.25%/);
  assert.equal(await frameAt(page, 2, 0.1), "Worker.run Java 67%, Interpreted 33% Total 37.50% 6.00 s");
  assert.equal(await frameAt(page, 2, 0.5), "Shop.sort Java Total 18.75% 3.00 s");
});

test("the table sorts, and leads to callers and callees", async () => {
  const page = await shop.open(file);
  const first = async () => (await rowsOf(page, "#all-methods"))[0];
  await press(page, "Methods");
  assert.equal(await first(), "56.25% 9.00 s | 56.25% 9.00 s | Item.compare");
  await press(page, "Total");
  assert.equal(await first(), "0.00% 0 | 62.50% 10.0 s | Shop.main");
  await page.keyboard.press("Enter");
  assert.match(await first(), /Shop.sort$/);
  await page.click("#all-methods >> text=Shop.sort");
  assert.deepEqual(await rowsOf(page, "#callers"), ["25.00% 4.00 s | Shop.main"]);
  assert.deepEqual(await rowsOf(page, "#callees"), ["18.75% 3.00 s | Item.compare"]);
  await page.click("#callees >> text=Item.compare");
  assert.deepEqual(await rowsOf(page, "#callers"), [
    "37.50% 6.00 s | Worker.run",
    "18.75% 3.00 s | Shop.sort",
  ]);
  await press(page, "callers");
  assert.match(await frameAt(page, 0, 0.5), /^Item.compare .* Total 56.25%/);
  assert.match(await frameAt(page, 2, 0.9), /^Shop.main Java Total 18.75%/);
});

test("search gives the matched share, colours the matches, and survives a bad pattern", async () => {
  const page = await shop.open(file);
  await page.keyboard.type("/SORT");
  assert.equal(await page.textContent("#matched"), "Matched 25.00% (4.00 s)");
  const [red, green, blue] = await colourAt(page, "#graph", 0.5, 2 * ROW + 1);
  assert.ok(red > green && blue > green);
  assert.equal(await search(page, "/sort|compare(/"), "Bad pattern: unterminated group");
  await press(page, "Methods");
  assert.equal(await search(page, "/sort|compare/"), "Matched 62.50% (10.0 s)");
  assert.equal((await rowsOf(page, "#all-methods")).length, 2);
});

test("a drag over the heat map filters the graph, and can be magnified", async () => {
  const page = await shop.open(file);
  assert.equal(await page.textContent("#heat-scale"), "250 ms a column, 15.6 ms a cell");
  const { height } = await page.locator("#heat").boundingBox();
  await pointAt(page, "#heat", 0.51, AXIS + 1);
  assert.equal(await note(page), "cpu 31.3 ms");
  await page.mouse.down();
  await pointAt(page, "#heat", 0.69, height - 1);
  await page.mouse.up();
  assert.equal(await frameAt(page, 2, 0.5), "Shop.sort Java Total 33.33% 1.00 s");
  assert.equal(await hashOf(page), "#time=5000-7000");
  assert.equal(await page.textContent("#total"), "3.00 s of 16.0 s");
  await press(page, "Magnify");
  await pointAt(page, "#heat", 0.01, AXIS + 1);
  assert.match(await page.textContent("#tooltip"), /^5 s – 5.016 s/);
  await page.keyboard.press("Escape");
  assert.equal(await page.textContent("#total"), "16.0 s");
});

test("the timeline selects threads and time", async () => {
  const page = await shop.open(file);
  const clickLane = (lane, modifiers) =>
    page.click("#lanes", { position: { x: 20, y: AXIS + (lane + 0.5) * LANE }, modifiers });
  await clickLane(1);
  assert.match(await frameAt(page, 1, 0.1), /^Worker.run .* Total 100.00% 6.00 s/);
  await clickLane(0, ["Control"]);
  assert.equal(await page.textContent("#chips"), "2 threads");
  await clickLane(0);
  await pointAt(page, "#lanes", await laneFraction(page, 9.99), AXIS + 5);
  await page.mouse.down();
  await pointAt(page, "#lanes", await laneFraction(page, 8.015), AXIS + 5);
  await page.mouse.up();
  assert.equal(await frameAt(page, 2, 0.5), "Shop.sort Java Total 100.00% 2.00 s Self 50.00% 1.00 s");
});

test("wall time shows states, filters by them, and has its own trust line", async () => {
  const page = await shop.open(file);
  await press(page, "wall");
  assert.equal(await page.textContent("#trust"), "Trust in wall");
  const colourOf = async (second) =>
    colourAt(page, "#lanes", await laneFraction(page, second), AXIS + 1.5 * LANE);
  assert.notDeepEqual(await colourOf(5), await colourOf(7));
  await pointAt(page, "#lanes", await laneFraction(page, 7), AXIS + 1.5 * LANE);
  assert.match(await note(page), / parked /);
  await pointAt(page, "#lanes", 0.01, AXIS + 1.5 * LANE);
  assert.match(await note(page), /On CPU 50.00% 5.00 s CPU wait 10.00% 1.00 s Waiting 40.00% 4.00 s$/);
  await press(page, "parked");
  assert.match(await frameAt(page, 2, 0.1), /^Queue.take Java Total 100.00% 4.00 s/);
  assert.equal(await hashOf(page), "#event=wall&states=parked");
});

test("a thread's name and a link stay text, and a mangled link is reported", async () => {
  const page = await shop.open(file, `#threads=1&zoom=zzz&${encodeURIComponent(HOSTILE)}=%E0%A4&search=<b>`);
  assert.equal(await page.textContent("#chips"), HOSTILE.replace("\u0007", "␇"));
  assert.match(await page.textContent("#notice"), /ignored: zoom=zzz, <\/script><img/);
  assert.equal(await page.inputValue("#search"), "<b>");
  assert.equal(await page.locator("img").count(), 0);
  assert.match(await frameAt(page, 1, 0.1), /^Worker.run/);
});

test("a selection without samples says so", async () => {
  const page = await shop.open(file, "#time=90000-99000&window=90000-99000&zoom=2");
  assert.ok(await page.isVisible("#empty"));
  await page.keyboard.press("3");
  assert.ok(await page.isVisible("#empty"));
  await page.keyboard.press("Escape");
  assert.ok(await page.isHidden("#empty"));
});

test("the keys alone reach frames, methods, events and panels", async () => {
  const page = await shop.open(file, "", { permissions: ["clipboard-read", "clipboard-write"] });
  const keys = async (...names) => {
    for (const name of names) await page.keyboard.press(name);
  };
  await keys("ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight");
  assert.match(await note(page), /^Shop.sort/);
  await keys("Enter", "c");
  assert.equal(await page.textContent("#chips"), "Zoom: Shop.sort");
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), "Shop.sort");
  await keys("m", "ArrowUp", "f", "e", "h");
  assert.equal(await hashOf(page), "#event=wall&focus=read&method=read&panels=threads");
  assert.ok((await page.isHidden("#heat")) && (await page.isVisible("#lanes")));
  await keys("?");
  assert.match(await page.innerText("dialog[open]"), /Next event/);
});

test("colours follow the kind of frame, and the theme follows the system until it is chosen", async () => {
  const page = await shop.open(file, "", { colorScheme: "dark" });
  assert.deepEqual(await page.locator("#legend > *").allTextContents(), ["Java", "Native", "Interpreted"]);
  const [java, native] = [
    await colourAt(page, "#graph", 0.2, 2 * ROW + 1),
    await colourAt(page, "#graph", 0.2, 3 * ROW + 1),
  ];
  assert.ok(java[1] > java[0] && native[0] > native[1]);
  await press(page, "Dark or light");
  assert.equal(await hashOf(page), "#theme=light");
  assert.ok((await colourAt(page, "#graph", 0.2, 2 * ROW + 1))[0] > java[0] + 50);
  assert.equal(
    await page.$eval("html", (root) => getComputedStyle(root).backgroundColor),
    "rgb(255, 255, 255)",
  );
});

test("the graph is saved as a picture", async () => {
  const page = await shop.open(file);
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Save as a picture")]);
  const picture = readFileSync(await download.path());
  assert.equal(picture.toString("latin1", 1, 4), "PNG");
  assert.ok(picture.readUInt32BE(16) > (await page.locator("#graph").boundingBox()).width);
});

test("a pattern that would take years is given up, and the page answers meanwhile", async () => {
  const page = await shop.open(shop.convert([`${"a".repeat(60)}!;b 1`]), "#search=/^(a*)*$/");
  assert.match(await frameAt(page, 2, 0.5), /^b /);
  assert.equal(await search(page, "/^(a*)*$/"), "Bad pattern: it takes too long");
  assert.equal(await search(page, "/^b$/"), "Matched 100.00% (1)");
});

test("ages are listed from the oldest down", async () => {
  const ages = ["2", "10", "1", "3", "1"];
  const samples = cpu.map((sample, index) => ({ ...sample, labels: { "live.age": ages[index] } }));
  const page = await shop.open(shop.fill("ages.html", dataOf([{ name: "live", samples }], threads)));
  assert.deepEqual(await page.locator("#label-values span").allTextContents(), ["10", "3", "2", "1"]);
});

test("labels group and select, with a timeline or without, and stay text", async () => {
  const labels = [
    { trace_id: "slow", tenant: HOSTILE },
    { trace_id: "fast", tenant: HOSTILE },
    {},
    { tenant: "b" },
  ];
  const samples = cpu.map((sample, index) => ({ ...sample, labels: labels[index] }));
  const timeless = samples.map((sample) => ({ ...sample, slot: undefined }));
  for (const some of [samples, timeless]) {
    const events = [
      { name: "cpu", samples: some },
      { name: "wall", samples: wall },
    ];
    const page = await shop.open(shop.fill("labels.html", dataOf(events, threads)));
    const values = () =>
      page.$$eval("#label-values button", (rows) => rows.map((row) => row.innerText.split("\n").join(" ")));
    const shown = HOSTILE.replace("\u0007", "␇");
    assert.deepEqual(await values(), [`${shown} 56.3% 9.00 s`, "b 25.0% 4.00 s", "none 18.8% 3.00 s"]);
    await page.click("#label-values button");
    await press(page, "trace_id");
    assert.deepEqual(await values(), ["slow 66.7% 6.00 s", "fast 33.3% 3.00 s"]);
    await press(page, "fast");
    await page.reload();
    await painted(page);
    assert.match(await frameAt(page, 2, 0.9), /^Shop.sort Java Total 100.00% 3.00 s/);
    await page.click("#label-values >> text=slow", { modifiers: ["Control"] });
    assert.equal(await page.textContent("#total"), "9.00 s of 16.0 s");
    await press(page, "wall");
    assert.equal(await page.textContent("#total"), "0 of 20.0 s");
    assert.equal(await page.locator("img").count(), 0);
  }
  const page = await shop.open("labels.html", "#labels=trace_id:slow");
  assert.equal(await page.textContent("#total"), "6.00 s of 16.0 s");
  await page.keyboard.press("l");
  assert.ok(await page.isHidden("#labels"));
});

test("pauses are marked on the timeline and in the heat map", async () => {
  const data = dataOf([{ name: "cpu", samples: cpu }], threads, [
    [2e6, 1e6],
    [8e6, 500],
  ]);
  const page = await shop.open(shop.fill("pauses.html", data));
  assert.equal(await page.textContent("#pauses"), "2 GC pauses, 1.00 s (10.0%)");
  const isPurple = ([red, green, blue]) => blue > red && red > green;
  assert.ok(isPurple(await colourAt(page, "#lanes", await laneFraction(page, 2.5), AXIS - 1)));
  assert.ok(!isPurple(await colourAt(page, "#lanes", await laneFraction(page, 3.5), AXIS - 1)));
  assert.ok(isPurple(await colourAt(page, "#heat", 0.26, AXIS + 1)));
  await pointAt(page, "#lanes", await laneFraction(page, 2.5), AXIS - 2);
  assert.match(await note(page), /^1 GC pause 100.0%/);
});
