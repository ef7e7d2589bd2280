// What the page says about a function or a box.

/** @import { Box } from "./graph.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Note } from "./tooltip.js" */
import { Palette } from "./colours.js";
import { make, swatch } from "./dom.js";
import { percent, splitPackage } from "./format.js";
import { ROOT } from "./tree.js";

/**
 * A function's name after the colour of its kind, with its package played down.
 * @type {(scene: Scene, name: number, kind?: string) => HTMLElement}
 */
export function nameLabel(scene, name, kind = scene.kindOf(name)) {
  const [prefix, rest] = splitPackage(scene.nameOf(name));
  const colour = swatch(new Palette(scene.state).kind(kind));
  return make(
    "span",
    { className: "name" },
    colour,
    make("span", { className: "package" }, prefix),
    make("b", {}, rest),
  );
}

/** @type {(scene: Scene, box: Box) => Note} */
export function describeBox(scene, box) {
  const { amountOf, total: whole, zoomed, diff, data } = scene;
  const kind = data.kindLabels[box.mainKind()] ?? "";
  const mix = (box.kindWeights ?? []).map((weight, index) => ({ weight, label: data.kindLabels[index] }));
  const kinds = mix
    .sort((a, b) => b.weight - a.weight)
    .map(({ weight, label }) => `${label} ${percent(weight, box.total + box.base, 0)}`);
  const title = [
    nameLabel(scene, box.name, kind),
    make("small", {}, kinds.filter(Boolean).join(", ") || kind),
  ];
  if (diff) {
    if (box.name !== ROOT && !diff.changeOf(box.name, box.base, box.total))
      title.push(make("small", {}, "within noise"));
    const self = box.own + box.baseOwn ? [["Self", ...diff.describe(box.baseOwn, box.own)]] : [];
    return { title, rows: [["Total", ...diff.describe(box.base, box.total)], ...self] };
  }
  const rows = [["Total", percent(box.total, whole), amountOf(box.total)]];
  if (box.own) rows.push(["Self", percent(box.own, whole), amountOf(box.own)]);
  if (zoomed.total !== whole && box.depth > zoomed.depth)
    rows.push(["Of the zoom", percent(box.total, zoomed.total), ""]);
  return { title, rows };
}
