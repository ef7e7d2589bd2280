// The thread timeline on the screen.

/** @import { Timeline } from "./data.js" */
/** @import { Store } from "./store.js" */
/** @import { Note } from "./tooltip.js" */
import { pointIn, prepare } from "./canvas.js";
import { PAUSE_COLOUR, Palette, stateColour } from "./colours.js";
import { sumOf } from "./data.js";
import { byId, make, swatch } from "./dom.js";
import { amount, percent } from "./format.js";
import { LANE, LaneChart } from "./lane-chart.js";
import { remembering } from "./memory.js";
import { toggled } from "./state.js";
import { AXIS_HEIGHT, drawAxis, keepDrawn, pauseRows, selectByDragging, spanLabel } from "./time-axis.js";
import { explainOnHover } from "./tooltip.js";

export class Lanes {
  canvas = byId("lanes", HTMLCanvasElement);
  scroller = byId("lanes-frame");
  #chart = remembering();

  /** @param {Store} store */
  constructor(store) {
    this.scene = store.scene;
    keepDrawn(store, this.scroller, () => this.#draw());
    this.scroller.addEventListener("scroll", () => this.#draw());
    const spanAt = (/** @type {MouseEvent} */ event) => this.chart.spanAt(pointIn(event, this.canvas)[0]);
    selectByDragging(store, this.canvas, spanAt, (event) => {
      const [thread, { threads }] = [this.#threadAt(event), this.scene.state];
      if (thread === undefined) return;
      const isAdding = event.ctrlKey || event.metaKey || event.shiftKey || String(threads) === String(thread);
      store.update({ threads: isAdding ? toggled(threads, thread) : [thread] });
    });
    explainOnHover(this.canvas, (event) => this.#describe(event));
  }

  /** @returns {LaneChart} */
  get chart() {
    const [timeline, room] = [
      /** @type {Timeline} */ (this.scene.profile.timeline),
      this.scroller.clientWidth,
    ];
    return this.#chart(
      [timeline, room, String(this.scene.window), String(this.scene.state.labels)],
      () => new LaneChart(this.scene, timeline, room),
    );
  }

  #draw() {
    if (!this.scroller.offsetParent) return;
    const { chart } = this;
    const { selection, state } = this.scene;
    const { clientWidth, clientHeight } = this.scroller;
    byId("lanes-height").style.height =
      `${Math.max(AXIS_HEIGHT + chart.threads.length * LANE, clientHeight)}px`;
    byId("thread-count").textContent = String(chart.threads.length);
    const { scrollTop } = this.scroller;
    const [context, palette] = [prepare(this.canvas, clientWidth, clientHeight), new Palette(state)];
    const first = Math.floor(scrollTop / LANE);
    chart.threads.slice(first, first + clientHeight / LANE + 1).forEach((thread, index) => {
      context.save();
      context.translate(0, AXIS_HEIGHT + (first + index) * LANE - scrollTop);
      context.globalAlpha = selection.threads.length === 0 || selection.threads.includes(thread) ? 1 : 0.3;
      chart.drawBins(context, palette, thread);
      chart.drawLabels(context, palette, thread);
      context.restore();
    });
    context.clearRect(0, 0, clientWidth, AXIS_HEIGHT);
    drawAxis(context, chart, palette);
    chart.drawPauses(context, AXIS_HEIGHT, chart.threads.length * LANE - scrollTop);
    const paused = pauseRows(this.scene, selection.span ?? chart.span);
    byId("pauses").replaceChildren(
      ...paused.flatMap(([what, share, time]) => [swatch(PAUSE_COLOUR), `${what}, ${time} (${share})`]),
    );
    if (!selection.span) return;
    const [from, to] = selection.span.map(chart.xOf);
    context.fillStyle = `${palette.base.page}b8`;
    context.fillRect(chart.left, AXIS_HEIGHT, from - chart.left, clientHeight);
    context.fillRect(to, AXIS_HEIGHT, chart.left + chart.width - to, clientHeight);
    context.fillStyle = palette.base.accent;
    for (const edge of [from - 1, to]) context.fillRect(edge, AXIS_HEIGHT, 1, clientHeight);
  }

  /**
   * @param {MouseEvent} event
   * @returns {number | undefined}
   */
  #threadAt(event) {
    const y = pointIn(event, this.canvas)[1] - AXIS_HEIGHT;
    return y < 0 ? undefined : this.chart.threads[Math.floor((y + this.scroller.scrollTop) / LANE)];
  }

  /**
   * Over a lane, the states at that time. Beside it, where the thread's wall time went.
   * @param {MouseEvent} pointer
   * @returns {Note | null}
   */
  #describe(pointer) {
    const thread = this.#threadAt(pointer);
    const [{ chart }, [x]] = [this, pointIn(pointer, this.canvas)];
    const isOverLane = x >= chart.left && x < chart.left + chart.width;
    const paused = isOverLane ? pauseRows(this.scene, chart.spanAt(x)) : [];
    if (thread === undefined)
      return paused.length > 0 ? { title: [spanLabel(chart.timeline, chart.spanAt(x))], rows: paused } : null;
    const { data, event, selection, threadName } = this.scene;
    const { id, breakdown } = data.threads[thread];
    const title = (/** @type {string} */ when) => [
      make("b", {}, threadName(thread)),
      make("small", {}, id),
      make("small", {}, when),
    ];
    if (!isOverLane && breakdown.length > 0)
      return { title: title("all its wall time"), rows: partRows(breakdown, "nanoseconds") };
    const span = isOverLane ? chart.spanAt(x) : (selection.span ?? [0, chart.timeline.slots]);
    const weights = chart.weightsOf(thread, { span, labelSets: selection.labelSets });
    const rows = partRows(
      data.states.map((state, index) => [state, weights[index]]),
      event.unit,
    );
    return { title: title(spanLabel(chart.timeline, span)), rows: [...rows, ...paused] };
  }
}

/** @type {(parts: [label: string, weight: number][], unit: import("./data.js").Unit) => Note["rows"]} */
function partRows(parts, unit) {
  const whole = sumOf(parts.map(([, part]) => part));
  return parts
    .filter(([, part]) => part > 0)
    .map(([label, part]) => [
      make("span", {}, swatch(stateColour(label)), label),
      part < whole ? percent(part, whole) : "",
      amount(part, unit),
    ]);
}
