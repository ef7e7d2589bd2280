// The keys to the colours of frames and of thread states.

/** @import { Scene } from "./scene.js" */
/** @import { Store } from "./store.js" */
import { Palette, stateColour } from "./colours.js";
import { byId, make, refill, swatch, toggle } from "./dom.js";
import { remembering } from "./memory.js";
import { toggled } from "./state.js";

/**
 * The kinds that occur: of the functions in the table, and of the frames in a graph.
 * @type {(scene: Scene, isTable: boolean) => string[]}
 */
function kindsIn({ data, tree, kinds }, isTable) {
  const occurs = new Uint8Array(data.kindLabels.length);
  for (let node = 1; node < tree.name.length; node++)
    occurs[isTable ? kinds[tree.name[node]] : tree.kind[node]] = 1;
  return data.kindLabels.filter((_, kind) => occurs[kind]);
}

/** @type {(palette: Palette) => [label: string, colour: string][]} */
const changesIn = ({ change }) => [
  ["More", change(0.8)],
  ["Less", change(-0.8)],
  ["Gone", `repeating-linear-gradient(-45deg, ${change(-1)} 0 2px, transparent 2px 4px)`],
  ["Within noise", change(0)],
];

/**
 * The states are also buttons that select them. One state alone needs no key.
 * @type {(store: Store) => HTMLElement[]}
 */
function stateButtons(store) {
  const { profile, data, state } = store.scene;
  const states = profile.timeline?.states ?? [];
  return (states.length > 1 ? states : []).map((index) => {
    const choose = () => store.update({ states: toggled(state.states, index) });
    return toggle(
      state.states.includes(index),
      choose,
      swatch(stateColour(data.states[index])),
      data.states[index],
    );
  });
}

/** @type {(store: Store) => void} */
export function showLegends(store) {
  /** @type {(inputs: unknown[], compute: () => string[]) => string[]} */
  const kinds = remembering();
  store.subscribe(() => {
    const { scene } = store;
    const [palette, isTable] = [new Palette(scene.state), scene.state.view === "methods"];
    const labels = kinds([scene.tree, isTable], () => kindsIn(scene, isTable));
    const entries =
      scene.diff && !isTable ? changesIn(palette) : labels.map((label) => [label, palette.kind(label)]);
    byId("legend").replaceChildren(
      ...entries.map(([label, colour]) => make("span", {}, swatch(colour), label)),
    );
    refill(byId("states"), stateButtons(store));
  });
}
