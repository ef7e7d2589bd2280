// The flame graph on the screen.

/** @import { Box } from "./graph.js" */
/** @import { Place } from "./layout.js" */
/** @import { Store } from "./store.js" */
import { clamp, pointIn, prepare } from "./canvas.js";
import { describeBox } from "./describe.js";
import { byId } from "./dom.js";
import { Layout, edgesOf } from "./layout.js";
import { ROW, RowPainter } from "./row-painter.js";
import { remembering } from "./memory.js";
import { explainOnHover, showNote } from "./tooltip.js";

/** A row with more boxes than this is costly to lay out. */
const CROWDED = 300;

export class Flame {
  canvas = byId("graph", HTMLCanvasElement);
  scroller = byId("flame");
  /** @type {Box | null} The box that the pointer or the arrow keys are on. */
  cursor = null;
  #layout = remembering();

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    this.scene = store.scene;
    store.subscribe(() => this.draw());
    this.scroller.addEventListener("scroll", () => this.draw());
    this.canvas.addEventListener("click", (event) => this.zoomTo(this.#placeAt(event)?.box ?? null));
    this.canvas.addEventListener("pointerleave", () => this.#point());
    explainOnHover(this.canvas, (event) => {
      const place = this.#placeAt(event);
      this.#point(place);
      return place ? describeBox(this.scene, place.box) : null;
    });
  }

  /** @returns {Layout} */
  get layout() {
    const [{ graph, zoomed, sizeOf, state }, width] = [this.scene, this.scroller.clientWidth];
    return this.#layout([graph, zoomed, state.widths, width], () => {
      const layout = new Layout(graph, zoomed, width, sizeOf);
      this.#point();
      this.#setHeight(layout);
      this.#reveal(zoomed.depth, 4);
      return layout;
    });
  }

  /** @param {Box | null} box */
  zoomTo(box) {
    if (box) this.store.update({ zoom: box.path() });
  }

  /**
   * Moves the cursor to a neighbour in its row, to its parent, or to its widest child.
   * @param {"left" | "right" | "up" | "down"} direction
   */
  move(direction) {
    const { layout, cursor } = this;
    const box = cursor ? this.#neighbour(cursor, direction) : this.scene.zoomed;
    const place = layout.row(box.depth).find((candidate) => candidate.box === box);
    if (!place) return;
    this.#reveal(box.depth, 1);
    this.draw();
    this.#point(place);
    const { left, top } = this.canvas.getBoundingClientRect();
    showNote(
      describeBox(this.scene, box),
      left + place.left,
      top + (box.depth + 0.5) * ROW - this.scroller.scrollTop,
    );
  }

  /** Draws only the rows in view, so that the canvas stays small however deep the stacks are. */
  draw() {
    if (this.scroller.hidden) return;
    const { layout, scroller } = this;
    this.#setHeight(layout);
    const { clientHeight, scrollTop } = scroller;
    const context = prepare(this.canvas, layout.width, clientHeight);
    const [zoomedDepth, painter] = [this.scene.zoomed.depth, new RowPainter(this.scene, context)];
    for (let depth = Math.floor(scrollTop / ROW); depth * ROW < scrollTop + clientHeight; depth++) {
      context.globalAlpha = depth < zoomedDepth ? 0.55 : 1;
      painter.paint(layout.row(depth), depth * ROW - scrollTop);
    }
    byId("empty").hidden = layout.rows.length > 0;
  }

  /**
   * Looks a screen ahead where that is cheap, which finds the true height of most graphs.
   * @param {Layout} layout
   */
  #setHeight(layout) {
    const { scrollTop, clientHeight } = this.scroller;
    const rowAt = (/** @type {number} */ screens) =>
      layout.row(Math.ceil((scrollTop + screens * clientHeight) / ROW));
    if (rowAt(1).length < CROWDED) rowAt(2);
    byId("depth").style.height = `${Math.max(layout.height() * ROW, clientHeight)}px`;
  }

  /**
   * Scrolls no further than it takes to see `rows` rows from `depth` on.
   * @param {number} depth
   * @param {number} rows
   */
  #reveal(depth, rows) {
    const { scrollTop, clientHeight } = this.scroller;
    const isBelow = depth * ROW >= scrollTop + clientHeight && rows > 1;
    this.scroller.scrollTop = isBelow
      ? (depth - 2) * ROW
      : clamp(scrollTop, (depth + rows) * ROW - clientHeight, depth * ROW);
  }

  /**
   * @param {MouseEvent} event
   * @returns {Place | undefined}
   */
  #placeAt(event) {
    const [x, y] = pointIn(event, this.canvas);
    const row = this.layout.row(Math.floor((y + this.scroller.scrollTop) / ROW));
    return row.find((place) => edgesOf(place)[0] <= x && x < edgesOf(place)[1]);
  }

  /**
   * @param {Box} box
   * @param {"left" | "right" | "up" | "down"} direction
   * @returns {Box}
   */
  #neighbour(box, direction) {
    const { sizeOf } = this.scene;
    const boxes = this.layout.row(box.depth + Number(direction === "down")).map((place) => place.box);
    if (direction === "up") return box.parent ?? box;
    if (direction === "down")
      return boxes.filter(({ parent }) => parent === box).sort((a, b) => sizeOf(b) - sizeOf(a))[0] ?? box;
    return boxes[boxes.indexOf(box) + (direction === "left" ? -1 : 1)] ?? box;
  }

  /**
   * Outlines a box. The outline is an element, so that pointing draws nothing.
   * @param {Place} [place]
   */
  #point(place) {
    this.cursor = place?.box ?? null;
    this.canvas.style.cursor = place ? "pointer" : "";
    const outline = byId("outline");
    outline.hidden = !place;
    if (!place) return;
    const [left, right] = edgesOf(place);
    outline.style.cssText = `left:${left}px;top:${place.box.depth * ROW}px;width:${right - left}px;height:${ROW - 1}px`;
  }
}
