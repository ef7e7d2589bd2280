// The heat map: time runs down each column and then to the right, so that rhythms show as patterns.

/** @import { Timeline } from "./data.js" */
/** @import { Store } from "./store.js" */
/** @import { Span } from "./timeline.js" */
/** @import { Note } from "./tooltip.js" */
import { clamp, pointIn, prepare } from "./canvas.js";
import { PAUSE_COLOUR, Palette } from "./colours.js";
import { byId } from "./dom.js";
import { amount } from "./format.js";
import { remembering } from "./memory.js";
import { periodOf } from "./scene.js";
import { AXIS_HEIGHT, drawAxis, keepDrawn, pauseRows, selectByDragging, spanLabel } from "./time-axis.js";
import { binCells, binSize, binSpan } from "./timeline.js";
import { explainOnHover } from "./tooltip.js";

/**
 * @typedef {object} Grid
 * @property {Timeline} timeline
 * @property {Span} span
 * @property {number} size The slots in a cell.
 * @property {number} rows
 * @property {number} columns
 * @property {Float64Array} sums For each cell, what the search passes over and what it finds.
 */

const MOST_ROWS = 16;
const NARROWEST_COLUMN = 6;

export class HeatMap {
  canvas = byId("heat", HTMLCanvasElement);
  frame = byId("heat-frame");
  #grid = remembering();

  /** @param {Store} store */
  constructor(store) {
    this.scene = store.scene;
    keepDrawn(store, this.frame, () => this.#draw());
    const spanAt = (/** @type {MouseEvent} */ event) =>
      binSpan(this.grid.span, this.grid.size, this.#cellAt(event));
    selectByDragging(store, this.canvas, spanAt, (event) =>
      store.update({ time: periodOf(this.grid.timeline, spanAt(event)) }),
    );
    explainOnHover(this.canvas, (event) => this.#describe(this.#cellAt(event)));
  }

  /** @returns {Grid} */
  get grid() {
    const {
      profile,
      window: span,
      selection,
      matchedNodes,
      tree,
      event: { period },
    } = this.scene;
    const [timeline, width] = [/** @type {Timeline} */ (profile.timeline), this.frame.clientWidth];
    return this.#grid([timeline, width, matchedNodes, this.scene.selectionKey, String(span)], () => {
      const size = binSize(
        timeline,
        ((span[1] - span[0]) * NARROWEST_COLUMN) / (width || 1) / MOST_ROWS,
        period,
      );
      // Few cells get short columns, so that there are always more columns than rows.
      const rows = clamp(2 ** Math.floor(Math.log2((span[1] - span[0]) / size / 2) / 2), 1, MOST_ROWS);
      const isMatched = new Uint8Array(tree.name.length);
      for (const node of matchedNodes) isMatched.fill(1, node, tree.end[node]);

      const sums = binCells(
        timeline,
        { ...selection, span },
        { size, layers: 2, layerOf: (cell) => isMatched[timeline.node[cell]] },
      );
      return { timeline, span, size, rows, columns: Math.ceil(sums.length / 2 / rows), sums };
    });
  }

  #draw() {
    const { timeline, span, size, rows, columns, sums } = this.grid;
    const { clientWidth: width, clientHeight: height } = this.frame;
    const [context, palette] = [prepare(this.canvas, width, height), new Palette(this.scene.state)];
    drawAxis(
      context,
      { timeline, span: [span[0], span[0] + columns * rows * size], left: 0, width },
      palette,
    );
    const [selected, isSearching] = [this.scene.selection.span ?? span, this.scene.found.matches !== null];
    const heats = Array.from(
      { length: sums.length / 2 },
      (_, cell) => sums[2 * cell + 1] + (isSearching ? 0 : sums[2 * cell]),
    );
    const peak = heats.reduce((most, heat) => Math.max(most, heat), 0);
    const xOf = (/** @type {number} */ column) => Math.round((column * width) / columns);
    const yOf = (/** @type {number} */ row) =>
      AXIS_HEIGHT + Math.round((row * (height - AXIS_HEIGHT)) / rows);
    heats.forEach((heat, cell) => {
      const [[from, to], column, row] = [binSpan(span, size, cell), Math.floor(cell / rows), cell % rows];
      context.globalAlpha = from < selected[1] && to > selected[0] ? 1 : 0.25;
      context.fillStyle = heat ? palette.heat((heat / peak) ** 0.75, isSearching) : palette.base.track;
      const [left, top] = [xOf(column), yOf(row)];
      const [across, down] = [xOf(column + 1) - left - 1, yOf(row + 1) - top - Number(height > 6 * rows)];
      context.fillRect(left, top, across, down);
      context.fillStyle = PAUSE_COLOUR;
      context.fillRect(left, top, Math.round(this.scene.pausesIn([from, to]).share * across), down);
    });
    const length = (/** @type {number} */ slots) =>
      amount(slots * timeline.step, "nanoseconds").replace(/\.0+ /, " ");
    byId("heat-scale").textContent = `${length(rows * size)} a column, ${length(size)} a cell`;
  }

  /**
   * @param {MouseEvent} event
   * @returns {number}
   */
  #cellAt(event) {
    const [{ rows, columns, sums }, [x, y]] = [this.grid, pointIn(event, this.canvas)];
    const column = clamp(Math.floor((x / this.frame.clientWidth) * columns), 0, columns - 1);
    const row = clamp(
      Math.floor(((y - AXIS_HEIGHT) / (this.frame.clientHeight - AXIS_HEIGHT)) * rows),
      0,
      rows - 1,
    );
    return Math.min(column * rows + row, sums.length / 2 - 1);
  }

  /**
   * @param {number} cell
   * @returns {Note}
   */
  #describe(cell) {
    const [{ timeline, span, size, sums }, { amountOf, event, found }] = [this.grid, this.scene];
    const rows = [[event.label, amountOf(sums[2 * cell] + sums[2 * cell + 1])]];
    if (found.matches) rows.push(["Matched", amountOf(sums[2 * cell + 1])]);
    const when = binSpan(span, size, cell);
    const paused = pauseRows(this.scene, when).map(([what, , time]) => [what, time]);
    return { title: [spanLabel(timeline, when)], rows: [...rows, ...paused] };
  }
}
