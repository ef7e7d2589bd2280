// The lanes of the thread timeline: their order, their measures, and how one is drawn.

/** @import { Palette } from "./colours.js" */
/** @import { Timeline } from "./data.js" */
/** @import { Scene } from "./scene.js" */
/** @import { Selection, Span } from "./timeline.js" */
import { clamp, fittedWithEnd } from "./canvas.js";
import { PAUSE_COLOUR, stateColour } from "./colours.js";
import { sumOf } from "./data.js";
import { binCells, binSize, binSpan, sumCells } from "./timeline.js";

export const LANE = 18;
const NAME_WIDTH = 170;
const AMOUNT_WIDTH = 64;
const BREAKDOWN_WIDTH = 72;
const PAUSE_MARK = 3;
const NARROWEST_BIN = 1.5;

export class LaneChart {
  /**
   * @param {Scene} scene
   * @param {Timeline} timeline
   * @param {number} room The width of the canvas.
   */
  constructor(scene, timeline, room) {
    const { data, event } = scene;
    this.scene = scene;
    this.timeline = timeline;
    this.span = scene.window;
    this.threads = this.#busiestFirst();
    const hasBreakdown = this.threads.some((thread) => data.threads[thread].breakdown.length > 0);
    /** Where time starts, and how far it runs, in pixels. */
    this.left = Math.round(Math.min(NAME_WIDTH, room / 4));
    this.width = Math.max(room - this.left - AMOUNT_WIDTH - (hasBreakdown ? BREAKDOWN_WIDTH : 0), 1);
    const perPixel = (this.span[1] - this.span[0]) / this.width;
    /** The slots in a bin.  */
    this.size = binSize(timeline, NARROWEST_BIN * perPixel, event.period);
    /** The weight that fills a bin. */
    this.peak = event.period ? this.size * timeline.step : this.#heaviestBin();
  }

  /**
   * A thread's weight in each state.
   * @param {number} thread
   * @param {Partial<Selection>} selection
   * @returns {Float64Array}
   */
  weightsOf(thread, { span = null, states = [], labelSets = null } = {}) {
    const { timeline, scene } = this;
    return sumCells(
      timeline,
      { span, states, labelSets, threads: [thread] },
      scene.data.states.length,
      (cell) => timeline.state[cell],
    );
  }

  /** @type {(slot: number) => number} */
  xOf = (slot) =>
    this.left + Math.round(clamp((slot - this.span[0]) / (this.span[1] - this.span[0]), 0, 1) * this.width);

  /**
   * @param {number} x
   * @returns {Span} The nearest bin.
   */
  spanAt(x) {
    const length = this.span[1] - this.span[0];
    const slot = clamp(((x - this.left) / this.width) * length, 0, length - 1);
    return binSpan(this.span, this.size, Math.floor(slot / this.size));
  }

  /**
   * Each bin is a bar as high as the thread was busy, stacked by state.
   * @param {CanvasRenderingContext2D} context
   * @param {Palette} palette
   * @param {number} thread
   */
  drawBins(context, palette, thread) {
    const { timeline, span, size, scene } = this;
    const { states, labelSets } = scene.selection;
    const [colours, layers] = [scene.data.states.map(stateColour), scene.data.states.length];
    const layerOf = (/** @type {number} */ cell) => timeline.state[cell];
    const sums = binCells(
      timeline,
      { span, states, labelSets, threads: [thread] },
      { size, layers, layerOf },
    );
    // A thread is in some state at all times.
    const least = scene.event.isWall && states.length === 0 && !labelSets ? LANE - 2 : 2;
    context.fillStyle = palette.base.track;
    context.fillRect(this.left, 1, this.width, LANE - 2);
    for (let bin = 0; bin * layers < sums.length; bin++) {
      const parts = sums.subarray(bin * layers, (bin + 1) * layers);
      const [sum, [from, to]] = [sumOf(parts), binSpan(span, size, bin).map(this.xOf)];
      const scale = clamp((sum / this.peak) * (LANE - 2), least, LANE - 2) / sum;
      let top = LANE - 1;
      parts.forEach((part, state) => {
        if (!part) return;
        top -= part * scale;
        context.fillStyle = colours[state];
        context.fillRect(from, top, to - from, part * scale);
      });
    }
  }

  /**
   * Marks each pause above `top`, however short it is, and shades the lanes by how much was paused.
   * @param {CanvasRenderingContext2D} context
   * @param {number} top
   * @param {number} height
   */
  drawPauses(context, top, height) {
    const [[start, stop], { left, width }] = [this.span, this];
    const slotAt = (/** @type {number} */ x) => start + ((stop - start) * x) / width;
    context.save();
    context.fillStyle = PAUSE_COLOUR;
    for (let x = 0; x < width; x++) {
      const { count, share } = this.scene.pausesIn([slotAt(x), slotAt(x + 1)]);
      if (!count) continue;
      context.globalAlpha = 0.5 + 0.5 * share;
      context.fillRect(left + x, top - PAUSE_MARK, 1, PAUSE_MARK);
      context.globalAlpha = 0.4 * share;
      context.fillRect(left + x, top, 1, height);
    }
    context.restore();
  }

  /**
   * The thread's name, its selected weight, and the breakdown of its wall time.
   * @param {CanvasRenderingContext2D} context
   * @param {Palette} palette
   * @param {number} thread
   */
  drawLabels(context, palette, thread) {
    const { selection, data, threadName, amountOf } = this.scene;
    context.fillStyle = selection.threads.includes(thread) ? palette.base.accent : palette.base.text;
    context.fillText(fittedWithEnd(context, threadName(thread), this.left - 8), 0, LANE / 2);
    let x = this.left + this.width + AMOUNT_WIDTH;
    Object.assign(context, { fillStyle: palette.base.faint, textAlign: "right" });
    context.fillText(amountOf(sumOf(this.weightsOf(thread, selection))), x - 6, LANE / 2);
    const { breakdown } = data.threads[thread];
    const scale = (BREAKDOWN_WIDTH - 6) / sumOf(breakdown.map(([, time]) => time));
    for (const [label, time] of breakdown) {
      context.fillStyle = stateColour(label);
      context.fillRect(x, 5, time * scale, LANE - 10);
      x += time * scale;
    }
  }

  /** @returns {number[]} The threads that have samples with the chosen labels, by their running weight and then by all. */
  #busiestFirst() {
    const { threads, states } = this.scene.data;
    const { labelSets } = this.scene.selection;
    const running = states.indexOf("running");
    const weights = threads.map((_, thread) => this.weightsOf(thread, { labelSets }));
    const sums = weights.map(sumOf);
    const sampled = [...sums.keys()].filter((thread) => sums[thread] > 0);
    return sampled.sort((a, b) => weights[b][running] - weights[a][running] || sums[b] - sums[a]);
  }

  /** @returns {number} */
  #heaviestBin() {
    const { timeline, span, size } = this;
    const binsOf = (/** @type {number} */ thread) =>
      binCells(timeline, { span, threads: [thread], states: [] }, { size, layers: 1, layerOf: () => 0 });
    let most = 0;
    for (const thread of this.threads) {
      if (sumOf(this.weightsOf(thread)) > most) most = Math.max(most, ...binsOf(thread));
    }
    return most;
  }
}
