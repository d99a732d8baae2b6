// How the run ended, and what each phase did.
import { addDiff, addWithPaths, drawChange } from "./change.js";
import { steps } from "./data.js";
import { add, addLinked, byId, linkRequest, linkResult } from "./elements.js";

/** @type {Record<string, string>} */
const TONES = { done: "good", unfinished: "bad" };
/** @type {Map<number | null, number>} */
const firstRequests = new Map([...steps.entries()].reverse().map(([at, step]) => [step.conversation, at]));

/** @param {import("./data.js").Outcome} outcome */
export function drawOutcome({ verdict, exit, reason, identity, for_a_person, change_title, files, evidence, phases }) {
  const tone = for_a_person.items.length ? "warn" : "good";
  add(byId("verdict"), "b", { class: exit === 0 ? tone : exit ? "bad" : "" }, verdict);
  if (exit) add(byId("verdict"), "span", { class: "faint" }, ` (exit code ${exit})`);
  if (exit && reason) add(byId("verdict"), "p", { class: "prose" }, reason);
  byId("identity").textContent = identity;
  drawChange(change_title, files);
  drawBlock(byId("attention"), for_a_person);
  for (const block of evidence) drawBlock(byId("evidence"), block);
  if (phases.length) add(byId("phases"), "h2", {}, "Phases");
  for (const phase of phases) drawPhase(phase, phase.state === "unfinished" || phases.length === 1);
  drawSchedule(phases.filter((phase) => phase.spans.length));
}

/**
 * @param {Element} parent
 * @param {import("./data.js").Block} block
 */
function drawBlock(parent, { title, items }) {
  if (!items.length) return;
  add(parent, "h2", {}, title);
  const list = add(parent, "ul");
  for (const item of items) addWithPaths(add(list, "li", { class: "prose" }), item);
}

/**
 * @param {import("./data.js").Phase} phase
 * @param {boolean} isOpen
 */
function drawPhase(phase, isOpen) {
  const details = add(byId("phases"), "details", { class: "phase", ...(isOpen && { open: "" }) });
  const line = add(details, "summary");
  add(line, "b", {}, phase.title);
  add(line, "span", { class: TONES[phase.state] ?? "faint" }, phase.status);
  if (!phase.attempts.length) return;
  add(line, "span", { class: "faint" }, phase.spend);
  drawWork(add(details, "div"), phase);
}

/**
 * @param {Element} body
 * @param {import("./data.js").Phase} phase
 */
function drawWork(body, phase) {
  addLinked(add(body, "p", { class: "prose" }), phase.summary, false);
  const facts = add(body, "ul");
  for (const { command, has_passed, output } of phase.checks) {
    const item = add(facts, "li");
    add(item, "span", { class: has_passed ? "good" : "bad" }, has_passed ? "Check passed: " : "Check failed: ");
    linkResult(item, output, command);
  }
  for (const remark of phase.remarks) add(facts, "li", {}, remark);
  for (const { label, diff, conversation } of phase.attempts) {
    const first = firstRequests.get(conversation);
    if (first !== undefined) linkRequest(add(facts, "li"), first, `Go to the first request of “${label}”`);
    if (diff === null) continue;
    const fold = add(body, "details");
    add(fold, "summary", {}, `What “${label}” changed`);
    addDiff(fold, diff, `the changes of “${label}”`);
  }
  if (phase.handoff) {
    add(body, "h4", {}, "Handoff");
    addLinked(add(body, "pre", { class: "handoff" }), phase.handoff, false);
  }
}

/**
 * A bar for each phase, if any ran side by side.
 * @param {import("./data.js").Phase[]} phases
 */
function drawSchedule(phases) {
  const spans = phases.flatMap((phase) => phase.spans).sort((a, b) => a[0] - b[0]);
  if (!spans.some(([start], at) => at > 0 && start < spans[at - 1][1])) return;
  const begin = spans[0][0];
  const length = spans.reduce((latest, [, end]) => Math.max(latest, end), 0) - begin;
  add(byId("schedule"), "h2", {}, `Timeline, ${duration(length)} in all`);
  for (const phase of phases) {
    const lane = add(byId("schedule"), "div", { class: "lane" });
    add(lane, "span", {}, phase.title);
    const track = add(lane, "div", { class: TONES[phase.state] ?? "faint" });
    for (const [start, end] of phase.spans) {
      const style = `left: ${(100 * (start - begin)) / length}%; width: ${(100 * (end - start)) / length}%`;
      add(track, "i", { style, title: duration(end - start) });
    }
  }
}

/** @param {number} milliseconds */
function duration(milliseconds) {
  return milliseconds < 120e3 ? `${(milliseconds / 1e3).toFixed(1)} s` : `${Math.round(milliseconds / 60e3)} min`;
}
