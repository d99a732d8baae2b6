// Makes elements and links. Texts are only ever set as text.
import { run, steps } from "./data.js";

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {Element} parent
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
export function add(parent, tag, attributes = {}, text = "") {
  const child = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, `${value}`);
  child.textContent = text;
  return parent.appendChild(child);
}

/** @type {string | null} */
let unsaved = null;
let saving = 0;

/** What the address says is shown: `request`, `result`, `find`, and the number of the `text` to land in. */
export const place = () => new URLSearchParams((unsaved ?? location.hash).slice(1));

/**
 * Changes the address, and leaves no trail for Back to go through. Browsers refuse changes that come as fast as a held
 * key repeats, so the address bar follows once they pause.
 * @param {Record<string, string | number>} changes
 */
export function replacePlace(changes) {
  unsaved = address(changes);
  clearTimeout(saving);
  saving = setTimeout(savePlace, 150);
}

export function savePlace() {
  if (unsaved !== null) history.replaceState(history.state, "", unsaved);
  unsaved = null;
}

export function forgetUnsavedPlace() {
  unsaved = null;
}

/**
 * The address with some of its parts changed. An empty value removes one.
 * @param {Record<string, string | number>} changes
 */
export function address(changes) {
  const parts = place();
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") parts.delete(name);
    else parts.set(name, `${value}`);
  }
  return `#${parts}`;
}

/**
 * A link that changes some parts of the address, and keeps the others as they are when it is followed.
 * @param {Element} parent
 * @param {Record<string, string | number>} changes
 * @param {string} text
 */
export function addLink(parent, changes, text) {
  const link = add(parent, "a", { href: address(changes) }, text);
  link.addEventListener("click", () => {
    savePlace();
    link.setAttribute("href", address(changes));
  });
  return link;
}

/**
 * @param {Element} parent
 * @param {number} index
 */
export function linkRequest(parent, index, text = `request ${steps[index].number}`) {
  const link = addLink(parent, { request: steps[index].number, result: "", text: "" }, text);
  link.addEventListener("click", () => setTimeout(() => byId("context").scrollIntoView()));
}

/**
 * @param {Element} parent
 * @param {number} id
 */
export function linkResult(parent, id, text = `r${id}`) {
  addLink(parent, { result: `r${id}`, text: "" }, text);
}

/**
 * Adds a text in which ids are links. In a tool's output, `r1` may be any name, so there only Coppice's own marks
 * count: tombstones, cut marks and pointers, each a line in brackets.
 * @param {Element} parent
 * @param {string} text
 * @param {boolean} isOutput
 */
export function addLinked(parent, text, isOutput) {
  let done = 0;
  for (const { 0: name, 1: id, index } of text.matchAll(/\br(\d+)\b/g)) {
    const isMark = () => text[text.lastIndexOf("\n", index) + 1] === "[";
    if (!run.results[Number(id)] || (isOutput && !isMark())) continue;
    parent.append(text.slice(done, index));
    linkResult(parent, Number(id));
    done = index + name.length;
  }
  parent.append(text.slice(done));
}

/** @type {WeakMap<Element, () => unknown>} */
const fills = new WeakMap();

/**
 * Runs `fill` when a folded element is first opened, since most never are.
 * @param {Element} details
 * @param {() => unknown} fill
 */
export function whenOpened(details, fill) {
  /** @type {Promise<unknown> | undefined} */
  let filled;
  const fillOnce = () => {
    filled ??= Promise.resolve(fill());
    return filled;
  };
  fills.set(details, fillOnce);
  if (details.hasAttribute("open")) fillOnce();
  else details.addEventListener("toggle", fillOnce, { once: true });
}

/**
 * Opens a folded element and those around it, and waits until it is filled.
 * @param {Element} details
 */
export async function unfold(details) {
  for (let fold = details.closest("details"); fold; fold = fold.parentElement?.closest("details") ?? null) {
    fold.open = true;
  }
  await fills.get(details)?.();
}
