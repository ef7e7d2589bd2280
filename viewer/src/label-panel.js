// The selected weight by the values of one label. A click selects a value.

/** @import { Store } from "./store.js" */
import { byId, make, refill, toggle } from "./dom.js";
import { percent, printable } from "./format.js";
import { NO_LABEL } from "./labels.js";
import { remembering } from "./memory.js";
import { toggled } from "./state.js";

const MOST_VALUES = 200;
/** Its values are listed from the oldest down, not by weight. */
const AGE = "live.age";

export class LabelPanel {
  #drawn = remembering();
  finder = byId("find-label", HTMLInputElement);

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    this.scene = store.scene;
    this.finder.oninput = () => this.#render();
    store.subscribe(() => this.#render());
  }

  #render() {
    const { labelKeys, state, load } = this.scene;
    byId("labels").hidden = labelKeys.length === 0 || state.sidebar === "hidden";
    if (byId("labels").hidden) return;
    const key = labelKeys.includes(state.by) ? state.by : labelKeys[0];
    this.#drawn([load, key, this.finder.value], () => {
      const choose = (/** @type {string} */ by) => () => {
        this.finder.value = "";
        this.store.update({ by });
      };
      refill(
        byId("label-keys"),
        labelKeys.map((one) => toggle(one === key, choose(one), printable(one))),
      );
      this.#renderValues(key);
    });
  }

  /** @param {string} key */
  #renderValues(key) {
    const { data, state } = this.scene;
    const [sums, wanted] = [this.scene.sumByLabel(key), this.finder.value.trim().toLowerCase()];
    const whole = [...sums.values()].reduce((all, sum) => all + sum, 0);
    const isChosen = (/** @type {number} */ label) => state.labels.includes(label);
    const rankOf = (/** @type {[number, number]} */ [label, sum]) =>
      key === AGE ? Number(data.labels[label]?.[1]) || 0 : sum;
    const found = [...sums]
      .filter(([label]) => (data.labels[label]?.[1] ?? "").toLowerCase().includes(wanted))
      .sort((a, b) => rankOf(b) - rankOf(a));
    const shown = found.filter(([label], rank) => rank < MOST_VALUES || isChosen(label));
    refill(
      byId("label-values"),
      shown.map(([label, sum]) => this.#row(label, sum, whole)),
    );
    this.finder.hidden = sums.size <= 12 && !wanted;
    const more = found.length - shown.length;
    byId("more-labels").textContent = more ? `and ${more.toLocaleString("en")} more` : "";
  }

  /**
   * @param {number} label
   * @param {number} sum
   * @param {number} whole
   * @returns {HTMLElement}
   */
  #row(label, sum, whole) {
    const { data, state, amountOf, labels } = this.scene;
    const value = label === NO_LABEL ? "none" : printable(data.labels[label][1]);
    /** @type {(event: MouseEvent) => void} */
    const onclick = (event) => {
      const isAdding = event.ctrlKey || event.metaKey || event.shiftKey;
      const stays = (/** @type {number} */ other) =>
        isAdding || other === label || labels.keyOf(other) !== labels.keyOf(label);
      this.store.update({ labels: toggled(state.labels.filter(stays), label) });
    };
    return make(
      "button",
      {
        ariaPressed: String(state.labels.includes(label)),
        disabled: label === NO_LABEL,
        title: value,
        style: `--share:${(100 * sum) / whole}%`,
        onclick,
      },
      make("span", {}, value),
      make("b", {}, percent(sum, whole, 1)),
      make("small", {}, amountOf(sum)),
    );
  }
}
