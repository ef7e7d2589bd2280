// The page around the views: its switches, the search field and the trust line.

/** @import { State } from "./state.js" */
/** @import { Store } from "./store.js" */
import { Palette, isDark } from "./colours.js";
import { byId, make, refill, toggle } from "./dom.js";
import { printable } from "./format.js";
import { eventNames } from "./state.js";
import { showNote } from "./tooltip.js";
import { ROOT } from "./tree.js";

const VIEW_LABELS = { flame: "Flame graph", inverse: "Inverse", methods: "Methods" };
const PANEL_LABELS = { heat: "Heat map", threads: "Threads" };
const SIDE_LABELS = { both: "Both", base: "Base", new: "New" };

/**
 * @template {string} Choice
 * @param {string} id
 * @param {Record<Choice, string>} labels
 * @param {string[]} chosen
 * @param {(choice: Choice) => void} choose
 */
function fillSwitch(id, labels, chosen, choose) {
  const choices = /** @type {Choice[]} */ (Object.keys(labels));
  const buttons = choices.map((choice) =>
    toggle(chosen.includes(choice), () => choose(choice), labels[choice]),
  );
  refill(byId(id), buttons);
}

export class Controls {
  search = byId("search", HTMLInputElement);

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    this.scene = store.scene;
    document.title = byId("title").textContent = printable(this.scene.data.title);
    this.search.oninput = () => store.update({ search: this.search.value }, "replaceState");
    byId("theme").onclick = () => this.switchTheme();
    byId("close-relatives").onclick = () => store.update({ method: ROOT });
    store.subscribe(() => {
      showNote(null);
      this.#renderFrame();
      this.#renderSwitches();
      this.#renderSearch();
    });
  }

  switchTheme() {
    this.store.update({ theme: isDark(this.scene.state) ? "light" : "dark" }, "replaceState");
  }

  /** @param {State["view"]} view */
  switchView(view) {
    // A zoom is a path, which means something else once the graph is turned over.
    if (view !== this.scene.state.view) this.store.update({ view, zoom: [] });
  }

  /** @param {number} event */
  switchEvent(event) {
    if (event !== this.scene.state.event) this.store.update({ event, states: [] });
  }

  /** @param {"heat" | "threads"} panel */
  switchPanel(panel) {
    const other = panel === "heat" ? "threads" : "heat";
    const next = /** @type {const} */ ({ both: other, none: panel, [panel]: "none", [other]: "both" });
    this.store.update({ panels: next[this.scene.state.panels] }, "replaceState");
  }

  switchSidebar() {
    this.store.update({ sidebar: this.scene.state.sidebar === "shown" ? "hidden" : "shown" }, "replaceState");
  }

  #renderFrame() {
    const { state, profile, event } = this.scene;
    const [{ style }, palette] = [document.documentElement, new Palette(state)];
    style.colorScheme = palette.isDark ? "dark" : "light";
    for (const [role, colour] of Object.entries(palette.base)) style.setProperty(`--${role}`, colour);
    byId("time").hidden = !profile.timeline || state.panels === "none";
    byId("heat-panel").hidden = state.panels === "threads";
    byId("lanes-panel").hidden = state.panels === "heat";
    byId("flame").hidden = byId("save").hidden = state.view === "methods";
    byId("methods").hidden = state.view !== "methods";
    byId("trust").replaceChildren(...event.trust.split("\n").map((line) => make("p", {}, printable(line))));
    const { ignored } = this.store;
    byId("notice").hidden = ignored.length === 0;
    byId("notice").textContent =
      `Part of the link does not fit this page and was ignored: ${printable(ignored.join(", "))}`;
  }

  #renderSwitches() {
    const { state, data, event, profile } = this.scene;
    const events = eventNames(data.events).map((name, index) =>
      toggle(index === state.event, () => this.switchEvent(index), printable(name)),
    );
    events.forEach((button, index) => (button.title = printable(data.events[index].label)));
    refill(byId("events"), events.length > 1 ? events : []);
    fillSwitch("views", VIEW_LABELS, [state.view], (view) => this.switchView(view));
    fillSwitch("sides", SIDE_LABELS, [state.widths], (widths) => this.store.update({ widths }));
    const panels = state.panels === "both" ? Object.keys(PANEL_LABELS) : [state.panels];
    fillSwitch("panels", PANEL_LABELS, panels, (panel) => this.switchPanel(panel));
    byId("panels").hidden = !profile.timeline;
    const sidebar = state.sidebar === "shown" ? ["labels"] : [];
    fillSwitch("sidebar", { labels: "Labels" }, sidebar, () => this.switchSidebar());
    byId("sidebar").hidden = this.scene.labelKeys.length === 0;
    byId("widths").hidden = !event.comparison || state.view === "methods";
  }

  #renderSearch() {
    const { state, found } = this.scene;
    if (this.search.value !== state.search) this.search.value = state.search;
    this.search.ariaInvalid = String(found.problem !== "");
  }
}
