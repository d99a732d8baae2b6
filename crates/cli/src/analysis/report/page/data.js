// The run that is embedded in the page, and its texts.

/**
 * @typedef {[text: number, id: number | null]} Row
 * @typedef {[step: number, reason: number]} Standing
 * @typedef {[speaker: string, text: string]} Said
 * @typedef {{number: number, conversation: number, parts: Record<string, number>, unpruned: number, keep: number,
 *   append: Row[], reply: number | null, pruned?: number[], edits?: string[], is_summarized?: boolean}} Step
 * @typedef {{label: string, text: number, sent: number | null, kept: Standing[], left: Standing | null}} Life
 * @typedef {{label: string, diff: number | null, conversation: number | null}} Attempt
 * @typedef {{title: string, state: string, status: string, summary: string, remarks: string[], spend: string,
 *   checks: {command: string, has_passed: boolean, output: number}[], attempts: Attempt[], handoff: string,
 *   spans: [number, number][]}} Phase
 * @typedef {{title: string, items: string[]}} Block
 * @typedef {{path: string, notes: string[], added: number, removed: number, diff: number, is_check: boolean,
 *   hints: string[]}} ChangedFile
 * @typedef {{verdict: string, exit: number | null, reason: string | null, identity: string, for_a_person: Block,
 *   change_title: string, files: ChangedFile[], evidence: Block[], phases: Phase[]}} Outcome
 * @typedef {{title: string, note: string, outcome: Outcome | null, window: number, reasons: string[],
 *   conversations: {title: string}[], requests: Step[], results: Record<number, Life>}} Report
 */

/** @type {Report} */
export const run = JSON.parse(document.getElementById("data")?.textContent ?? "");
export const steps = run.requests;

/** @param {Step} step */
export const size = (step) => Object.values(step.parts).reduce((sum, part) => sum + part, 0);

/** @param {number} count */
export function short(count) {
  if (count >= 1e6) return `${Number((count / 1e6).toFixed(1))}M`;
  return count >= 1e3 ? `${Number((count / 1e3).toFixed(1))}k` : `${count}`;
}

/**
 * The place of the request before this one in the same conversation, or -1.
 * @param {number} index
 */
export function previous(index) {
  let earlier = index - 1;
  while (earlier >= 0 && steps[earlier].conversation !== steps[index].conversation) earlier -= 1;
  return earlier;
}

/**
 * The messages of a request. Each request holds only what differs from the one before.
 * @param {number} index
 */
export function rowsOf(index) {
  const parts = [];
  let missing = Number.POSITIVE_INFINITY;
  for (let at = index; at >= 0 && missing > 0; at = previous(at)) {
    const { keep, append } = steps[at];
    if (keep < missing) parts.push(append.slice(0, missing - keep));
    missing = Math.min(missing, keep);
  }
  return parts.reverse().flat();
}

const chunks = [...document.querySelectorAll("script[data-first]")].map((element) => ({
  first: Number(element.getAttribute("data-first")),
  element,
}));

/**
 * @param {Element} element
 * @returns {Promise<Said[]>}
 */
async function unpack(element) {
  const content = element.textContent ?? "";
  if (element.getAttribute("type") === "application/json") return JSON.parse(content);
  const binary = atob(content);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at += 1) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const MOST_UNPACKED = 200;
/** @type {Map<number, Promise<Said[]>>} */
const unpacked = new Map();

/** @param {number} number */
export async function textOf(number) {
  const { first, element } = chunks.findLast((chunk) => chunk.first <= number) ?? chunks[0];
  if (unpacked.size >= MOST_UNPACKED) unpacked.clear();
  const texts = unpacked.get(first) ?? unpack(element);
  unpacked.set(first, texts);
  return (await texts)[number - first];
}

/** Every text with its number, a chunk at a time, without keeping any. */
export async function* allTexts() {
  for (const { first, element } of chunks) {
    yield (await unpack(element)).map(([, text], at) => ({ number: first + at, text }));
  }
}
