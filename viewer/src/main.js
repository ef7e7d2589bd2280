// Starts the page.

import { Controls } from "./controls.js";
import { byId } from "./dom.js";
import { Flame } from "./flame.js";
import { HeatMap } from "./heat.js";
import { bindKeys } from "./keys.js";
import { LabelPanel } from "./label-panel.js";
import { Lanes } from "./lanes.js";
import { showLegends } from "./legends.js";
import { Methods } from "./methods.js";
import { Store } from "./store.js";
import { showSummary } from "./summary.js";

const store = new Store(JSON.parse(byId("data").textContent));
// These four come first: they decide how much room the rest has.
const controls = new Controls(store);
showSummary(store);
showLegends(store);
new LabelPanel(store);
new HeatMap(store);
new Lanes(store);
bindKeys({ store, controls, flame: new Flame(store), methods: new Methods(store) });
if (store.scene.data.opensInverse && !location.hash) history.replaceState(null, "", "#view=inverse");
store.restore();

addEventListener("popstate", () => store.restore());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => store.render());
new ResizeObserver(() => store.render()).observe(byId("view"));
