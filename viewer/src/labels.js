// The labels of samples, which come in sets.

/** @import { Data } from "./data.js" */
import { unpack } from "./data.js";

/** What a set has for a key that it lacks. */
export const NO_LABEL = -1;

export class Labels {
  /** @type {Map<string, Int32Array>} For each key, the label that each set has for it. */
  #byKey = new Map();

  /** @param {Data} data */
  constructor({ labels, labelSets }) {
    const numbers = unpack(labelSets);
    this.all = labels;
    this.sets = numbers.filter((number) => number === 0).length;
    for (const [key] of labels) {
      if (!this.#byKey.has(key)) this.#byKey.set(key, new Int32Array(this.sets).fill(NO_LABEL));
    }
    let set = 0;
    for (const number of numbers) {
      if (number === 0) set++;
      else this.ofSets(labels[number - 1][0])[set] = number - 1;
    }
  }

  /** @type {(key: string) => Int32Array} */
  ofSets = (key) => this.#byKey.get(key) ?? new Int32Array();

  /** @type {(label: number) => string} */
  keyOf = (label) => this.all[label][0];

  /**
   * The keys that any of `sets` has.
   * @param {Int32Array} sets
   * @returns {string[]}
   */
  keysIn(sets) {
    const distinct = [...new Set(sets)];
    const keys = [...this.#byKey].filter(([, labels]) => distinct.some((set) => labels[set] !== NO_LABEL));
    return keys.map(([key]) => key);
  }

  /**
   * 1 for each set that has one of the `chosen` labels for each of their keys, unless none is chosen.
   * @param {number[]} chosen
   * @returns {Uint8Array | null}
   */
  passing(chosen) {
    if (chosen.length === 0) return null;
    const [wanted, keys] = [new Set(chosen), [...new Set(chosen.map(this.keyOf))].map(this.ofSets)];
    return new Uint8Array(this.sets).map((_, set) => Number(keys.every((labels) => wanted.has(labels[set]))));
  }
}
