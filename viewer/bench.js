// Times the page in headless Chromium, on 200,000 made-up stacks or on the profiles that are named.

import { resolve } from "node:path";
import { Workshop, clickFrame, frameAt } from "./test/browser.js";
import { manyStacks, seeded } from "./test/samples.js";

const OPENINGS = 5;
const ZOOMS = 20;

/** Runs in the page: the milliseconds from the start of navigation, or of each input, to the next painted frame. */
function installStopwatch() {
  const untilPainted = (start) => {
    window.elapsed = new Promise((done) =>
      requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))),
    );
  };
  addEventListener("load", () => untilPainted(0));
  for (const type of ["click", "keydown"])
    addEventListener(type, (event) => untilPainted(event.timeStamp), true);
}

function report(label, times) {
  times.sort((a, b) => a - b);
  const [median, worst] = [times[times.length >> 1], times.at(-1)].map((time) => time.toFixed(0).padStart(5));
  console.log(`${label.padEnd(20)} median ${median} ms   worst ${worst} ms   of ${times.length}`);
}

/** Clicks frames at random, each from the whole graph. */
async function timeZooms(page) {
  const [random, times] = [seeded(1), []];
  while (times.length < ZOOMS) {
    const fraction = random(1000) / 1000;
    let row = 1 + random(20);
    while (!(await frameAt(page, row, fraction))) row >>= 1;
    await clickFrame(page, row, fraction);
    times.push(await page.evaluate("elapsed"));
    await timeKey(page, "Escape");
  }
  return times;
}

async function timeKey(page, key) {
  await page.keyboard.press(key);
  return page.evaluate("elapsed");
}

const shop = await Workshop.start();
try {
  const inputs = process.argv.slice(2).map((path) => resolve(process.env.INIT_CWD ?? ".", path));
  if (inputs.length > 0) shop.cupper("convert", ...inputs, "-o", "stacks.html");
  else shop.convert(manyStacks(200000, 30));
  console.log(`page: ${(shop.read("stacks.html").length / 1e6).toFixed(1)} MB`);
  const openings = [];
  while (openings.length < OPENINGS) {
    openings.push(
      await (await shop.open("stacks.html", "", { script: installStopwatch })).evaluate("elapsed"),
    );
  }
  report("open", openings);
  report("zoom", await timeZooms(shop.page));
  report("turn to the inverse", [await timeKey(shop.page, "2")]);
  report("zoom in the inverse", await timeZooms(shop.page));
  report("turn to the methods", [await timeKey(shop.page, "3")]);
} finally {
  await shop.stop();
}
