// What `crates/export/src/html` puts in the page, and how it is unpacked.

/** @import { Tree } from "./tree.js" */
import { buildTree } from "./tree.js";

/** @typedef {string} Packed A list of numbers, for `unpack`. */

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {boolean} opensInverse
 * @property {string[]} names Of the functions, in alphabetical order.
 * @property {string[]} kindLabels
 * @property {Packed} kinds Of each function.
 * @property {Packed} frames For each frame its function and its kind, which says how a method ran.
 * @property {string[]} states
 * @property {{name: string, id: string, breakdown: [label: string, nanoseconds: number][]}[]} threads
 * @property {[key: string, value: string][]} labels In alphabetical order.
 * @property {Packed} labelSets For each set, its labels plus one, and then a zero.
 * @property {Packed} pauses For each, the microseconds since the last one began, and those that it lasted.
 * @property {EventData[]} events
 */

/** @typedef {"nanoseconds" | "bytes" | "count" | "samples"} Unit */

/**
 * @typedef {object} EventData
 * @property {string} name
 * @property {string} label
 * @property {Unit} unit
 * @property {string} trust
 * @property {number} period The mean nanoseconds that a sample of a clock stands for, or 0.
 * @property {boolean} isWall
 * @property {Packed} tree For each node from 1 on, its frame plus one. Its caller is the node before
 *   it, unless a zero and the caller's number come first.
 * @property {Sites} sites
 * @property {Packed | null} labels For each site, its set of labels.
 * @property {TimelineData | null} timeline
 * @property {Comparison | null} comparison
 */

/** @typedef {{nodes: Packed, weights: Weights}} Sites A site is a stack with one thread, state and set of labels. */

/** @typedef {{quantum: number, packed: Packed}} Weights Each is a multiple of `quantum`. */

/**
 * @typedef {object} TimelineData
 * @property {number} step The nanoseconds in a slot.
 * @property {number} slots
 * @property {Packed} owners For each site, its thread and its state.
 * @property {Packed} cells For each cell, how many slots it comes after the last one, and its site.
 * @property {Weights} weights Of each cell.
 * @property {number} earlierCells How many of the first cells are from before the recording. They get the
 *   slot -1, so they are in no selection of time.
 */

/**
 * @typedef {object} Comparison
 * @property {Sites} base
 * @property {boolean} isAbsolute Whether weights are compared, and not shares.
 * @property {[name: string | null, part: "own" | "total", sign: number][]} changes Those in the printed
 *   table. No name stands for all samples.
 */

/**
 * The cells as columns. Those of thread `t` are from `starts[t]` up to `starts[t + 1]`.
 * @typedef {object} Timeline
 * @property {number} step
 * @property {number} slots
 * @property {number[]} states Those that occur.
 * @property {Int32Array} starts
 * @property {Int32Array} state
 * @property {Int32Array} node
 * @property {Int32Array} labelSet
 * @property {Float64Array} slot
 * @property {Float64Array} weight
 */

/**
 * One event, unpacked. `own` and `base` hold the weight of the stack that ends at each node.
 * @typedef {object} Profile
 * @property {Tree} tree
 * @property {number} whole The sum of all weights.
 * @property {Float64Array} own
 * @property {Float64Array | null} base
 * @property {Timeline | null} timeline
 * @property {Timeline} cells The timeline, or else a cell for each site.
 */

/** As in `packed.rs`. */
const [INNER_DIGIT, INNER_DIGITS, LAST_DIGIT] = [62, 30, 93];

/** @type {(text: Packed, factor?: number) => Float64Array} */
export function unpack(text, factor = 1) {
  const numbers = new Float64Array(text.length);
  let count = 0;
  for (let at = 0, number = 0, scale = factor; at < text.length; at++) {
    const digit = text.charCodeAt(at);
    if (digit < LAST_DIGIT) {
      number += (digit - INNER_DIGIT) * scale;
      scale *= INNER_DIGITS;
    } else {
      numbers[count++] = number + (digit - LAST_DIGIT) * scale;
      number = 0;
      scale = factor;
    }
  }
  return numbers.subarray(0, count);
}

/** @type {(weights: Weights) => Float64Array} */
const unpackWeights = ({ quantum, packed }) => unpack(packed, quantum);

/** @type {(numbers: Float64Array | number[]) => number} */
export function sumOf(numbers) {
  let sum = 0;
  for (let index = 0; index < numbers.length; index++) sum += numbers[index];
  return sum;
}

/** @type {(data: Data, event: EventData) => Profile} */
export function unpackProfile(data, event) {
  const { tree, renumbered } = buildTree(unpack(event.tree), unpack(data.frames));
  /** @type {(sites: Sites) => {nodes: Float64Array, weights: Float64Array, own: Float64Array}} */
  const unpackSites = (sites) => {
    const [nodes, weights] = [unpack(sites.nodes), unpackWeights(sites.weights)];
    const own = new Float64Array(tree.name.length);
    for (let site = 0; site < nodes.length; site++) {
      nodes[site] = renumbered[nodes[site]];
      own[nodes[site]] += weights[site];
    }
    return { nodes, weights, own };
  };
  const { nodes, weights, own } = unpackSites(event.sites);
  const labelSets = event.labels ? unpack(event.labels) : new Float64Array(nodes.length);
  const timeline = event.timeline && unpackTimeline(event.timeline, nodes, labelSets, data.threads.length);
  return {
    tree,
    whole: sumOf(own),
    own,
    base: event.comparison && unpackSites(event.comparison.base).own,
    timeline,
    cells: timeline ?? timeless(nodes, labelSets, weights),
  };
}

/** @type {(nodes: Float64Array, labelSets: Float64Array, weight: Float64Array) => Timeline} */
const timeless = (nodes, labelSets, weight) => ({
  step: 1,
  slots: 1,
  states: [],
  starts: Int32Array.of(0, nodes.length),
  state: new Int32Array(nodes.length),
  node: new Int32Array(nodes),
  labelSet: new Int32Array(labelSets),
  slot: new Float64Array(nodes.length),
  weight,
});

/** @type {(data: TimelineData, nodes: Float64Array, labelSets: Float64Array, threads: number) => Timeline} */
function unpackTimeline(data, nodes, labelSets, threads) {
  const [owners, cells, weights] = [unpack(data.owners), unpack(data.cells), unpackWeights(data.weights)];
  const starts = new Int32Array(threads + 1);
  for (let cell = 0; cell < weights.length; cell++) starts[owners[2 * cells[2 * cell + 1]] + 1]++;
  for (let thread = 0; thread < threads; thread++) starts[thread + 1] += starts[thread];

  const [state, node, labelSet] = Array.from({ length: 3 }, () => new Int32Array(weights.length));
  const [slot, weight] = [new Float64Array(weights.length), new Float64Array(weights.length)];
  for (let cell = 0, time = 0, free = starts.slice(); cell < weights.length; cell++) {
    const site = cells[2 * cell + 1];
    const place = free[owners[2 * site]]++;
    state[place] = owners[2 * site + 1];
    node[place] = nodes[site];
    labelSet[place] = labelSets[site];
    time += cells[2 * cell];
    slot[place] = cell < data.earlierCells ? -1 : time;
    weight[place] = weights[cell];
  }
  const occurring = new Set();
  for (let site = 0; site < nodes.length; site++) occurring.add(owners[2 * site + 1]);
  const states = [...occurring].sort((a, b) => a - b);
  return { step: data.step, slots: data.slots, states, starts, state, node, labelSet, slot, weight };
}
