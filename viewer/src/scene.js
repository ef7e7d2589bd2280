// From the data and the user's choices to what the parts of the page show.

/** @import { Data, Profile, Timeline } from "./data.js" */
/** @import { Box } from "./graph.js" */
/** @import { Found } from "./search.js" */
/** @import { Period, State } from "./state.js" */
/** @import { Selection, Span } from "./timeline.js" */
/** @import { Load } from "./tree.js" */
import { unpack, unpackProfile } from "./data.js";
import { Diff } from "./diff.js";
import { amount, printable } from "./format.js";
import { Graph } from "./graph.js";
import { Labels, NO_LABEL } from "./labels.js";
import { remembering } from "./memory.js";
import { Pauses } from "./pauses.js";
import { findNames } from "./search.js";
import { sumCells } from "./timeline.js";
import { ROOT, loadOf, outermost } from "./tree.js";

/** @type {(timeline: Timeline, span: Span) => Period} */
export const periodOf = ({ step }, [from, to]) => [(from * step) / 1e6, (to * step) / 1e6];

/**
 * The slots that a period touches.
 * @type {(timeline: Timeline, period: Period) => Span}
 */
function spanOf({ step, slots }, period) {
  const [from, to] = period.map((milliseconds) => Math.round(milliseconds * 1e6) / step);
  return [Math.min(Math.floor(from), slots), Math.min(Math.ceil(to), slots)];
}

/** Each figure is worked out when it is asked for, and kept until what it depends on changes. */
export class Scene {
  /** @type {Profile[]} */
  #profiles = [];
  #load = remembering();
  #baseLoad = remembering();
  #diff = remembering();
  #graph = remembering();
  #found = remembering();
  #labelSets = remembering();
  #labelKeys = remembering();
  #matchedNodes = remembering();

  /**
   * @param {Data} data
   * @param {State} state
   * @param {(search: string) => Found} [find]
   */
  constructor(data, state, find = (search) => this.#found([search], () => findNames(data.names, search))) {
    this.data = data;
    this.state = state;
    this.kinds = unpack(data.kinds);
    this.labels = new Labels(data);
    this.pauses = new Pauses(data.pauses);
    this.find = find;
  }

  get event() {
    return this.data.events[this.state.event];
  }

