// What each colour means, in the light theme and in the dark one.

/** @import { State } from "./state.js" */

/** @typedef {[hue: number, saturation: number]} Tint */

/** @type {Tint} */
const GREY = [220, 12];

/** @type {Record<string, Tint | undefined>} */
const KIND_TINTS = {
  Java: [150, 48],
  Compiled: [150, 48],
  C1: [105, 45],
  Inlined: [184, 52],
  Interpreted: [68, 52],
  JVM: [40, 88],
  Native: [12, 80],
  Kernel: [265, 55],
  Class: [225, 70],
  Thread: [208, 65],
};

const RUNNING = "#2fae7d";
export const PAUSE_COLOUR = "#a371e0";

/** The other thread states and parts of a breakdown, by a word in their name. */
const STATE_COLOURS = /** @type {const} */ ([
  [/cpu wait/i, "#e8c547"],

  [/native|i\/o/i, "#4c93e6"],
  [/blocked/i, "#e5534b"],
  [/waiting/i, "#9ba8bf"],
  [/parked/i, "#c4b392"],
  [/sleeping/i, "#8fcbd9"],
  [/stopped|safepoint/i, PAUSE_COLOUR],
]);

const LIGHT = {
  page: "#ffffff",
  text: "#1b2130",
  faint: "#667085",
  track: "#f1f3f7",
  label: "#141a24",
  accent: "#b4541a",
};
const DARK = {
  page: "#14171d",
  text: "#e4e8f0",
  faint: "#929bad",
  track: "#1f242d",
  label: "#f4f6fa",
  accent: "#f0a868",
};

/** @type {(state: State) => boolean} */
export const isDark = ({ theme }) =>
  theme === "auto" ? matchMedia("(prefers-color-scheme: dark)").matches : theme === "dark";

/** @type {(state: string) => string} */
export const stateColour = (state) => STATE_COLOURS.find(([word]) => word.test(state))?.[1] ?? RUNNING;

export class Palette {
  /** @param {State} state */
  constructor(state) {
    this.isDark = isDark(state);
    this.base = this.isDark ? DARK : LIGHT;
    this.match = this.#tone([300, 75], 0.6);
    this.unchanged = this.#tone(GREY, 0.1);
  }

  /**
   * Each function has a shade of its own, so that neighbours stand apart.
   * @type {(kind: string, name?: number) => string}
   */
  kind = (kind, name = 1) => this.#tone(KIND_TINTS[kind] ?? GREY, 0.4 + (((name + 1) * 0.618) % 1) * 0.3);

  /**
   * The colour of a frame that a search has passed over.
   * @type {(kind: string) => string}
   */
  faded = (kind) => {
    const [hue, saturation] = KIND_TINTS[kind] ?? GREY;
    return this.#tone([hue, saturation * 0.45], 0.1);
  };

  /**
   * Red for growth and blue for shrinkage, from -1 (gone) to 1 (new). Grey at 0.
   * @type {(change: number) => string}
   */
  change = (change) =>
    change ? this.#tone([change > 0 ? 6 : 212, 85], 0.15 + 0.7 * Math.abs(change) ** 0.7) : this.unchanged;

  /**
   * From 0 to 1. What a search found has its own hue.
   * @type {(heat: number, isMatch?: boolean) => string}
   */
  heat = (heat, isMatch = false) => {
    const hue = isMatch ? 305 : this.isDark ? 4 + 38 * heat : 44 - 36 * heat;
    return `hsl(${hue} ${isMatch ? 70 : 88}% ${this.isDark ? 20 + 44 * heat : 88 - 42 * heat}%)`;
  };

  /**
   * A colour that stands out from the page by `strength`, from 0 to 1, and can bear a label.
   * @param {Tint} tint
   * @param {number} strength
   * @returns {string}
   */
  #tone([hue, saturation], strength) {
    return this.isDark
      ? `hsl(${hue} ${saturation * 0.8}% ${20 + 26 * strength}%)`
      : `hsl(${hue} ${saturation}% ${92 - 32 * strength}%)`;
  }
}
