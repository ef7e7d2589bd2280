// Finding and making elements. Text is only ever set as text.

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (found instanceof (type ?? HTMLElement)) return /** @type {T} */ (found);
  throw new Error(`the page lacks #${id}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], "style">> & {style?: string}} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @type {(colour: string) => HTMLElement} */
export const swatch = (colour) => make("i", { className: "swatch", style: `background:${colour}` });

/**
 * Replaces the children of `parent`. If one had the keyboard's focus, the one in its place gets it.
 * @type {(parent: HTMLElement, children: HTMLElement[]) => void}
 */
export function refill(parent, children) {
  const focused = [...parent.children].findIndex((child) => child.contains(document.activeElement));
  parent.replaceChildren(...children);
  (children[focused]?.querySelector("button") ?? children[focused])?.focus();
}

/** @type {(isPressed: boolean, onclick: () => void, ...label: (Node | string)[]) => HTMLElement} */
export const toggle = (isPressed, onclick, ...label) =>
  make("button", { ariaPressed: String(isPressed), onclick }, ...label);
