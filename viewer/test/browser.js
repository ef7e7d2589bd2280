// Makes pages with the binary in $CUPPER, and opens them in Chromium.

import { execFileSync, execSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const ROW = 20;

export class Workshop {
  folder = mkdtempSync(join(tmpdir(), "cupper-"));
  /** Errors in the pages, and requests that would leave the machine. */
  problems = [];

  static async start() {
    const executablePath = execSync("command -v chromium").toString().trim();
    return Object.assign(new Workshop(), { browser: await chromium.launch({ executablePath }) });
  }

  async stop() {
    await this.browser.close();
    rmSync(this.folder, { recursive: true });
  }

  cupper(...words) {
    return execFileSync(process.env.CUPPER, words, { cwd: this.folder, stdio: "pipe" }).toString();
  }

  read(name) {
    return readFileSync(join(this.folder, name), "utf8");
  }

  write(name, text) {
    writeFileSync(join(this.folder, name), text);
    return name;
  }

  /** Makes the page of these lines of collapsed stacks, and gives its name. */
  convert(lines) {
    this.cupper("convert", this.write("stacks.collapsed", lines.join("\n")), "-o", "stacks.html");
    return "stacks.html";
  }

  /** Makes a page with other data in it, for what only a scripted JVM could record exactly. */
  fill(name, data) {
    const json = JSON.stringify(data).replaceAll("<", "\\u003c");
    const page = this.read(this.convert(["main 1"]));
    return this.write(
      name,
      page.replace(/(?<=application\/json">).*?(?=<\/script>)/s, () => json),
    );
  }

  /** Opens a page in place of the last one. `script` runs in it first. */
  async open(name, hash = "", { script, ...options } = {}) {
    await this.page?.close();
    const page = (this.page = await this.browser.newPage({
      viewport: { width: 1400, height: 900 },
      ...options,
    }));
    page.on("pageerror", (error) => this.problems.push(error));
    page.on("dialog", (dialog) => this.problems.push(dialog.message()));
    page.on("request", (request) => /^(file|blob):/.test(request.url()) || this.problems.push(request.url()));
    if (script) await page.addInitScript(script);
    await page.goto(pathToFileURL(join(this.folder, name)) + hash);
    await painted(page);
    return page;
  }
}

export const painted = (page) =>
  page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));

/** Moves the pointer to a fraction of an element's width, and `y` pixels below its top. */
export async function pointAt(page, selector, fraction, y) {
  const box = await page.locator(selector).boundingBox();
  await page.mouse.move(box.x + fraction * box.width, box.y + y);
}

/** The words of the tooltip, or null if there is none. */
export const note = (page) =>
  page.$eval("#tooltip", (tip) =>
    tip.hidden
      ? null
      : [...tip.querySelectorAll("p > *, td")]
          .map((part) => part.textContent)
          .join(" ")
          .trim(),
  );

/** What the page says of the frame in a row of the graph, at a fraction of its width. */
export async function frameAt(page, row, fraction) {
  await pointAt(page, "#graph", fraction, (row + 0.5) * ROW);
  return note(page);
}

export async function clickFrame(page, row, fraction) {
  await frameAt(page, row, fraction);
  await page.mouse.down();
  await page.mouse.up();
}

/** The red, green, blue and alpha that a canvas has at a fraction of its width. */
export const colourAt = (page, selector, fraction, y) =>
  page.$eval(
    selector,
    (canvas, [fraction, y]) => [
      ...canvas.getContext("2d").getImageData(fraction * canvas.width, y, 1, 1).data,
    ],
    [fraction, y],
  );

export const rowsOf = (page, selector) =>
  page.$$eval(`${selector} tbody tr`, (rows) =>
    rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" | ")),
  );
