// One request as the model saw it, and one result's life.
import { previous, rowsOf, run, short, size, steps, textOf } from "./data.js";
import { add, addLinked, byId, linkRequest, linkResult, whenOpened } from "./elements.js";

const IDS_AT_FIRST = 6;

/**
 * The rows on the page, by key. They are used again, so that they keep the keyboard.
 * @type {Map<string, Element>}
 */
let drawn = new Map();
let wanted = -1;

/** @param {number} index */
export async function drawRequest(index) {
  wanted = index;
  const step = steps[index];
  const rows = rowsOf(index);
  const before = new Set(previous(index) < 0 ? [] : rowsOf(previous(index)).map(String));
  if (step.reply !== null) rows.push([step.reply, null]);
  const texts = await Promise.all(rows.map(([text]) => textOf(text)));
  if (wanted !== index) return;

  // A result stays open when it turns into its tombstone.
  const open = new Set([...drawn.values()].filter((row) => row.hasAttribute("open")).map(subjectOf));
  const next = new Map();
  rows.forEach(([text, id], at) => {
    let key = `${text},${id}`;
    while (next.has(key)) key += "+";
    const subject = id === null ? key : `r${id}`;
    const row = drawn.get(key) ?? makeRow(texts[at], id, subject, open.has(subject));
    const isReply = step.reply !== null && at === rows.length - 1;
    row.classList.toggle("new", isReply || !before.has(`${rows[at]}`));
    row.classList.toggle("reply", isReply);
    row.setAttribute("data-text", `${text}`);
    describe(row, id, index);
    next.set(key, row);
  });
  replaceRows(next);
  drawHeading(step);
  drawNews(index, before, rows);
}

/**
 * Says how the request differs from the one before, and brings the first difference into view.
 * @param {number} index
 * @param {Set<string>} before
 * @param {import("./data.js").Row[]} rows
 */
function drawNews(index, before, rows) {
  const list = byId("messages");
  const now = new Set(rows.map(String));
  const gone = [...before].filter((row) => !now.has(row)).length;
  const added = list.querySelectorAll(".new:not(.reply)").length;
  const earlier = steps[previous(index)];
  byId("news").textContent = earlier
    ? `Since request ${earlier.number}: ${added} new, ${gone} removed or replaced.`
    : "It is the first of its conversation.";
  const first = list.querySelector(".new");
  list.scrollTop = first instanceof HTMLElement ? first.offsetTop - 60 : 0;
}

/** @param {Element} row */
const subjectOf = (row) => row.getAttribute("data-subject");

/** @param {Map<string, Element>} next */
function replaceRows(next) {
  for (const [key, row] of drawn) if (!next.has(key)) row.remove();
  const list = byId("messages");
  [...next.values()].forEach((row, at) => {
    if (list.children[at] !== row) list.insertBefore(row, list.children[at] ?? null);
  });
  drawn = next;
}

/**
 * @param {import("./data.js").Said} said
 * @param {number | null} id
 * @param {string} subject
 * @param {boolean} isOpen
 */
function makeRow([speaker, text], id, subject, isOpen) {
  const row = document.createElement("details");
  row.className = "row";
  row.open = isOpen;
  row.setAttribute("data-subject", subject);
  const line = add(row, "summary");
  const role = add(line, "span", { class: "role" }, id === null ? speaker : "");
  if (id !== null) linkResult(role, id);
  add(line, "span", { class: "gist" }, text.slice(0, 200));
  add(line, "span", { class: "why" });
  whenOpened(row, () => addLinked(add(row, "pre"), text, id !== null));
  return row;
}

/**
 * Says why a row is as it is in this request.
 * @param {Element} row
 * @param {number | null} id
 * @param {number} index
 */