  get profile() {
    return (this.#profiles[this.state.event] ??= unpackProfile(this.data, this.event));
  }

  get tree() {
    return this.profile.tree;
  }

  /** @returns {Selection} */
  get selection() {
    const [{ timeline }, { time, threads, states, labels }] = [this.profile, this.state];
    const labelSets = this.#labelSets([String(labels)], () => this.labels.passing(labels));
    return timeline
      ? { span: time && spanOf(timeline, time), threads, states, labelSets: this.#ofEvent(labelSets) }
      : { span: null, threads: [], states: [], labelSets: this.#ofEvent(labelSets) };
  }

  /** All that the selection depends on but time, as text that tells it from any other. */
  get selectionKey() {
    const { event, threads, states, labels } = this.state;
    return JSON.stringify([event, threads, states, labels]);
  }

  get isFiltered() {
    const { span, threads, states, labelSets } = this.selection;
    return span !== null || labelSets !== null || threads.length + states.length > 0;
  }

  /** @returns {string[]} Those that the event has. */
  get labelKeys() {
    const { cells } = this.profile;
    return this.#labelKeys([cells], () => (this.event.labels ? this.labels.keysIn(cells.labelSet) : []));
  }

  /**
   * The selected weight of each label with this key, whichever of them are chosen.
   * @param {string} key
   * @returns {Map<number, number>}
   */
  sumByLabel(key) {
    const [{ labels }, { cells }] = [this, this.profile];
    const labelSets = labels.passing(this.state.labels.filter((label) => labels.keyOf(label) !== key));
    const ofSets = labels.ofSets(key);
    const keyOf = (/** @type {number} */ cell) => ofSets[cells.labelSet[cell]] - NO_LABEL;
    const sums = sumCells(cells, { ...this.selection, labelSets }, labels.all.length + 1, keyOf);
    return new Map([...sums].flatMap((sum, index) => (sum ? [[index + NO_LABEL, sum]] : [])));
  }

  /**
   * The pauses in some slots of the timeline, and their share of that time.
   * @type {(span: Span) => {count: number, time: number, share: number}}
   */
  pausesIn = (span) => {
    const [from, to] = span.map((slot) => slot * this.profile.cells.step);
    const { count, time } = this.pauses.within(from, to);
    return { count, time, share: time / (to - from) };
  };

  /**
   * No sample of an event without labels has those that are chosen.
   * @param {Uint8Array | null} labelSets
   */
  #ofEvent(labelSets) {
    return labelSets && !this.event.labels ? new Uint8Array(1) : labelSets;
  }

  /** @returns {Span} What the heat map and the timeline show. */
  get window() {
    const { timeline } = this.profile;
    const span = timeline && this.state.window && spanOf(timeline, this.state.window);
    return span && span[0] < span[1] ? span : [0, timeline?.slots ?? 0];
  }

  /** @returns {Load} The selected weights. */
  get load() {
    const { tree, own, cells } = this.profile;
    return this.#load([this.selectionKey, String(this.selection.span)], () =>
      loadOf(
        tree,
        this.isFiltered ? sumCells(cells, this.selection, own.length, (cell) => cells.node[cell]) : own,
      ),
    );
  }

  /** @returns {Load | null} */
  get baseLoad() {
    const { tree, base } = this.profile;
    return this.#baseLoad([base], () => base && loadOf(tree, base));
  }

  /** @returns {Diff | null} */
  get diff() {
    const { data, event, load, baseLoad } = this;
    return this.#diff(
      [load],
      () =>
        event.comparison &&
        baseLoad &&
        new Diff(event.comparison, data.names, [baseLoad.total[0], load.total[0]], event.unit),
    );
  }

  /** What shares are shares of. */
  get total() {
    return this.load.total[0];
  }

  /** @returns {Graph} */
  get graph() {
    const shape = {
      functions: this.data.names.length,
      focus: this.state.focus,
      isInverse: this.state.view === "inverse",
    };
    return this.#graph([this.load, shape.focus, shape.isInverse], () => new Graph(this, shape));
  }

  /** @returns {Box} */
  get zoomed() {
    let box = this.graph.follow(this.state.zoom);
    while (box.parent && this.sizeOf(box) === 0) box = box.parent;
    return box;
  }

  /** @returns {Found} */
  get found() {
    return this.find(this.state.search);
  }

  /** @returns {number[]} The nodes whose subtrees hold all stacks that match, each once. */
  get matchedNodes() {
    const [{ tree }, { matches }] = [this, this.found];
    return this.#matchedNodes([tree, matches], () =>
      matches ? outermost(tree, (name) => matches[name]) : [],
    );
  }

  /**
   * A box's width. A diff adds both sides unless told otherwise, so that what is gone keeps a place.
   * @returns {(box: Box) => number}
   */
  get sizeOf() {
    const { diff, state } = this;
    if (!diff) return (box) => box.total;
    const [baseFactor, factor] = diff.shares(Number(state.widths !== "new"), Number(state.widths !== "base"));
    return (box) => box.base * baseFactor + box.total * factor;
  }

  /** @type {(name: number) => string} */
  nameOf = (name) => (name === ROOT ? "all" : printable(this.data.names[name]));

  /** @type {(name: number) => string} */
  kindOf = (name) => (name === ROOT ? "" : this.data.kindLabels[this.kinds[name]]);

  /** @type {(thread: number) => string} */
  threadName = (thread) =>
    printable(this.data.threads[thread].name) || this.data.threads[thread].id || "unnamed";

  /** @type {(weight: number) => string} */
  amountOf = (weight) => amount(weight, this.event.unit);
}
