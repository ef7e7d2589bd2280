// The graph as a PNG file, to paste where a page cannot go.

/** @import { Flame } from "./flame.js" */
import { FONT, fitted, prepare } from "./canvas.js";
import { Palette } from "./colours.js";
import { byId, make } from "./dom.js";

const MARGIN = 16;
const LINE = 20;

/**
 * Saves the rows in view, with the title and the selection above them and the trust line below.
 * @type {(flame: Flame) => void}
 */
export function savePicture({ canvas, scene }) {
  const texts = (/** @type {string} */ selector) =>
    [...document.querySelectorAll(selector)].map((one) => one.textContent.trim());
  const matched = scene.found.matches ? `“${scene.state.search}”: ${byId("matched").textContent}` : "";
  const summary = [...texts("#summary, #views [aria-pressed=true], .chip"), matched].filter(Boolean);
  const [trust, top, { clientWidth, clientHeight }] = [texts("#trust p"), MARGIN + 2.5 * LINE, canvas];
  const [picture, { base }] = [make("canvas", {}), new Palette(scene.state)];
  const [width, height] = [clientWidth + 2 * MARGIN, top + clientHeight + trust.length * LINE + MARGIN];
  const context = prepare(picture, width, height);
  context.fillStyle = base.page;
  context.fillRect(0, 0, width, height);
  context.drawImage(canvas, MARGIN, top, clientWidth, clientHeight);
  context.fillStyle = base.faint;
  context.fillText(fitted(context, summary.join("  ·  "), clientWidth), MARGIN, MARGIN + 1.5 * LINE);
  trust.forEach((line, index) =>
    context.fillText(fitted(context, line, clientWidth), MARGIN, top + clientHeight + (index + 0.8) * LINE),
  );
  Object.assign(context, { fillStyle: base.text, font: FONT.replace("12px", "600 16px") });
  context.fillText(document.title, MARGIN, MARGIN + LINE / 2, clientWidth);
  make("a", { href: picture.toDataURL(), download: "flame-graph.png" }).click();
}
