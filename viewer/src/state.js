// All that the user can choose, and its form in the URL.

/** @import { Data } from "./data.js" */
import { ROOT } from "./tree.js";

/** @typedef {[from: number, to: number]} Period Milliseconds since the start. */

/**
 * @typedef {object} State
 * @property {number} event
 * @property {"flame" | "inverse" | "methods"} view
 * @property {number[]} zoom The functions on the way to the box that fills the width.
 * @property {number} focus The function at the top of the graph.
 * @property {number} method The function whose callers and callees are listed.
 * @property {string} sort A column of the table, after a minus sign to reverse its order.
 * @property {string} search
 * @property {Period | null} time What is selected.
 * @property {Period | null} window What the heat map and the timeline show.
 * @property {number[]} threads
 * @property {number[]} states
 * @property {number[]} labels
 * @property {string} by The key whose labels are listed.
 * @property {"shown" | "hidden"} sidebar
 * @property {"both" | "heat" | "threads" | "none"} panels
 * @property {"both" | "base" | "new"} widths
 * @property {"auto" | "light" | "dark"} theme
 */

/**
 * @template T
 * @typedef {{write: (value: T) => string, read: (text: string) => T | undefined}} Codec
 */

/** @type {Readonly<State>} */
export const INITIAL = {
  event: 0,
  view: "flame",
  zoom: [],
  focus: ROOT,
  method: ROOT,
  sort: "self",
  search: "",
  time: null,
  window: null,
  threads: [],
  states: [],
  labels: [],
  by: "",
  sidebar: "shown",
  panels: "both",
  widths: "both",
  theme: "auto",
};

const SORTS = ["self", "total", "name", "self-change", "total-change"].flatMap((column) => [
  column,
  `-${column}`,
]);

/** @type {<T extends string>(...words: T[]) => Codec<T>} */
const oneOf = (...words) => ({ write: String, read: (text) => words.find((word) => word === text) });

/** @type {(names: string[]) => Codec<number>} */
const byName = (names) => ({
  write: (index) => names[index],
  read: (text) => (names.includes(text) ? names.indexOf(text) : undefined),
});

/** @type {(count: number) => Codec<number>} */
const byIndex = (count) => ({
  write: (index) => index.toString(36),
  read: (text) => (/^[0-9a-z]+$/.test(text) && parseInt(text, 36) < count ? parseInt(text, 36) : undefined),
});

/** @type {(item: Codec<number>, tidy?: (items: number[]) => number[]) => Codec<number[]>} */
const listOf = (item, tidy = (items) => items) => ({
  write: (items) => items.map(item.write).join("."),
  read(text) {
    const items = text.split(".").map(item.read);
    return items.every((one) => one !== undefined) ? tidy(items) : undefined;
  },
});

/** @type {(item: Codec<number>) => Codec<number[]>} */
const setOf = (item) => listOf(item, (items) => [...new Set(items)]);

/**
 * As `key:value,key:value`, so that a link can be made from a trace id alone.
 * @type {(labels: Data["labels"]) => Codec<number[]>}
 */
function labelsOf(labels) {
  const spell = (/** @type {string[]} */ label) =>
    label.map((text) => text.replace(/[%:,]/g, encodeURIComponent)).join(":");
  return {
    write: (chosen) => chosen.map((label) => spell(labels[label])).join(","),
    read(text) {
      const spelt = labels.map(spell);
      const chosen = text.split(",").map((label) => spelt.indexOf(label));
      return chosen.includes(-1) ? undefined : [...new Set(chosen)];
    },
  };
}

/** @type {Codec<Period | null>} */
const PERIOD = {
  write: (period) => period?.join("-") ?? "",
  read(text) {
    const [, from, to] = /^(\d+(?:\.\d+)?)-(\d+(?:\.\d+)?)$/.exec(text)?.map(Number) ?? [];
    return from < to ? [from, to] : undefined;
  },
};

/**
 * Merged inputs may have an event twice, in different units.
 * @type {(events: Data["events"]) => string[]}
 */
export const eventNames = (events) =>
  events.map(({ name, unit }, index) =>
    events.findIndex((other) => other.name === name) < index ? `${name}-${unit}` : name,
  );

/** @type {(data: Data) => {[Key in keyof State]: Codec<State[Key]>}} */
const codecsFor = ({ events, names, threads, states, labels }) => ({
  event: byName(eventNames(events)),
  view: oneOf("flame", "inverse", "methods"),
  zoom: listOf(byIndex(names.length)),
  focus: byName(names),
  method: byName(names),
  sort: oneOf(...SORTS),
  search: { write: String, read: String },
  time: PERIOD,
  window: PERIOD,
  threads: setOf(byIndex(threads.length)),
  states: setOf(byName(states)),
  labels: labelsOf(labels),
  by: { write: String, read: (text) => labels.find(([key]) => key === text)?.[0] },
  sidebar: oneOf("shown", "hidden"),
  panels: oneOf("both", "heat", "threads", "none"),
  widths: oneOf("both", "base", "new"),
  theme: oneOf("auto", "light", "dark"),
});

/**
 * The part of the URL after `#`. It holds only what differs from the start.
 * @type {(state: State, data: Data) => string}
 */
export function writeState(state, data) {
  const [codecs, parameters] = [codecsFor(data), new URLSearchParams()];
  /** @type {<Key extends keyof State>(key: Key) => void} */
  const write = (key) => {
    if (String(state[key]) !== String(INITIAL[key])) parameters.set(key, codecs[key].write(state[key]));
  };
  /** @type {(keyof State)[]} */ (Object.keys(INITIAL)).forEach(write);
  return parameters.toString();
}

/**
 * Reads what `writeState` wrote, and names the parts that make no sense for this page.
 * @type {(text: string, data: Data) => {state: State, ignored: string[]}}
 */
export function readState(text, data) {
  const [codecs, state] = [codecsFor(data), { ...INITIAL }];
  const ignored = [];
  for (const [key, written] of new URLSearchParams(text)) {
    const value = Object.hasOwn(codecs, key)
      ? codecs[/** @type {keyof State} */ (key)].read(written)
      : undefined;
    if (value === undefined) ignored.push(`${key}=${written}`);
    else Object.assign(state, { [key]: value });
  }
  return { state, ignored };
}

/** @type {(items: number[], item: number) => number[]} */
export const toggled = (items, item) =>
  items.includes(item) ? items.filter((one) => one !== item) : [...items, item];
