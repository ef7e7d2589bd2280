// The URL, searches, and how names and numbers read.

import assert from "node:assert/strict";
import { test } from "node:test";
import { amount, growth, moment, percent, printable, splitPackage } from "../src/format.js";
import { findNames } from "../src/search.js";
import { INITIAL, readState, writeState } from "../src/state.js";
import { dataOf, seeded } from "./samples.js";

const NAMES = ["a&b=c#d", "100% +é\u0000", "java.util.Map$Entry.get", "[truncated]", ""];
const samples = NAMES.map((name) => ({ stack: NAMES, weight: 1, labels: { "a:b": name, k: `,${name}` } }));
const data = dataOf(
  [
    { name: "cpu", samples },
    { name: "a b&", samples },
  ],
  [{ name: "x" }, { name: "y" }],
);

test("any state comes back from its URL", () => {
  const random = seeded(7);
  const pick = (...choices) => choices[random(choices.length)];
  for (let round = 0; round < 500; round++) {
    const state = {
      event: random(2),
      view: pick("flame", "inverse", "methods"),
      zoom: Array.from({ length: random(4) }, () => random(NAMES.length)),
      focus: random(NAMES.length + 1) - 1,
      method: random(NAMES.length + 1) - 1,
      sort: pick("self", "-total", "name", "self-change"),
      search: pick(...NAMES),
      time: pick(null, [0, 20], [12.5, 3600000]),
      window: pick(null, [40, 60]),
      threads: pick([], [0], [1, 0]),
      states: pick([], [3], [0, 6]),
      labels: pick([], [0], [9, 1, 5]),
      by: pick("", "a:b"),
      sidebar: pick("shown", "hidden"),
      panels: pick("both", "heat", "none"),
      widths: pick("both", "base"),
      theme: pick("auto", "dark"),
    };
    const { hash } = new URL(`file:///page.html#${writeState(state, data)}`);
    assert.deepEqual(readState(hash.slice(1), data), { state, ignored: [] });
  }
});

test("the parts of a URL that make no sense are named, and the rest is kept", () => {
  const bad = [
    "event=gpu",
    "zoom=1.zz",
    "zoom=",
    "time=5-2",
    "time=x",
    "threads=2",
    "method=nobody",
    "toString=1",
    "labels=k:none",
    "by=nothing",
  ];
  for (const part of bad) {
    assert.deepEqual(readState(`view=inverse&${part}`, data), {
      state: { ...INITIAL, view: "inverse" },
      ignored: [part],
    });
  }
  assert.deepEqual(readState("threads=1.1", data).state.threads, [1]);
});

test("a search is plain text unless it is between slashes", () => {
  const found = (search) => NAMES.filter((_, index) => findNames(NAMES, search).matches[index]);
  assert.deepEqual(found(" map$entry "), [NAMES[2]]);
  assert.deepEqual(found("[trunc"), [NAMES[3]]);
  assert.deepEqual(found("a.b"), []);
  assert.deepEqual(found("/^a.b|GET$/"), [NAMES[0], NAMES[2]]);
  assert.deepEqual(findNames(NAMES, "/(/"), { matches: null, problem: "Bad pattern: unterminated group" });
});

test("numbers read well", () => {
  const times = [0, 999, 1.5e6, 90e9, 900e9, 72e12].map((value) => amount(value, "nanoseconds"));
  assert.deepEqual(times, ["0", "999 ns", "1.50 ms", "90.0 s", "15.0 min", "20.0 h"]);
  assert.deepEqual([amount(3e6, "bytes"), amount(12345, "samples")], ["3.00 MB", "12,345"]);
  assert.deepEqual([percent(1, 3), percent(1, 1e6), percent(0, 0)], ["33.33%", "<0.01%", "0.00%"]);
  assert.deepEqual(
    [growth(10, 13), growth(10, 5), growth(0, 1), growth(1, 0)],
    ["+30.0%", "−50.0%", "new", "gone"],
  );
  assert.deepEqual([0, 4250, 64250, 3605000].map(moment), ["0 s", "4.25 s", "1:04.25", "1:00:05"]);
});

test("names read well", () => {
  assert.equal(printable("a\u0000\n\u202eb"), "a␀␊\ufffdb");
  assert.deepEqual(splitPackage("java.util.Map$Entry.get"), ["java.util.", "Map$Entry.get"]);
  assert.deepEqual(splitPackage("java/lang/String.<init>"), ["java/lang/", "String.<init>"]);
  for (const name of ["Demo.main", "Parse::do_call", "[lost: a.b.c]", "inflate.part.0", "libc.so.6"]) {
    assert.deepEqual(splitPackage(name), ["", name]);
  }
});
