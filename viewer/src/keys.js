// The keys, and the help that lists them.

/** @import { Controls } from "./controls.js" */
/** @import { Flame } from "./flame.js" */
/** @import { Methods } from "./methods.js" */
/** @import { Store } from "./store.js" */
import { byId, make } from "./dom.js";
import { savePicture } from "./picture.js";
import { ROOT } from "./tree.js";

/** @typedef {{store: Store, controls: Controls, flame: Flame, methods: Methods}} Parts */

/** @typedef {[keys: string[], help: string, act: (index: number) => unknown]} Binding */

/** @type {Record<string, string | undefined>} */
const KEY_LABELS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

/**
 * Undoes one kind of narrowing, the innermost first.
 * @type {(store: Store) => void}
 */
function stepOut(store) {
  const { state, isFiltered } = store.scene;
  if (state.view === "methods" && state.method !== ROOT) store.update({ method: ROOT });
  else if (state.zoom.length > 0) store.update({ zoom: [] });
  else if (state.focus !== ROOT) store.update({ focus: ROOT });
  else if (isFiltered) store.update({ time: null, threads: [], states: [], labels: [] });
  else store.update({ search: "", window: null });
}

/** @type {(parts: Parts) => Binding[]} */
function bindingsFor({ store, controls, flame, methods }) {
  const { scene } = store;
  const isTable = () => scene.state.view === "methods";
  /** @type {(act: (name: number) => unknown) => () => unknown} */
  const onFunction = (act) => () => {
    const name = isTable() ? scene.state.method : (flame.cursor ?? scene.zoomed).name;
    return name !== ROOT && act(name);
  };
  /** @type {(index: number) => void} */
  const move = (index) =>
    isTable()
      ? methods.move([0, 0, -1, 1][index])
      : flame.move(/** @type {const} */ (["left", "right", "up", "down"])[index]);
  return [
    [
      ["1", "2", "3"],
      "Flame graph, inverse, methods",
      (index) => controls.switchView(/** @type {const} */ (["flame", "inverse", "methods"])[index]),
    ],
    [["e"], "Next event", () => controls.switchEvent((scene.state.event + 1) % scene.data.events.length)],
    [["/"], "Search for text, or for a /regular expression/", () => controls.search.select()],
    [["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"], "Move among frames or methods", move],
    [["Enter"], "Zoom to the frame", () => isTable() || flame.zoomTo(flame.cursor)],
    [["Escape"], "Undo the zoom, then the selection, then the search", () => stepOut(store)],
    [
      ["f"],
      "Focus on the frame's method, merging all its calls",
      onFunction((focus) => store.update({ focus, zoom: [], ...(isTable() && { view: "flame" }) })),
    ],
    [
      ["m"],
      "List its callers and callees",
      onFunction((method) => store.update({ view: "methods", method, zoom: [] })),
    ],
    [["c"], "Copy its name", onFunction((name) => navigator.clipboard.writeText(scene.data.names[name]))],
    [
      ["h", "t"],
      "Show or hide the heat map, the threads",
      (index) => controls.switchPanel(index ? "threads" : "heat"),
    ],
    [["l"], "Show or hide the labels", () => controls.switchSidebar()],
    [["z"], "Magnify the selected time", () => store.update({ window: scene.state.time })],
    [["d"], "Dark or light", () => controls.switchTheme()],
    [["s"], "Save the graph as a picture", () => isTable() || savePicture(flame)],
    [["?"], "This help", () => byId("help", HTMLDialogElement).showModal()],
  ];
}

/** @type {(parts: Parts) => void} */
export function bindKeys(parts) {
  const [bindings, help] = [bindingsFor(parts), byId("help", HTMLDialogElement)];
  for (const [keys, text] of bindings) {
    byId("keys").append(
      make("dt", {}, ...keys.map((key) => make("kbd", {}, KEY_LABELS[key] ?? key))),
      make("dd", {}, text),
    );
  }
  byId("show-help").onclick = () => help.showModal();
  byId("save").onclick = () => savePicture(parts.flame);
  help.onclick = () => help.close();
  addEventListener("keydown", (event) => {
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    // The browser's own search cannot see into the graph.
    const key = !hasModifier ? event.key : event.key === "f" && !event.altKey ? "/" : "";
    const field = event.target;
    if (field instanceof HTMLInputElement && !hasModifier) {
      if (key === "Enter" || (key === "Escape" && !field.value)) field.blur();
      return;
    }
    const binding = bindings.find(([keys]) => keys.includes(key));
    const pressesButton = key === "Enter" && event.target instanceof HTMLButtonElement && !parts.flame.cursor;
    if (!binding || help.open || pressesButton) return;
    event.preventDefault();
    binding[2](binding[0].indexOf(key));
  });
}
