// Random profiles: what the page computes, against plain sums over the samples.

import assert from "node:assert/strict";
import { test } from "node:test";
import { unpack } from "../src/data.js";
import { Layout } from "../src/layout.js";
import { Pauses } from "../src/pauses.js";
import { Scene } from "../src/scene.js";
import { INITIAL } from "../src/state.js";
import { binCells } from "../src/timeline.js";
import { ROOT, relations, sumByKey } from "../src/tree.js";
import { STATES, STEP, dataOf, pack, seeded, weigh } from "./samples.js";

const THREADS = [{ name: "a" }, { name: "b" }, { name: "c" }];

/** So few names that stacks recurse and share their callers. */
const randomSamples = (random) =>
  Array.from({ length: 1 + random(40) }, () => ({
    stack: Array.from({ length: 1 + random(6) }, () => "pqrs"[random(4)]),
    weight: 1 + random(1e9),
    thread: random(3),
    state: STATES[1 + random(3)],
    isInterpreted: random(3) === 0,
    labels: { tenant: "xy"[random(2)], ...(random(2) && { span: "123"[random(3)] }) },
    slot: random(20),
    slots: 1 + random(5),
  }));

/** Runs `check` on scenes with random selections, and gives it the samples that those select. */
function forRandomScenes(check) {
  for (let seed = 1; seed <= 200; seed++) {
    const random = seeded(seed);
    const [all, base] = [randomSamples(random), seed % 2 ? undefined : randomSamples(random)];
    const some = (items) => items.filter(() => random(3) === 0);
    const [from, to] = random(3) ? [random(10), 10 + random(20)] : [0, 30];
    const time = to < 30 ? [(from * STEP) / 1e6, (to * STEP) / 1e6] : null;
    const [threads, states] = [some([0, 1, 2]), some([1, 2, 3])];
    const data = dataOf([{ name: "wall", samples: all, base }], THREADS);
    const labels = random(2) ? some([...data.labels.keys()]) : [];
    const chosen = labels.map((label) => data.labels[label]);
    const samples = all
      .filter((one) =>
        chosen.every(([key]) => chosen.some((label) => String(label) === `${key},${one.labels[key]}`)),
      )
      .filter(({ thread }) => threads.length === 0 || threads.includes(thread))
      .filter(({ state }) => states.length === 0 || states.includes(STATES.indexOf(state)))
      .map((one) => ({
        ...one,
        slot: Math.max(one.slot, from),
        slots: Math.min(one.slot + one.slots, to) - Math.max(one.slot, from),
      }))
      .filter(({ slots }) => slots > 0);
    check({
      scene: new Scene(data, { ...INITIAL, time, threads, states, labels }),
      samples,
      base: base ?? [],
      random,
    });
  }
}

function allBoxes(graph, box = graph.top) {
  return [box, ...graph.childrenOf(box).flatMap((child) => allBoxes(graph, child))];
}

/** The weight that passes through each path, when `pathOf` turns a stack into a path or nothing. */
function weightsByPath(samples, pathOf) {
  const weights = {};
  for (const sample of samples) {
    const path = pathOf(sample.stack);
    for (let length = 0; length <= path?.length; length++) {
      const key = path.slice(0, length).join("");
      weights[key] = (weights[key] ?? 0) + weigh([sample]);
    }
  }
  return weights;
}

const SHAPES = {
  "a flame graph": ["flame", false, (stack) => stack],
  "an inverse": ["inverse", false, (stack) => stack.toReversed()],
  "the callees of a focus": ["flame", true, (stack, at) => stack.slice(at + 1)],
  "the callers of a focus": ["inverse", true, (stack, at) => stack.slice(0, at).reverse()],
};

for (const [title, [view, hasFocus, cut]] of Object.entries(SHAPES)) {
  test(`every box of ${title} weighs what its stacks do`, () => {
    forRandomScenes(({ scene, samples, base }) => {
      scene.state = { ...scene.state, view, focus: hasFocus ? 0 : ROOT };
      const focus = scene.data.names[0];
      const pathOf = (stack) =>
        hasFocus && !stack.includes(focus) ? undefined : cut(stack, stack.indexOf(focus));
      const boxes = allBoxes(scene.graph);
      const shown = (side) =>
        Object.fromEntries(
          boxes.filter((box) => box[side]).map((box) => [box.path().map(scene.nameOf).join(""), box[side]]),
        );
      assert.deepEqual(shown("total"), weightsByPath(samples, pathOf));
      assert.deepEqual(shown("base"), weightsByPath(base, pathOf));
    });
  });
}

test("a box knows how much of it ran as each kind", () => {
  forRandomScenes(({ scene, samples, base }) => {
    const interpreted = [...samples, ...base].filter(({ isInterpreted }) => isInterpreted);
    for (const [view, , pathOf] of Object.values(SHAPES).slice(0, 2)) {
      scene.state = { ...scene.state, view };
      const expected = weightsByPath(interpreted, pathOf);
      for (const box of allBoxes(scene.graph).slice(1)) {
        const [weight, whole] = [expected[box.path().map(scene.nameOf).join("")] ?? 0, box.total + box.base];
        assert.equal(box.kindWeights?.[2] ?? (box.kind === 2 ? whole : 0), weight);
        assert.equal(box.mainKind(), 2 * weight > whole ? 2 : 1);
      }
    }
  });
});

