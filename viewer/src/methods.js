// The table of methods, and the callers and callees of the one that is chosen.

/** @import { Scene } from "./scene.js" */
/** @import { Store } from "./store.js" */
/** @import { Load } from "./tree.js" */
import { isDark } from "./colours.js";
import { nameLabel } from "./describe.js";
import { byId, make, refill } from "./dom.js";
import { percent, signed } from "./format.js";
import { remembering } from "./memory.js";
import { ROOT, relations, sumByKey } from "./tree.js";

/** @typedef {{now: Load, base: Load | null}} Sums For each function. */

/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {(name: number) => number} rank Higher comes first.
 * @property {(name: number) => HTMLElement} cell
 */

/** Rows are made as scrolling nears them, this many at a time. */
const BATCH = 100;

/** @type {(scene: Scene, relation: "all" | "callers" | "callees") => Sums} */
function sumMethods({ tree, load, baseLoad, data, state }, relation) {
  const keyOf = relations(tree, state.method)[relation];
  const sum = (/** @type {Load} */ weights) => sumByKey(tree, weights, data.names.length, keyOf);
  return { now: sum(load), base: baseLoad && sum(baseLoad) };
}

/** @type {(sums: Sums) => number[]} */
const presentIn = ({ now, base }) =>
  [...now.total.keys()].filter((name) => now.total[name] || base?.total[name]);

/** @type {(className: string, main: string, aside: string, share?: number) => HTMLElement} */
const figures = (className, main, aside, share = 0) =>
  make(
    "td",
    { className: `figures ${className}`, style: `--share:${100 * share}%` },
    make("b", {}, main),
    " ",
    make("span", {}, aside),
  );

/**
 * The column of a weight, and in a diff also that of its change.
 * @type {(scene: Scene, sums: Sums, part: keyof Load) => Column[]}
 */
function weightColumns({ amountOf, total, diff }, sums, part) {
  const [key, title] = part === "own" ? ["self", "Self"] : ["total", "Total"];
  const [now, whole] = [sums.now[part], diff?.wholes[1] ?? total];
  /** @type {Column} */
  const weight = {
    key,
    title,
    rank: (name) => now[name],
    cell: (name) => figures("", percent(now[name], whole), amountOf(now[name]), now[name] / (total || 1)),
  };
  if (!sums.base || !diff) return [weight];
  const base = sums.base[part];
  /** @type {(name: number) => number} */
  const points = (name) => {
    const [before, after] = diff.shares(base[name], now[name]);
    return 100 * (after - before);
  };
  /** @type {(name: number) => HTMLElement} */
  const cell = (name) => {
    // The command's table has one row for a function that calls nothing.
    const isLeaf = [sums.now, sums.base].every((side) => side?.own[name] === side?.total[name]);
    const change = diff.changeOf(name, base[name], now[name], [isLeaf ? "own" : part]);
    const verdict = ["shrank", "noise", "grew"][1 + Math.sign(change)];
    return figures(
      verdict,
      signed(points(name), (size) => `${size.toFixed(2)} pt`),
      diff.growthOf(base[name], now[name]),
    );
  };
  return [weight, { key: `${key}-change`, title: `${title} change`, rank: points, cell }];
}

/** @type {(scene: Scene, title: string) => Column} */
const nameColumn = (scene, title) => ({
  key: "name",
  title,
  rank: (name) => -name,
  cell: (name) => make("td", { title: scene.nameOf(name) }, nameLabel(scene, name)),
});

/** A table inside an element that scrolls. */
class MethodList {
  /** @type {number[]} */
  names = [];
  /** @type {Column[]} */
  #columns = [];

  /**
   * @param {Store} store
   * @param {string} id
   */
  constructor(store, id) {
    this.store = store;
    this.scroller = byId(id);
    this.head = make("tr", {});
    this.body = make("tbody", {});
    this.scroller.append(make("table", {}, make("thead", {}, this.head), this.body));
    this.scroller.addEventListener("scroll", () => {
      const { scrollTop, clientHeight, scrollHeight } = this.scroller;
      if (scrollTop + 2 * clientHeight > scrollHeight) this.#extendTo(this.body.rows.length);
    });
  }

