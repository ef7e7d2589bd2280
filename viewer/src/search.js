// Which functions a search finds.

/**
 * @typedef {object} Found
 * @property {Uint8Array | null} matches 1 for each function that matches, unless there is no search.
 * @property {string} problem
 * @property {boolean} [isPending]
 */

/** The most milliseconds that a regular expression gets. One can take years, and only a worker can be stopped. */
const PATIENCE = 2000;

/**
 * Plain text is looked for as it is, since names are full of `.`, `$` and `[`. Between slashes it is
 * a regular expression. Neither minds letter case. A worker runs this, so it must stand alone.
 * @type {(names: string[], search: string) => Found}
 */
export function findNames(names, search) {
  const wanted = search.trim();
  if (!wanted) return { matches: null, problem: "" };
  const source = /^\/(.+)\/$/s.exec(wanted)?.[1] ?? wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  try {
    const pattern = new RegExp(source, "i");
    return { matches: Uint8Array.from(names, (name) => Number(pattern.test(name))), problem: "" };
  } catch (error) {
    return { matches: null, problem: `Bad pattern: ${String(error).split(": ").at(-1)?.toLowerCase()}` };
  }
}

/** Searches, without letting a regular expression hold up the page. */
export class Searcher {
  /** @type {{search: string, found: Found} | undefined} */
  #last;
  #stop = () => {};

  /**
   * @param {string[]} names
   * @param {() => void} onFound Called when a search that was pending has its result.
   */
  constructor(names, onFound) {
    this.names = names;
    this.onFound = onFound;
  }

  /** @type {(search: string) => Found} */
  find = (search) => {
    if (this.#last?.search !== search) {
      this.#stop();
      const isExpression = /^\s*\/.+\/\s*$/s.test(search);
      this.#last = { search, found: isExpression ? this.#start(search) : findNames(this.names, search) };
    }
    return this.#last.found;
  };

  /**
   * @param {string} search
   * @returns {Found}
   */
  #start(search) {
    const source = `onmessage = ({ data }) => { postMessage(null); postMessage((${findNames})(...data)); };`;
    const address = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    const worker = new Worker(address);
    let timer = 0;
    this.#stop = () => {
      clearTimeout(timer);
      worker.onmessage = worker.onerror = null;
      worker.terminate();
      URL.revokeObjectURL(address);
    };
    const finish = (/** @type {Found} */ found) => {
      this.#stop();
      this.#last = { search, found };
      this.onFound();
    };
    const giveUp = () => finish({ matches: null, problem: "Bad pattern: it takes too long" });
    // Its first message says that it has begun.
    worker.onmessage = ({ data }) => (data ? finish(data) : (timer = setTimeout(giveUp, PATIENCE)));
    worker.onerror = () =>
      finish({ matches: null, problem: "Patterns need a worker, which is blocked here" });
    worker.postMessage([this.names, search]);
    return { matches: null, problem: "", isPending: true };
  }
}
