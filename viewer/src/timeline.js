// Sums over the cells of a timeline.

/** @import { Timeline } from "./data.js" */

/** @typedef {[from: number, to: number]} Span Slots, from the first up to the one after the last. */

/**
 * Empty parts select all.
 * @typedef {object} Selection
 * @property {Span | null} span
 * @property {number[]} threads
 * @property {number[]} states
 * @property {Uint8Array | null} [labelSets] 1 for each set of labels that is selected.
 */

/**
 * The selected weight for each of `keys` keys, where `keyOf` gives a cell's key.
 * @type {(timeline: Timeline, selection: Selection, keys: number, keyOf: (cell: number) => number) => Float64Array}
 */
export function sumCells({ starts, state, labelSet, slot, weight }, selection, keys, keyOf) {
  const { span, threads, states, labelSets } = selection;
  const [from, to] = span ?? [-Infinity, Infinity];
  const wantedStates = states.reduce((mask, index) => mask | (1 << index), 0) || -1;
  const stretches = threads.length
    ? threads.map((thread) => [starts[thread], starts[thread + 1]])
    : [[0, slot.length]];
  const sums = new Float64Array(keys);
  for (const [start, stop] of stretches) {
    for (let cell = start; cell < stop; cell++) {
      if (slot[cell] < from || slot[cell] >= to || (labelSets && !labelSets[labelSet[cell]])) continue;
      if (wantedStates & (1 << state[cell])) sums[keyOf(cell)] += weight[cell];
    }
  }
  return sums;
}

/**
 * Cuts the selection's span into bins of `size` slots, and sums each in `layers` layers.
 * @param {Timeline} timeline
 * @param {Selection & {span: Span}} selection
 * @param {{size: number, layers: number, layerOf: (cell: number) => number}} shape
 * @returns {Float64Array} The sum of a bin's layer is at `bin * layers + layer`.
 */
export function binCells(timeline, selection, { size, layers, layerOf }) {
  const [start, stop] = selection.span;
  const keyOf = (/** @type {number} */ cell) =>
    Math.floor((timeline.slot[cell] - start) / size) * layers + layerOf(cell);
  return sumCells(timeline, selection, Math.ceil((stop - start) / size) * layers, keyOf);
}

/** @type {(span: Span, size: number, bin: number) => Span} */
export const binSpan = ([start, stop], size, bin) => [
  start + bin * size,
  Math.min(start + (bin + 1) * size, stop),
];

/**
 * The slots in a bin of at least `slots`. One with room for under two samples would show gaps that
 * never were. A slot is a second divided by a power of two, so bins come to whole seconds.
 * @type {(timeline: Timeline, slots: number, period: number) => number}
 */
export const binSize = ({ step }, slots, period) =>
  2 ** Math.ceil(Math.log2(Math.max(slots, (2 * period) / step, 1)));
