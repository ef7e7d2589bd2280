// The times when a collection stopped the application, in nanoseconds since the start.

/** @import { Packed } from "./data.js" */
import { unpack } from "./data.js";

export class Pauses {
  /** @type {number[]} */
  #starts = [];
  /** @type {number[]} */
  #ends = [];
  /** How long all pauses before each one lasted, and then all. */
  #before = [0];

  /** @param {Packed} packed Those of several JVMs may overlap, and are then one. */
  constructor(packed) {
    const numbers = unpack(packed, 1000);
    for (let at = 0, start = 0; at < numbers.length; at += 2) {
      start += numbers[at];
      const [end, last] = [start + numbers[at + 1], this.#ends.length - 1];
      if (start <= this.#ends[last]) this.#ends[last] = Math.max(this.#ends[last], end);
      else [this.#starts[last + 1], this.#ends[last + 1]] = [start, end];
    }
    this.#ends.forEach((end, index) => this.#before.push(this.#before[index] + end - this.#starts[index]));
  }

  /**
   * How many reach into a span of time, and for how long.
   * @param {number} from
   * @param {number} to
   * @returns {{count: number, time: number}}
   */
  within(from, to) {
    const first = countWhile(this.#ends, (end) => end <= from);
    const stop = countWhile(this.#starts, (start) => start < to);
    if (stop <= first) return { count: 0, time: 0 };
    const outside = Math.max(from - this.#starts[first], 0) + Math.max(this.#ends[stop - 1] - to, 0);
    return { count: stop - first, time: this.#before[stop] - this.#before[first] - outside };
  }
}

/** @type {(sorted: number[], holds: (value: number) => boolean) => number} */
function countWhile(sorted, holds) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(sorted[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}
