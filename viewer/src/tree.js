// All stacks of an event as one call tree, and sums over it.

/**
 * Nodes are numbered depth first, so the subtree of `node` runs from it up to `end[node]`.
 * Node 0 is the root, whose name and kind are `ROOT`.
 * @typedef {{name: Int32Array, kind: Int8Array, parent: Int32Array, end: Int32Array, depth: number}} Tree
 */

/** @typedef {{own: Float64Array, total: Float64Array}} Load For each node, or for each function. */

export const ROOT = -1;

/**
 * The tree that `numbers` and `frames` describe (see `EventData`), and its number for each of their nodes.
 * @type {(numbers: Float64Array, frames: Float64Array) => {tree: Tree, renumbered: Int32Array}}
 */
export function buildTree(numbers, frames) {
  const { frame, caller, depth } = readNodes(numbers);
  const count = frame.length;
  const size = new Int32Array(count).fill(1);
  for (let node = count - 1; node > 0; node--) size[caller[node]] += size[node];

  const [name, parent, end, renumbered] = Array.from({ length: 4 }, () => new Int32Array(count));
  const kind = new Int8Array(count);
  [name[0], kind[0], end[0]] = [ROOT, ROOT, 1];
  // A node's end grows by each subtree that is put beneath it.
  for (let old = 1; old < count; old++) {
    const above = renumbered[caller[old]];
    const node = (renumbered[old] = end[above]);
    end[above] += size[old];
    end[node] = node + 1;
    parent[node] = above;
    name[node] = frames[2 * frame[old]];
    kind[node] = frames[2 * frame[old] + 1];
  }
  return { tree: { name, kind, parent, end, depth }, renumbered };
}

/** @type {(numbers: Float64Array) => {frame: Int32Array, caller: Int32Array, depth: number}} */
function readNodes(numbers) {
  const [frame, caller, level] = Array.from({ length: 3 }, () => new Int32Array(numbers.length + 1));
  let [node, depth] = [1, 0];
  for (let at = 0; at < numbers.length; at++, node++) {
    caller[node] = node - 1;
    if (numbers[at] === 0) {
      caller[node] = numbers[at + 1];
      at += 2;
    }
    frame[node] = numbers[at] - 1;
    level[node] = level[caller[node]] + 1;
    depth = Math.max(depth, level[node]);
  }
  return { frame: frame.subarray(0, node), caller, depth };
}

/** @type {(tree: Tree, own: Float64Array) => Load} */
export function loadOf({ parent }, own) {
  const total = own.slice();
  for (let node = total.length - 1; node > 0; node--) total[parent[node]] += total[node];
  return { own, total };
}

/**
 * The nodes whose function passes `isWanted` and that lie under no other such node.
 * @type {(tree: Tree, isWanted: (name: number) => unknown) => number[]}
 */
export function outermost({ name, end }, isWanted) {
  const nodes = [];
  for (let node = 1; node < name.length;) {
    if (isWanted(name[node])) {
      nodes.push(node);
      node = end[node];
    } else node++;
  }
  return nodes;
}

/**
 * Sums the nodes by key, leaving out negative keys. A stack that recurses counts once in a total.
 * @type {(tree: Tree, load: Load, keys: number, keyOf: (node: number) => number) => Load}
 */
export function sumByKey({ end }, load, keys, keyOf) {
  const [own, total, countedUpTo] = [new Float64Array(keys), new Float64Array(keys), new Int32Array(keys)];
  for (let node = 1; node < end.length; node++) {
    const key = keyOf(node);
    if (key < 0) continue;
    own[key] += load.own[node];
    if (node < countedUpTo[key]) continue;
    total[key] += load.total[node];
    countedUpTo[key] = end[node];
  }
  return { own, total };
}

/**
 * The keys that make `sumByKey` give all methods, or the direct callers or callees of `method`.
 * @type {(tree: Tree, method: number) => Record<"all" | "callers" | "callees", (node: number) => number>}
 */
export const relations = ({ name, parent }, method) => ({
  all: (node) => name[node],
  callers: (node) => (name[node] === method ? name[parent[node]] : ROOT),
  callees: (node) => (name[parent[node]] === method ? name[node] : ROOT),
});