function describe(row, id, index) {
  const life = id === null ? undefined : run.results[id];
  const left = life?.left && life.left[0] <= index ? life.left : null;
  const kept = life?.kept.findLast(([from]) => from <= index);
  const notes = [];
  if (row.classList.contains("reply")) notes.push("the model's reply");
  else if (row.classList.contains("new")) notes.push("new");
  if (left) notes.push(`left at request ${steps[left[0]].number}, ${run.reasons[left[1]]}`);
  else if (kept) notes.push(`kept: ${run.reasons[kept[1]]}`);
  row.classList.toggle("gone", left !== null);
  row.getElementsByClassName("why")[0].textContent = notes.join("; ");
}

/** @param {import("./data.js").Step} step */
function drawHeading(step) {
  const { title } = run.conversations[step.conversation];
  const sizes = `about ${short(size(step))} tokens, ${short(step.unpruned)} without pruning`;
  byId("heading").textContent = `Request ${step.number}${title && `, in “${title}”`}: ${sizes}`;
  const edits = byId("edits");
  edits.textContent = step.pruned || step.edits ? "Before it:" : "Nothing was pruned or summarized just before it.";
  if (step.pruned) drawPruned(add(edits, "span"), step.pruned, IDS_AT_FIRST);
  if (step.edits) edits.append(`${step.pruned ? ";" : ""} ${step.edits.join("; ")}`);
}

/**
 * @param {Element} parent
 * @param {number[]} ids
 * @param {number} most
 */
function drawPruned(parent, ids, most) {
  parent.textContent = " pruned";
  for (const id of ids.slice(0, most)) {
    parent.append(" ");
    linkResult(parent, id);
  }
  if (ids.length <= most) return;
  parent.append(" ");
  add(parent, "button", {}, `and ${ids.length - most} more`).addEventListener("click", () => {
    drawPruned(parent, ids, ids.length);
    parent.getElementsByTagName("a")[most].focus();
  });
}

/**
 * Shows what a result held, and when and why it left the context.
 * @param {number} id
 */
export async function drawResult(id) {
  const { label, text, sent, kept, left } = run.results[id];
  const [, held] = await textOf(text);
  const [, given] = sent === null ? ["", ""] : await textOf(sent);
  const body = byId("life");
  body.replaceChildren();
  add(body, "h3", {}, `r${id}: ${label}`);
  const story = add(body, "p");
  if (kept.length) {
    story.append("The model first saw it in ");
    linkRequest(story, kept[0][0]);
    story.append(". ");
  }
  if (left) {
    story.append("It left the context at ");
    linkRequest(story, left[0]);
    story.append(` (${run.reasons[left[1]]}).`);
  } else if (kept.length) {
    story.append("It stayed to the end of its conversation.");
  }
  if (sent === null) story.append("The model was never shown this.");
  const parts = sent === null || given.includes(held) ? [{ isCut: false, text: held }] : partsOf(held, given);
  if (parts.some((part) => part.isCut)) story.append(" The marked lines were cut, in whole or in part, before it was sent.");
  const output = add(body, "pre");
  for (const part of parts) addLinked(add(output, "span", part.isCut ? { class: "cut" } : {}), part.text, true);
}

/**
 * Splits a whole text into stretches of lines that the model was given, and of lines that it was not. A cut text keeps
 * its lines in order, and puts marks of its own between them.
 * @param {string} whole
 * @param {string} given
 */
function partsOf(whole, given) {
  const known = new Set(whole.split("\n"));
  const kept = given.split("\n").filter((line) => known.has(line) && line.trim());
  /** @type {{isCut: boolean, text: string}[]} */
  const parts = [];
  let next = 0;
  for (const line of whole.split(/^/m)) {
    const last = parts.at(-1);
    const isGiven = line.replace(/\n$/, "") === kept[next];
    const isCut = line.trim() ? !isGiven : (last?.isCut ?? false);
    if (isGiven) next += 1;
    if (last?.isCut === isCut) last.text += line;
    else parts.push({ isCut, text: line });
  }
  return parts;
}
