// Keeps results until their inputs change.

/**
 * Makes a function that gives its last result again while `inputs` are the same.
 * @template T
 * @returns {(inputs: unknown[], compute: () => T) => T}
 */
export function remembering() {
  /** @type {{inputs: unknown[], result: T} | undefined} */
  let last;
  return (inputs, compute) => {
    if (!last?.inputs.every((input, index) => input === inputs[index])) last = { inputs, result: compute() };
    return last.result;
  };
}
