// Names and numbers as people read them.

/** @import { Unit } from "./data.js" */

/** @type {Record<Unit, [size: number, symbol: string][]>} */
const SCALES = {
  nanoseconds: [
    [1, " ns"],
    [1e3, " µs"],
    [1e6, " ms"],
    [1e9, " s"],
    [6e11, " min"],
    [3.6e13, " h"],
  ],
  bytes: [
    [1, " B"],
    [1e3, " kB"],
    [1e6, " MB"],
    [1e9, " GB"],
    [1e12, " TB"],
  ],
  count: [[1, ""]],
  samples: [[1, ""]],
};

/** Minutes and hours begin at ten of them: 90 s says more than 1.50 min. */
const TENFOLD = [" min", " h"];

const COUNT = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @type {(value: number, unit: Unit) => string} */
export function amount(value, unit) {
  if (value === 0) return "0";
  const [least, symbol] = SCALES[unit].findLast(([size]) => value >= size) ?? SCALES[unit][0];
  if (least === 1) return COUNT.format(value) + symbol;
  const scaled = value / (TENFOLD.includes(symbol) ? least / 10 : least);
  return scaled.toFixed(scaled < 10 ? 2 : scaled < 100 ? 1 : 0) + symbol;
}

/** @type {(part: number, whole: number, decimals?: number) => string} */
export function percent(part, whole, decimals = 2) {
  const [share, least] = [whole ? (100 * part) / whole : 0, 10 ** -decimals];
  return share > 0 && share < least / 2 ? `<${least}%` : `${share.toFixed(decimals)}%`;
}

/** @type {(value: number, show: (size: number) => string) => string} */
export function signed(value, show) {
  const size = show(Math.abs(value));
  return (size === show(0) ? "" : value > 0 ? "+" : "−") + size;
}

/**
 * How a weight changed, against what it was.
 * @type {(base: number, now: number) => string}
 */
export function growth(base, now) {
  if (base === now) return "same";
  if (!base || !now) return now ? "new" : "gone";
  return signed((100 * (now - base)) / base, (size) => `${size.toFixed(size < 100 ? 1 : 0)}%`);
}

/**
 * A time since the start, such as `4.25 s` or `12:04.25`.
 * @type {(milliseconds: number) => string}
 */
export function moment(milliseconds) {
  const whole = Math.round(milliseconds);
  const seconds = String((whole % 60000) / 1000);
  if (whole < 60000) return `${seconds} s`;
  const [hours, minutes] = [Math.floor(whole / 3600000), Math.floor(whole / 60000) % 60];
  const parts = [...(hours ? [hours] : []), minutes, seconds];
  return parts.join(":").replace(/:(\d)(?!\d)/g, ":0$1");
}

/**
 * Makes control characters visible, and keeps a name from reordering the text around it.
 * @type {(text: string) => string}
 */
export const printable = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (found) =>
    found < " " ? String.fromCharCode(0x2400 + found.charCodeAt(0)) : "\ufffd",
  );

/**
 * A Java name's package with its dot, and the rest. Other names have no package.
 * @type {(name: string) => [string, string]}
 */
export function splitPackage(name) {
  const prefix = /^(?:[\w$]+[./])+(?=[^./\s(]+\.(?!\d)[^./\s(]+(?:$|\())/.exec(name)?.[0] ?? "";
  return [prefix, name.slice(prefix.length)];
}
