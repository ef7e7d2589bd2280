// Where the boxes of a graph go on the screen.

/** @import { Box, Graph } from "./graph.js" */

/** @typedef {{box: Box, left: number, width: number}} Place In pixels. */

/** The children of a narrower box are left out. */
const NARROWEST_PARENT = 1;

/** @type {(place: Place) => [left: number, right: number]} */
export const edgesOf = ({ left, width }) => [Math.round(left), Math.round(left + width)];

/** The rows of a graph that is zoomed to one box. Each is worked out when it is first asked for. */
export class Layout {
  /** @type {Place[][]} */
  rows = [];

  /**
   * @param {Graph} graph
   * @param {Box} zoomed
   * @param {number} width
   * @param {(box: Box) => number} sizeOf
   */
  constructor(graph, zoomed, width, sizeOf) {
    this.graph = graph;
    this.sizeOf = sizeOf;
    this.width = width;
    this.scale = width / sizeOf(zoomed);
    this.isComplete = sizeOf(zoomed) === 0;
    if (this.isComplete) return;
    for (let box = /** @type {Box | null} */ (zoomed); box; box = box.parent)
      this.rows.push([{ box, left: 0, width }]);
    this.rows.reverse();
  }

  /**
   * @param {number} depth
   * @returns {Place[]}
   */
  row(depth) {
    while (depth >= this.rows.length && !this.isComplete) {
      /** @type {Place[]} */
      const row = [];
      for (const { box, left, width } of this.rows[this.rows.length - 1]) {
        if (width >= NARROWEST_PARENT) this.#placeChildren(box, left, row);
      }
      if (row.length > 0) this.rows.push(row);
      else this.isComplete = true;
    }
    return this.rows[depth] ?? [];
  }

  /** @returns {number} The number of rows, or the most that there can be while some are unseen. */
  height() {
    return this.isComplete ? this.rows.length : this.graph.tree.depth + 1;
  }

  /**
   * Only a box that covers the middle of a pixel gets a place, so a row has no more than pixels.
   * @param {Box} parent
   * @param {number} left
   * @param {Place[]} row
   */
  #placeChildren(parent, left, row) {
    for (const box of this.graph.childrenOf(parent)) {
      const width = this.sizeOf(box) * this.scale;
      if (Math.round(left + width) > Math.round(left)) row.push({ box, left, width });
      left += width;
    }
  }
}
