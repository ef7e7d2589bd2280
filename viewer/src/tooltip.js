// The note that follows the pointer.

import { clamp } from "./canvas.js";
import { byId, make } from "./dom.js";

/** @typedef {{title: (Node | string)[], rows: (Node | string)[][]}} Note */

const POINTER_GAP = 16;

/** @type {(note: Note | null, x?: number, y?: number) => void} */
export function showNote(note, x = 0, y = 0) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !note;
  if (!note) return;
  const rows = note.rows.map((cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell))));
  tooltip.replaceChildren(make("p", {}, ...note.title), make("table", {}, ...rows));
  const { width, height } = tooltip.getBoundingClientRect();
  const fitsBelow = y + POINTER_GAP + height < innerHeight;
  const left = clamp(x + POINTER_GAP, 0, innerWidth - width - POINTER_GAP);
  tooltip.style.translate = `${Math.round(left)}px ${Math.round(fitsBelow ? y + POINTER_GAP : y - POINTER_GAP - height)}px`;
}

/** @type {(element: HTMLElement, noteAt: (event: MouseEvent) => Note | null) => void} */
export function explainOnHover(element, noteAt) {
  element.addEventListener("pointermove", (event) => showNote(noteAt(event), event.clientX, event.clientY));
  element.addEventListener("pointerleave", () => showNote(null));
}
