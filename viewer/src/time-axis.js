// What the heat map and the thread timeline share: the axis, and selecting by dragging.

/** @import { Palette } from "./colours.js" */
/** @import { Timeline } from "./data.js" */
/** @import { Store } from "./store.js" */
/** @import { Span } from "./timeline.js" */
import { isDark } from "./colours.js";
import { amount, moment, percent } from "./format.js";
import { remembering } from "./memory.js";
import { periodOf } from "./scene.js";

export const AXIS_HEIGHT = 18;
const TICK_SPACING = 70;
/** A press that moves less than this is a click. */
const DRAG_DISTANCE = 4;

/** @type {(timeline: Timeline, span: Span) => string} */
export const spanLabel = (timeline, span) => periodOf(timeline, span).map(moment).join(" – ");

/**
 * The row of a note on the pauses in `span`, if there are any.
 * @type {(scene: import("./scene.js").Scene, span: Span) => string[][]}
 */
export function pauseRows(scene, span) {
  const { count, time, share } = scene.pausesIn(span);
  const what = count === 1 ? "1 GC pause" : `${count.toLocaleString("en")} GC pauses`;
  return count ? [[what, percent(share, 1, 1), amount(time, "nanoseconds")]] : [];
}

/**
 * The first of 1, 2, 5, 10, 20 and so on that is at least `least`.
 * @type {(least: number) => number}
 */
function roundUp(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * Labels round times along the top of a canvas. `span` runs over `width` pixels from `left`.
 * @param {CanvasRenderingContext2D} context
 * @param {{timeline: Timeline, span: Span, left: number, width: number}} axis
 * @param {Palette} palette
 */
export function drawAxis(context, { timeline, span, left, width }, palette) {
  const [from, to] = periodOf(timeline, span);
  const least = ((to - from) * TICK_SPACING) / width;
  const onTheClock = [30e3, 60e3, 120e3, 300e3, 600e3, 1800e3].find((step) => step >= least);
  const step = least <= 20e3 ? roundUp(least) : (onTheClock ?? 3600e3 * roundUp(least / 3600e3));
  context.fillStyle = palette.base.faint;
  for (let time = Math.ceil(from / step) * step; time < to; time += step) {
    const [x, label] = [Math.round(left + ((time - from) / (to - from)) * width), moment(time)];
    if (x + 4 + context.measureText(label).width > left + width) return;
    context.fillRect(x, 3, 1, AXIS_HEIGHT - 6);
    context.fillText(label, x + 4, AXIS_HEIGHT / 2);
  }
}

/**
 * Has a panel drawn after each change but a zoom, which is frequent and means nothing to it.
 * @type {(store: Store, frame: HTMLElement, draw: () => void) => void}
 */
export function keepDrawn(store, frame, draw) {
  const drawn = remembering();
  store.subscribe(() => {
    const { state } = store.scene;
    const inputs = [
      JSON.stringify({ ...state, zoom: [] }),
      store.scene.found,
      isDark(state),
      frame.offsetWidth,
      frame.offsetHeight,
      devicePixelRatio,
    ];
    drawn(inputs, () => frame.offsetParent && draw());
  });
}

/**
 * Lets a drag over `canvas` select time. The graph follows as the pointer moves.
 * @param {Store} store
 * @param {HTMLCanvasElement} canvas
 * @param {(event: MouseEvent) => Span} spanAt The slots nearest to the pointer.
 * @param {(event: MouseEvent) => void} onClick
 */
export function selectByDragging(store, canvas, spanAt, onClick) {
  /** @type {{press: PointerEvent, anchor: Span, isDrag: boolean} | null} */
  let gesture = null;
  canvas.addEventListener("pointerdown", (press) => {
    if (press.button !== 0) return;
    canvas.setPointerCapture(press.pointerId);
    gesture = { press, anchor: spanAt(press), isDrag: false };
  });
  canvas.addEventListener("pointermove", (event) => {
    const { timeline } = store.scene.profile;
    if (!gesture || !timeline) return;
    const { press, anchor } = gesture;
    gesture.isDrag ||=
      Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) >= DRAG_DISTANCE;
    const [from, to] = spanAt(event);
    if (gesture.isDrag)
      store.preview({ time: periodOf(timeline, [Math.min(from, anchor[0]), Math.max(to, anchor[1])]) });
  });
  canvas.addEventListener("pointerup", (event) => gesture?.isDrag === false && onClick(event));
  canvas.addEventListener("lostpointercapture", () => {
    if (gesture?.isDrag) store.update({});
    gesture = null;
  });
}
