// Finds a text in the messages, the results and the diffs, and leads to each match.
import { diffs } from "./change.js";
import { allTexts, run, steps } from "./data.js";
import { add, addLink, byId, unfold } from "./elements.js";

const MOST_HITS = 200;

/** @param {string} query */
const patternOf = (query) => new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");

/** For each text, the places of the first and the last request that hold it. */
function requestsByText() {
  /** @type {Map<number, [number, number]>} */
  const ranges = new Map();
  /** @param {number} text @param {number} at */
  const note = (text, at) => {
    const [first, last] = ranges.get(text) ?? [at, at];
    ranges.set(text, [Math.min(first, at), Math.max(last, at)]);
  };
  const threads = run.conversations.map(() => ({ texts: /** @type {number[]} */ ([]), last: 0 }));
  steps.forEach(({ conversation, keep, append }, at) => {
    const thread = threads[conversation];
    for (const text of thread.texts.splice(keep)) note(text, thread.last);
    for (const [text] of append) {
      thread.texts.push(text);
      note(text, at);
    }
    thread.last = at;
  });
  for (const { texts, last } of threads) for (const text of texts) note(text, last);
  return ranges;
}

/**
 * For each text, the part of the address that shows it, and what to call it.
 * @param {Map<number, [number, number]>} ranges
 */
function placesByText(ranges) {
  /** @type {Map<number, [Record<string, string | number>, string]>} */
  const places = new Map();
  steps.forEach(({ number, reply }) => {
    if (reply !== null) places.set(reply, [{ request: number, result: "" }, `the reply to request ${number}`]);
  });
  for (const [text, [first]] of ranges) {
    if (!places.has(text)) places.set(text, [{ request: steps[first].number, result: "" }, "a message"]);
  }
  for (const [id, { text }] of Object.entries(run.results).reverse()) places.set(text, [{ result: `r${id}` }, `r${id}`]);
  for (const { text, name } of diffs.toReversed()) places.set(text, [{ result: "" }, name]);
  return places;
}

/** @param {[number, number] | undefined} range */
function rangeInWords(range) {
  if (!range) return "";
  const [first, last] = range.map((at) => steps[at].number);
  return first === last ? `, in request ${first}` : `, in requests ${first} to ${last}`;
}

/** @param {string} query */
export async function search(query) {
  byId("hits").replaceChildren();
  if (!query) return;
  const status = add(byId("hits"), "p", {}, "Searching…");
  const list = add(byId("hits"), "ul");
  const ranges = requestsByText();
  const places = placesByText(ranges);
  const pattern = patternOf(query);
  let found = 0;
  for await (const texts of allTexts()) {
    if (!list.isConnected) return;
    for (const { number, text } of texts) {
      const at = text.search(pattern);
      const shownAt = places.get(number);
      if (at < 0 || !shownAt) continue;
      found += 1;
      if (found > MOST_HITS) continue;
      const item = add(list, "li");
      addLink(item, { ...shownAt[0], text: number }, shownAt[1]).addEventListener("click", () => {
        // The address may be that of this hit already, and then nothing else would lead there again.
        setTimeout(() => land(number, query));
      });
      item.append(`${rangeInWords(ranges.get(number))}: `);
      add(item, "code", {}, text.slice(Math.max(at - 40, 0), at + query.length + 60));
    }
  }
  const shown = found > MOST_HITS ? ` The first ${MOST_HITS} are listed.` : "";
  status.textContent = `Found in ${found} ${found === 1 ? "text" : "texts"}.${shown}`;
}

/**
 * Opens a text that is on the page, marks its first match, and scrolls there.
 * @param {number} text
 * @param {string} query
 */
export async function land(text, query) {
  const fold = diffs.find((diff) => diff.text === text)?.fold ?? document.querySelector(`[data-text="${text}"]`);
  const holder = document.querySelector("dialog[open]") ?? fold;
  if (!holder) return;
  await unfold(holder);
  for (const old of document.querySelectorAll("mark")) old.replaceWith(...old.childNodes);
  const body = holder.querySelector("pre") ?? holder;
  body.normalize();
  const pattern = patternOf(query);
  const nodes = document.createTreeWalker(body, NodeFilter.SHOW_TEXT);
  while (nodes.nextNode()) {
    const match = pattern.exec(nodes.currentNode.textContent ?? "");
    if (!match) continue;
    const [range, mark] = [new Range(), document.createElement("mark")];
    range.setStart(nodes.currentNode, match.index);
    range.setEnd(nodes.currentNode, match.index + match[0].length);
    range.surroundContents(mark);
    return mark.scrollIntoView({ block: "center" });
  }
  holder.scrollIntoView();
}
