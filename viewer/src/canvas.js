// Drawing that the graph, the heat map and the timeline share.

import { splitPackage } from "./format.js";

export const FONT = '12px Inter, system-ui, -apple-system, "Segoe UI", sans-serif';

/** @type {Map<string, number>} */
const letterWidths = new Map();

/**
 * Clears the canvas and gives it this size in CSS pixels, sharp on any screen.
 * @type {(canvas: HTMLCanvasElement, width: number, height: number) => CanvasRenderingContext2D}
 */
export function prepare(canvas, width, height) {
  Object.assign(canvas, {
    width: Math.round(width * devicePixelRatio),
    height: Math.round(height * devicePixelRatio),
  });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(context, { font: FONT, textBaseline: "middle" });
}

/**
 * As much of `text` as fits in `room` pixels of `FONT`.
 * @type {(context: CanvasRenderingContext2D, text: string, room: number) => string}
 */
export function fitted(context, text, room) {
  const ELLIPSIS = 10;
  let [used, length, kept] = [0, 0, 0];
  for (const letter of text) {
    const width = letterWidths.get(letter) ?? context.measureText(letter).width;
    letterWidths.set(letter, width);
    used += width;
    length += letter.length;
    if (used > room) return kept < 2 ? "" : `${text.slice(0, kept)}…`;
    if (used + ELLIPSIS <= room) kept = length;
  }
  return text;
}

/** @type {(context: CanvasRenderingContext2D, text: string, room: number) => boolean} */
export const fits = (context, text, room) => fitted(context, text, room) === text;

/**
 * Like `fitted`, but keeps a short last word and number, by which a server's threads differ.
 * @type {(context: CanvasRenderingContext2D, text: string, room: number) => string}
 */
export function fittedWithEnd(context, text, room) {
  const end = /(?<=[- ])[a-z]{1,6}(?:[-#]\d{1,4})?$|\d{1,6}$/i.exec(text)?.[0] ?? "";
  return (
    fitted(context, text.slice(0, text.length - end.length), room - context.measureText(end).width) + end
  );
}

/**
 * Shortens a function's name to `room` pixels. The package goes first, and the method last.
 * @type {(context: CanvasRenderingContext2D, name: string, room: number) => string}
 */
export function abbreviated(context, name, room) {
  const short = splitPackage(name)[1];
  if (fits(context, short, room)) return short;
  const [, owner, method] = /^([\w$]+)(?:\.|::)(\D.*)$/.exec(short) ?? [];
  if (!method) return fitted(context, short, room);
  const start = fits(context, method, room)
    ? fitted(context, `${owner}...`, room - context.measureText(method).width)
    : "";
  return start.length > 4 ? start + method : fitted(context, method, room);
}

/**
 * Where the pointer is, in CSS pixels from the element's corner, also when it is outside.
 * @type {(event: MouseEvent, element: HTMLElement) => [x: number, y: number]}
 */
export function pointIn(event, element) {
  const { left, top } = element.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** @type {(value: number, least: number, most: number) => number} */
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
