// The run's net change: a list of its files, each of which opens to its diff.
import { textOf } from "./data.js";
import { add, byId, unfold, whenOpened } from "./elements.js";

/** So many of the files that need a look are open from the start. */
const OPEN_AT_FIRST = 5;

/**
 * Each fold that holds a diff, with the number of its text and what to call it.
 * @type {{text: number, name: string, fold: Element}[]}
 */
export const diffs = [];
/** @type {Map<string, Element>} */
const foldsByPath = new Map();

/**
 * @param {string} title
 * @param {import("./data.js").ChangedFile[]} files
 */
export function drawChange(title, files) {
  if (!files.length) return;
  const section = byId("change");
  add(section, "h2", {}, title);
  files.forEach((file, at) => {
    const isOpen = (file.is_check || file.hints.length > 0) && at < OPEN_AT_FIRST;
    const fold = add(section, "details", { class: "file", ...(isOpen && { open: "" }) });
    const line = add(fold, "summary");
    add(line, "code", {}, file.path);
    if (file.added) add(line, "span", { class: "good" }, `+${file.added}`);
    if (file.removed) add(line, "span", { class: "bad" }, `−${file.removed}`);
    if (file.is_check) add(line, "span", { class: "warn" }, "a changed test or check");
    if (file.hints.length) add(line, "span", { class: "warn" }, `${file.hints.length} to look at`);
    add(line, "span", { class: "faint" }, file.notes.join(", "));
    const hints = add(fold, "ul", { class: "warn" });
    for (const hint of file.hints) add(hints, "li", {}, hint);
    foldsByPath.set(file.path, fold);
    addDiff(fold, file.diff, `the diff of ${file.path}`);
  });
}

/**
 * @param {Element} fold
 * @param {number} text
 * @param {string} name
 */
export function addDiff(fold, text, name) {
  diffs.push({ text, name, fold });
  whenOpened(fold, async () => {
    const [, lines] = await textOf(text);
    const diff = add(fold, "pre", { class: "diff" });
    for (const line of lines.split(/^/m)) add(diff, "span", { class: toneOf(line) }, line);
  });
}

/** @param {string} line */
function toneOf(line) {
  if (/^(\+\+\+ b\/|--- a\/|@@)/.test(line)) return "faint";
  return { "+": "good", "-": "bad" }[line[0]] ?? "";
}

/**
 * Adds a text in which the path of each changed file leads to its diff.
 * @param {Element} parent
 * @param {string} text
 */
export function addWithPaths(parent, text) {
  for (const piece of text.split(/(, |:\s?|\n)/)) {
    const fold = foldsByPath.get(piece);
    if (!fold) {
      parent.append(piece);
      continue;
    }
    add(parent, "button", { class: "path" }, piece).addEventListener("click", async () => {
      await unfold(fold);
      fold.scrollIntoView();
    });
  }
}
