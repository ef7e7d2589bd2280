// Made-up samples, and the page's data for them.
// A sample is {stack: names from the root, weight}, with {thread, state, slot, slots} on a timeline,
// where it has that weight in each of its slots. The frames of one that `isInterpreted` are so. Any may have `labels`.

export const STATES = ["running", "native", "blocked", "waiting", "parked", "sleeping", "stopped"];
export const STEP = 1e9 / 64;

/** Gives whole numbers below a limit, the same ones for the same seed. */
export function seeded(seed) {
  return (limit) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor((seed / 2 ** 32) * limit);
  };
}

export const weigh = (samples) => samples.reduce((sum, { weight, slots = 1 }) => sum + weight * slots, 0);

export function pack(numbers) {
  const digits = (number) =>
    number < 34 ? [93 + number] : [62 + (number % 30), ...digits(Math.floor(number / 30))];
  return numbers.map((number) => String.fromCharCode(...digits(number))).join("");
}

const weightsOf = (weights) => ({ quantum: 1, packed: pack(weights) });

/** Each event is {name, samples}, and in a diff has `base` samples too. Pauses are in microseconds. */
export function dataOf(events, threads = [], pauses = []) {
  const stacks = events.flatMap(({ samples, base = [] }) => [...samples, ...base].map(({ stack }) => stack));
  const names = [...new Set(stacks.flat())].sort();
  const kindOf = (name) => Number(!name.includes("."));
  // Each sample has a set of its own.
  const all = events.flatMap(({ samples }) => samples);
  const sets = all.map(({ labels = {} }) => Object.entries(labels).map((label) => JSON.stringify(label)));
  const labels = [...new Set(sets.flat())].sort();
  return {
    labels: labels.map((label) => JSON.parse(label)),
    labelSets: pack(sets.flatMap((set) => [...set.map((label) => labels.indexOf(label) + 1), 0])),
    pauses: pack(pauses.flatMap(([start, length], index) => [start - (pauses[index - 1]?.[0] ?? 0), length])),
    title: "Shop",
    names,
    kindLabels: ["Java", "Native", "Interpreted"],
    kinds: pack(names.map(kindOf)),
    frames: pack(names.flatMap((name, index) => [index, kindOf(name), index, 2])),
    states: STATES,
    threads: threads.map((thread, index) => ({ id: `tid ${100 + index}`, breakdown: [], ...thread })),
    events: events.map((event) => eventOf(event, names, all)),
  };
}

function eventOf({ name, samples, base }, names, all) {
  const [tree, nodes] = [[], new Map()];
  const nodeOf = ({ stack, isInterpreted = false }) =>
    stack.reduce((caller, called) => {
      const frame = 2 * names.indexOf(called) + Number(isInterpreted);
      if (!nodes.has(`${caller} ${frame}`)) {
        tree.push(...(caller === nodes.size ? [] : [0, caller]), frame + 1);
        nodes.set(`${caller} ${frame}`, nodes.size + 1);
      }
      return nodes.get(`${caller} ${frame}`);
    }, 0);
  const sitesOf = (some) => ({
    nodes: pack(some.map(nodeOf)),
    weights: weightsOf(some.map((one) => weigh([one]))),
  });
  return {
    name,
    label: name,
    unit: "nanoseconds",
    trust: `Trust in ${name}`,
    period: STEP / 2,
    isWall: name === "wall",
    sites: sitesOf(samples),
    labels: samples.some(({ labels }) => labels) ? pack(samples.map((one) => all.indexOf(one))) : null,
    timeline: samples[0].slot === undefined ? null : timelineOf(samples),
    comparison: base ? { base: sitesOf(base), isAbsolute: false, changes: [] } : null,
    tree: pack(tree),
  };
}

function timelineOf(samples) {
  const cells = samples
    .flatMap(({ slot, slots, weight }, site) =>
      Array.from({ length: slots }, (_, index) => ({ slot: slot + index, site, weight })),
    )
    .sort((a, b) => a.slot - b.slot);
  return {
    step: STEP,
    slots: cells.at(-1).slot + 1,
    owners: pack(samples.flatMap(({ thread, state = "running" }) => [thread, STATES.indexOf(state)])),
    cells: pack(cells.flatMap(({ slot, site }, index) => [slot - (cells[index - 1]?.slot ?? 0), site])),
    weights: weightsOf(cells.map(({ weight }) => weight)),
    earlierCells: 0,
  };
}

/**
 * Lines of `count` distinct collapsed stacks. Each leaves an earlier one somewhere and adds up to
 * `growth` frames, and a few are much heavier than the rest.
 */
export function manyStacks(count, growth) {
  const random = seeded(count);
  const names = Array.from(
    { length: 20000 },
    (_, index) => `app.p${index % 40}.Type${index >> 3}.do${index}`,
  );
  const stacks = new Set(["app.Main.main"]);
  for (const earlier = [...stacks]; stacks.size < count;) {
    const callers = earlier[random(earlier.length)].split(";");
    const added = Array.from({ length: 1 + random(growth) }, () => names[random(1 + random(names.length))]);
    const stack = [...callers.slice(0, Math.max(callers.length - random(growth), 1)), ...added].join(";");
    if (stacks.size < stacks.add(stack).size) earlier.push(stack);
  }
  return [...stacks].map((stack) => `${stack} ${Math.ceil(1000 / (1 + random(1000)))}`);
}
