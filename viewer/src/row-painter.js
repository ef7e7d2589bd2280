// Paints the rows of a flame graph.

/** @import { Box } from "./graph.js" */
/** @import { Place } from "./layout.js" */
/** @import { Scene } from "./scene.js" */
import { abbreviated, fits } from "./canvas.js";
import { Palette } from "./colours.js";
import { percent } from "./format.js";
import { edgesOf } from "./layout.js";
import { ROOT } from "./tree.js";

export const ROW = 20;
const PADDING = 5;
/** Up to this width a box has no gap after it, and no shade of its own. */
const SLIVER = 3;
const NARROWEST_LABEL = 26;
/** The room that a box's share takes beside its name. */
const FIGURE = 58;

/** It lasts for one picture. */
export class RowPainter {
  /**
   * @param {Scene} scene
   * @param {CanvasRenderingContext2D} context
   */
  constructor(scene, context) {
    this.scene = scene;
    this.context = context;
    this.palette = new Palette(scene.state);
    this.diff = scene.diff;
    this.matches = scene.found.matches;
    const { kind, faded } = this.palette;
    /** For the root and then for each kind. */
    this.plainColours = ["", ...scene.data.kindLabels].map((label) =>
      this.matches ? faded(label) : kind(label),
    );
  }

  /**
   * Slivers that touch and have one colour are filled as one, which keeps a crowded graph quick.
   * @param {Place[]} row
   * @param {number} top
   */
  paint(row, top) {
    const { context } = this;
    let [colour, from, to] = ["", 0, 0];
    const fill = () => Object.assign(context, { fillStyle: colour }).fillRect(from, top, to - from, ROW - 1);
    for (const place of row) {
      const [left, right] = edgesOf(place);
      const next = this.#colourOf(place);
      if (next !== colour || left !== to) {
        fill();
        [colour, from] = [next, left];
      }
      to = right - Number(place.width > SLIVER);
    }
    fill();
    for (const place of row) {
      if (place.width <= SLIVER) continue;
      const [left, right] = edgesOf(place);
      if (place.box.total === 0) this.#strikeOut(left, top, right - left - 1);
      if (place.width > NARROWEST_LABEL)
        this.#label(place.box, left + PADDING, top + ROW / 2, right - left - 1 - 2 * PADDING);
    }
  }

  /**
   * @param {Place} place
   * @returns {string}
   */
  #colourOf({ box, width }) {
    const { palette, diff, matches } = this;
    if (matches?.[box.name]) return palette.match;
    if (diff) return palette.change(diff.changeOf(box.name, box.base, box.total));
    const kind = box.mainKind();
    return matches || width <= SLIVER
      ? this.plainColours[kind - ROOT]
      : palette.kind(this.scene.data.kindLabels[kind], box.name);
  }

  /**
   * Writes the name, and where there is room the share or how it has changed.
   * @param {Box} box
   * @param {number} left
   * @param {number} middle
   * @param {number} room
   */
  #label(box, left, middle, room) {
    const { context, scene, diff } = this;
    const name = scene.nameOf(box.name);
    const label = fits(context, name, room - FIGURE) ? name : abbreviated(context, name, room);
    context.fillStyle = this.palette.base.label;
    context.fillText(label, left, middle);
    if (box.name === ROOT || !label || !fits(context, label, room - FIGURE)) return;
    context.save();
    Object.assign(context, { textAlign: "right", globalAlpha: context.globalAlpha * 0.65 });
    context.fillText(
      diff ? diff.growthOf(box.base, box.total) : percent(box.total, scene.total),
      left + room,
      middle,
    );
    context.restore();
  }

  /**
   * @param {number} left
   * @param {number} top
   * @param {number} width
   */
  #strikeOut(left, top, width) {
    const { context } = this;
    context.save();
    context.beginPath();
    context.rect(left, top, width, ROW - 1);
    context.clip();
    context.beginPath();
    for (let x = left - ROW; x < left + width; x += 8) {
      context.moveTo(x, top + ROW);
      context.lineTo(x + ROW, top);
    }
    Object.assign(context, { strokeStyle: this.palette.base.page, lineWidth: 2, globalAlpha: 0.4 }).stroke();
    context.restore();
  }
}
