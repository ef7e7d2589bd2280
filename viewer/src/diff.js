// How the two sides of a diff compare. What is a change, and what is noise, the command has decided.

/** @import { Comparison, Unit } from "./data.js" */
import { amount, growth, percent } from "./format.js";
import { ROOT } from "./tree.js";

/** Sums of rounded weights may differ by this part of themselves and still be the same. */
const ROUNDING = 1e-6;

export class Diff {
  /**
   * @param {Comparison} comparison
   * @param {string[]} names
   * @param {[base: number, now: number]} totals Of a mean run.
   * @param {Unit} unit
   */
  constructor({ isAbsolute, changes }, names, totals, unit) {
    /** What each side's shares are of. */
    this.wholes = isAbsolute ? [totals[0], totals[0]] : totals;
    this.unit = unit;
    /** For each function that has changed, 1 if it has grown and -1 if it has shrunk. */
    this.signs = { own: new Map(), total: new Map() };
    const numbers = new Map(names.map((name, number) => [name, number]));
    for (const [name, part, sign] of changes)
      this.signs[part].set(name === null ? ROOT : numbers.get(name), sign);
  }

  /** @type {(base: number, now: number) => [base: number, now: number]} */
  shares(base, now) {
    const [before, after] = [base / (this.wholes[0] || 1), now / (this.wholes[1] || 1)];
    return [before, Math.abs(after - before) < ROUNDING * before ? before : after];
  }

  /**
   * How much some calls of a function have changed, from -1 (gone) to 1 (new). It is 0 unless the
   * function as a whole has changed in the same direction, in one of `parts`.
   * @param {number} name
   * @param {number} base
   * @param {number} now
   * @param {("own" | "total")[]} parts
   * @returns {number}
   */
  changeOf(name, base, now, parts = ["own", "total"]) {
    const [before, after] = this.shares(base, now);
    const isChange = parts.some((part) => this.signs[part].get(name) === Math.sign(after - before));
    return isChange ? (after - before) / Math.max(before, after) : 0;
  }

  /** @type {(base: number, now: number) => string} */
  growthOf = (base, now) => growth(...this.shares(base, now));

  /** @type {(base: number, now: number) => string[]} */
  describe = (base, now) => [
    `${percent(base, this.wholes[0])} → ${percent(now, this.wholes[1])}`,
    this.growthOf(base, now),
    `(${amount(base, this.unit)} → ${amount(now, this.unit)})`,
  ];
}
