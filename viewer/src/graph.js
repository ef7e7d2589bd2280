// The boxes of a flame graph or its inverse. They are made only when they come into view, so the
// cost of a picture does not depend on the size of the profile.

/** @import { Load, Tree } from "./tree.js" */
import { ROOT, outermost } from "./tree.js";

/**
 * Most lists keep to one item, and `push` would make room for many.
 * @type {<T>(items: T[], item: T) => T[]}
 */
function appended(items, item) {
  if (items.length === 0) return [item];
  items.push(item);
  return items;
}

/** One function on one path from the top of the graph. */
export class Box {
  /** The weight of the stacks that pass through here, and of those that end here. */
  total = 0;
  own = 0;
  /** The same before the change, in a diff. */
  base = 0;
  baseOwn = 0;
  /** The kind of its first frame. */
  kind = ROOT;
  /** @type {number[] | null} The weight of each kind, if its frames are of several. */
  kindWeights = null;
  /** @type {number[]} The tree's nodes that it stands for, until its children take over. */
  members = [];
  /** @type {Box[] | null} */
  children = null;

  /**
   * @param {number} name
   * @param {Box | null} parent
   */
  constructor(name, parent) {
    this.name = name;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /** @returns {number} The kind that most of its weight has. */
  mainKind() {
    return (
      this.kindWeights?.reduce((main, weight, kind, all) => (weight > all[main] ? kind : main), this.kind) ??
      this.kind
    );
  }

  /**
   * To be called before the weight is added to its total.
   * @param {number} kind
   * @param {number} weight
   */
  addKind(kind, weight) {
    if (this.members.length === 0) this.kind = kind;
    else if (kind !== this.kind && !this.kindWeights)
      (this.kindWeights = /** @type {number[]} */ ([]))[this.kind] = this.total + this.base;
    if (this.kindWeights) this.kindWeights[kind] = (this.kindWeights[kind] ?? 0) + weight;
  }

  /** @returns {number[]} The names that lead here from the top. */
  path() {
    const names = [];
    for (let box = /** @type {Box} */ (this); box.parent; box = box.parent) names.push(box.name);
    return names.reverse();
  }
}

export class Graph {
  /** @type {(Box | null)[]} While a box is being opened, its child for each name. */
  #byName;

  /**
   * @param {{tree: Tree, load: Load, baseLoad: Load | null}} source
   * @param {{functions: number, focus: number, isInverse: boolean}} shape With a `focus` other than
   *   `ROOT`, the graph starts at that function and merges all calls of it.
   */
  constructor({ tree, load, baseLoad }, { functions, focus, isInverse }) {
    this.tree = tree;
    this.load = load;
    this.baseLoad = baseLoad;
    this.isInverse = isInverse;
    this.#byName = new Array(functions).fill(null);
    this.top = new Box(focus, null);
    /** An inverse follows each stack from its leaf, or each outermost call of the focus from there. */
    this.followsLeaves = isInverse && focus === ROOT;
    /** For each member of an inverse, the frame that comes next on the way to the root. */
    this.next = new Int32Array(isInverse ? tree.name.length : 0);

    if (this.followsLeaves) {
      for (let node = 0; node < tree.name.length; node++) {
        if (load.own[node] || baseLoad?.own[node]) {
          this.next[node] = node;
          this.#add(this.top, node, 0);
        }
      }
      return;
    }
    for (const node of focus === ROOT ? [0] : outermost(tree, (name) => name === focus)) {
      if (isInverse) this.next[node] = tree.parent[node];
      this.#add(this.top, node, node);
    }
  }

  /**
   * Callees in alphabetical order, or callers with the heaviest first.
   * @param {Box} box
   * @returns {Box[]}
   */
  childrenOf(box) {
    if (box.children) return box.children;
    const { name, parent, end } = this.tree;
    box.children = [];
    for (const member of box.members) {
      if (!this.isInverse) {
        for (let child = member + 1; child < end[member]; child = end[child]) {
          if (this.load.total[child] || this.baseLoad?.total[child])
            this.#add(this.#child(box, name[child]), child, child);
        }
      } else if (this.next[member] > 0) {
        const frame = this.next[member];
        this.next[member] = parent[frame];
        this.#add(this.#child(box, name[frame]), member, frame);
      }
    }
    box.members = [];
    for (const child of box.children) this.#byName[child.name] = null;
    if (box.children.length < 2) return box.children;
    const weightFirst = Number(this.isInverse);
    return box.children.sort(
      (a, b) => weightFirst * (b.total + b.base - a.total - a.base) || a.name - b.name,
    );
  }

  /**
   * The box at the end of `path`, or the last one on the way that exists.
   * @param {number[]} path
   * @returns {Box}
   */
  follow(path) {
    let box = this.top;
    for (const name of path) {
      const child = this.childrenOf(box).find((candidate) => candidate.name === name);
      if (!child) break;
      box = child;
    }
    return box;
  }

  /**
   * @param {Box} box
   * @param {number} name
   * @returns {Box}
   */
  #child(box, name) {
    const known = this.#byName[name];
    if (known) return known;
    const child = new Box(name, box);
    box.children = appended(box.children ?? [], child);
    return (this.#byName[name] = child);
  }

  /**
   * @param {Box} box
   * @param {number} node
   * @param {number} frame The node that the box shows: in an inverse, one of the member's callers.
   */
  #add(box, node, frame) {
    const { load, baseLoad, followsLeaves } = this;
    const total = followsLeaves ? load.own[node] : load.total[node];
    const base = !baseLoad ? 0 : followsLeaves ? baseLoad.own[node] : baseLoad.total[node];
    if (!total && !base) return;
    box.addKind(this.tree.kind[frame], total + base);
    box.members = appended(box.members, node);
    box.total += total;
    box.base += base;
    if (frame !== node) return;
    box.own += load.own[node];
    if (baseLoad) box.baseOwn += baseLoad.own[node];
  }
}
