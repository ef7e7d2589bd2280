// Holds the state, keeps the URL in step with it, and has the page drawn when it changes.

/** @import { Data } from "./data.js" */
/** @import { State } from "./state.js" */
import { Scene } from "./scene.js";
import { Searcher } from "./search.js";
import { INITIAL, readState, writeState } from "./state.js";

export class Store {
  /** @type {(() => void)[]} */
  #renderers = [];
  /** The parts of the URL that were not understood, until the next change. */
  ignored = /** @type {string[]} */ ([]);

  /** @param {Data} data */
  constructor(data) {
    this.scene = new Scene(data, INITIAL, new Searcher(data.names, () => this.render()).find);
  }

  /** @param {() => void} renderer Called after each change, in the order of subscription. */
  subscribe(renderer) {
    this.#renderers.push(renderer);
  }

  render() {
    for (const renderer of this.#renderers) renderer();
  }

  /** Takes the state from the URL. */
  restore() {
    ({ state: this.scene.state, ignored: this.ignored } = readState(location.hash.slice(1), this.scene.data));
    this.render();
  }

  /**
   * Shows a change that is still under way, such as a drag, and leaves the URL alone.
   * @param {Partial<State>} change
   */
  preview(change) {
    this.scene.state = { ...this.scene.state, ...change };
    this.ignored = [];
    this.render();
  }

  /**
   * Makes a change that the browser's Back button undoes, unless it only replaces the last one.
   * @param {Partial<State>} change
   * @param {"pushState" | "replaceState"} step
   */
  update(change, step = "pushState") {
    this.preview(change);
    const hash = writeState(this.scene.state, this.scene.data);
    if (hash !== location.hash.slice(1)) history[step](null, "", `#${hash}`);
  }
}