test("self is what a box's callees leave", () => {
  forRandomScenes(({ scene: { graph } }) => {
    for (const box of allBoxes(graph)) {
      assert.equal(
        box.own,
        graph.childrenOf(box).reduce((rest, child) => rest - child.total, box.total),
      );
    }
  });
});

test("methods, callers, callees and matches count a stack once, however it recurses", () => {
  forRandomScenes(({ scene, samples }) => {
    const { tree, load, data } = scene;
    const holding = (text) => weigh(samples.filter(({ stack }) => stack.join("").includes(text)));
    const sums = (relation) => sumByKey(tree, load, data.names.length, relations(tree, 0)[relation]);
    const [method] = data.names;
    assert.deepEqual([...sums("all").total], data.names.map(holding));
    assert.deepEqual(
      [...sums("all").own],
      data.names.map((name) => weigh(samples.filter(({ stack }) => stack.at(-1) === name))),
    );
    assert.deepEqual(
      [...sums("callers").total],
      data.names.map((name) => holding(name + method)),
    );
    assert.deepEqual(
      [...sums("callees").total],
      data.names.map((name) => holding(method + name)),
    );
    scene.state = { ...scene.state, search: "/p|R/" };
    const matched = scene.matchedNodes.reduce((sum, node) => sum + load.total[node], 0);
    assert.equal(matched, weigh(samples.filter(({ stack }) => /p|r/.test(stack.join("")))));
  });
});

test("bins hold the weight of their slots", () => {
  forRandomScenes(({ scene: { profile, selection }, samples, random }) => {
    const [span, size] = [selection.span ?? [0, profile.timeline.slots], 1 + random(7)];
    const bins = binCells(profile.timeline, { ...selection, span }, { size, layers: 1, layerOf: () => 0 });
    const expected = bins.map(() => 0);
    for (const { slot, slots, weight } of samples) {
      for (let at = slot; at < slot + slots; at++) expected[Math.floor((at - span[0]) / size)] += weight;
    }
    assert.deepEqual(bins, expected);
  });
});

test("weight from before the recording counts for its thread and in no selection of time", () => {
  const samples = [5, 7].map((weight) => ({ stack: ["p"], weight, thread: 0, slot: 0, slots: 1 }));
  const data = dataOf([{ name: "lock", samples }], THREADS);
  data.events[0].timeline.earlierCells = 1;
  const getTotal = (state) => new Scene(data, { ...INITIAL, ...state }).total;
  assert.equal(getTotal({ threads: [0] }), 12);
  assert.equal(getTotal({ time: [0, STEP / 1e6] }), 7);
});

test("boxes lie beneath their parents, in proportion, and do not overlap", () => {
  forRandomScenes(({ scene: { graph, sizeOf }, random }) => {
    const boxes = allBoxes(graph);
    const zoomed = boxes[random(boxes.length)];
    const layout = new Layout(graph, zoomed, 60, sizeOf);
    for (let depth = zoomed.depth + 1; layout.row(depth).length > 0; depth++) {
      let edge = 0;
      for (const { box, left, width } of layout.row(depth)) {
        assert.ok(left > edge - 1e-6);
        edge = left + width;

        const parent = layout.row(depth - 1).find((place) => place.box === box.parent);
        assert.ok(left >= parent.left && edge < parent.left + parent.width + 1e-6);
        assert.ok(Math.abs(width - (60 * sizeOf(box)) / sizeOf(zoomed)) < 1e-6);
      }
    }
  });
});

test("numbers of any size unpack", () => {
  const random = seeded(1);
  const numbers = Array.from({ length: 2000 }, () => random(2 ** random(54)));
  assert.deepEqual([...unpack(pack(numbers))], numbers);
});

test("a chosen label has the weight of the samples that it selects", () => {
  forRandomScenes(({ scene, samples }) => {
    for (const label of scene.state.labels) {
      const [key, value] = scene.data.labels[label];
      const expected = weigh(samples.filter(({ labels }) => labels[key] === value));
      assert.equal(scene.sumByLabel(key).get(label) ?? 0, expected);
    }
  });
});

test("paused time counts once, however pauses overlap and are cut", () => {
  const random = seeded(3);
  for (let round = 0; round < 300; round++) {
    const all = Array.from({ length: random(8) }, () => [random(100), 1 + random(20)]).sort(
      (a, b) => a[0] - b[0],
    );
    const [from, length] = [random(100), 1 + random(50)];
    const moments = Array.from({ length }, (_, index) => from + index);
    const paused = moments.filter((time) =>
      all.some(([start, span]) => start <= time && time < start + span),
    );
    const { time } = new Pauses(dataOf([], [], all).pauses).within(1000 * from, 1000 * (from + length));
    assert.equal(time, 1000 * paused.length);
  }
});
