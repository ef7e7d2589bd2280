// Says what is selected and what a search has found, with a chip to undo each narrowing.

/** @import { Scene } from "./scene.js" */
/** @import { State } from "./state.js" */
/** @import { Store } from "./store.js" */
import { byId, make, refill } from "./dom.js";
import { percent, printable, splitPackage } from "./format.js";
import { toggled } from "./state.js";
import { spanLabel } from "./time-axis.js";
import { ROOT } from "./tree.js";

/** @typedef {[label: string, change: Partial<State>, className?: string]} Chip */

/** @type {(scene: Scene) => Generator<Chip>} */
function* selectionChips({ state, data, selection, profile: { timeline }, window, threadName }) {
  for (const label of state.labels) {
    yield [printable(data.labels[label].join(" = ")), { labels: toggled(state.labels, label) }];
  }
  if (!timeline) return;
  const { span, threads, states } = selection;
  if (state.window) yield [`Showing ${spanLabel(timeline, window)}`, { window: null }];
  if (span) yield [spanLabel(timeline, span), { time: null }];
  if (span && String(span) !== String(window)) yield ["Magnify", { window: state.time }, "link"];
  if (threads.length === 1) yield [threadName(threads[0]), { threads: [] }];
  if (threads.length > 1) yield [`${threads.length} threads`, { threads: [] }];
  if (states.length > 0) yield [states.map((index) => data.states[index]).join(", "), { states: [] }];
}

/** @type {(scene: Scene) => Generator<Chip>} */
function* graphChips(scene) {
  const { view, focus } = scene.state;
  if (view === "methods") return;
  const shortName = (/** @type {number} */ name) => splitPackage(scene.nameOf(name))[1];
  const side = view === "inverse" ? "Callers" : "Callees";
  if (focus !== ROOT) yield [`${side} of ${shortName(focus)}`, { focus: ROOT, zoom: [] }];
  if (scene.zoomed.parent) yield [`Zoom: ${shortName(scene.zoomed.name)}`, { zoom: [] }];
}

/** @type {(scene: Scene) => string} */
function totalText({ baseLoad, total, isFiltered, profile, amountOf }) {
  if (baseLoad) return `${amountOf(baseLoad.total[0])} → ${amountOf(total)}`;
  return isFiltered ? `${amountOf(total)} of ${amountOf(profile.whole)}` : amountOf(total);
}

/** @type {(scene: Scene) => string} */
function matchedText({ found, matchedNodes, load, baseLoad, diff, amountOf }) {
  if (found.isPending) return "Searching…";
  if (!found.matches) return found.problem;
  const shares = (baseLoad ? [baseLoad, load] : [load]).map(({ total }, side) => {
    const matched = matchedNodes.reduce((sum, node) => sum + total[node], 0);
    return `${percent(matched, diff?.wholes[side] ?? total[0])} (${amountOf(matched)})`;
  });
  return `Matched ${shares.join(" → ")}`;
}

/** @type {(store: Store) => void} */
export function showSummary(store) {
  /** @type {(chip: Chip) => HTMLElement} */
  const button = ([label, change, className = "chip"]) =>
    make("button", { className, onclick: () => store.update(change) }, make("span", {}, label));
  store.subscribe(() => {
    const { scene } = store;
    refill(byId("chips"), [...selectionChips(scene), ...graphChips(scene)].map(button));
    byId("measure").textContent = printable(scene.event.label);
    byId("total").textContent = totalText(scene);
    byId("matched").textContent = matchedText(scene);
  });
}