  /**
   * @param {number[]} names
   * @param {Column[]} columns
   * @param {string} sort
   * @param {((sort: string) => void) | null} onSort
   */
  fill(names, columns, sort, onSort) {
    const sorted = columns.find(({ key }) => key === sort.replace(/^-/, "")) ?? columns[0];
    const sign = sort.startsWith("-") ? -1 : 1;
    this.names = names.sort((a, b) => sign * (sorted.rank(b) - sorted.rank(a)));
    this.#columns = columns;
    const headings = columns.map(({ key, title }) => {
      const heading = make("th", { className: key === "name" ? "" : "figures" }, title);
      if (!onSort) return heading;
      if (key === sorted.key) heading.ariaSort = sign > 0 === (key === "name") ? "ascending" : "descending";
      heading.replaceChildren(
        make("button", { onclick: () => onSort(sort === key ? `-${key}` : key) }, title),
      );
      return heading;
    });
    refill(this.head, headings);
    this.body.replaceChildren();
    this.scroller.scrollTop = 0;
    this.#extendTo(0);
  }

  /** @param {number} name */
  choose(name) {
    const index = this.names.indexOf(name);
    this.body.querySelector(".chosen")?.classList.remove("chosen");
    if (index >= this.body.rows.length) this.#extendTo(index);
    this.body.rows[index]?.classList.add("chosen");
    this.body.rows[index]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} index */
  #extendTo(index) {
    for (const name of this.names.slice(this.body.rows.length, index + BATCH)) {
      const cells = this.#columns.map(({ cell }) => cell(name));
      this.body.append(make("tr", { onclick: () => this.store.update({ method: name }) }, ...cells));
    }
  }
}

export class Methods {
  #sums = remembering();
  #table = remembering();
  #relatives = remembering();

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    this.all = new MethodList(store, "all-methods");
    this.callers = new MethodList(store, "callers");
    this.callees = new MethodList(store, "callees");
    const show = (/** @type {"flame" | "inverse"} */ view) => () =>
      store.update({ view, focus: store.scene.state.method, zoom: [] });
    byId("graph-callers").onclick = show("inverse");
    byId("graph-callees").onclick = show("flame");
    store.subscribe(() => store.scene.state.view === "methods" && this.#render(store.scene));
  }

  /** @param {number} rows How far down the choice moves. */
  move(rows) {
    const { names } = this.all;
    const method = names[names.indexOf(this.store.scene.state.method) + rows];
    if (method !== undefined) this.store.update({ method }, "replaceState");
  }

  /** @param {Scene} scene */
  #render(scene) {
    const { load, found, state } = scene;
    const { sort, method } = state;
    const theme = isDark(state);
    /** @type {Sums} */
    const sums = this.#sums([load], () => sumMethods(scene, "all"));
    this.#table([sums, found, sort, theme], () => {
      const names = presentIn(sums).filter((name) => found.matches?.[name] ?? true);
      const columns = [
        ...weightColumns(scene, sums, "own"),
        ...weightColumns(scene, sums, "total"),
        nameColumn(scene, "Method"),
      ];
      // Where a column ties, the larger total comes first.
      names.sort((a, b) => sums.now.total[b] - sums.now.total[a]);
      this.all.fill(names, columns, sort, (next) => this.store.update({ sort: next }));
    });
    this.all.choose(method);
    byId("empty").hidden = this.all.names.length > 0;
    byId("relatives").hidden = method === ROOT;
    if (method !== ROOT) this.#relatives([load, method, theme], () => this.#renderRelatives(scene));
  }

  /** @param {Scene} scene */
  #renderRelatives(scene) {
    byId("chosen").replaceChildren(nameLabel(scene, scene.state.method));
    for (const [relation, title] of /** @type {const} */ ([
      ["callers", "Called by"],
      ["callees", "Calls"],
    ])) {
      const sums = sumMethods(scene, relation);
      const columns = [...weightColumns(scene, sums, "total"), nameColumn(scene, title)];
      this[relation].fill(presentIn(sums), columns, "total", null);
    }
  }
}
