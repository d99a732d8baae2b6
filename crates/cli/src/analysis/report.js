// @ts-check
/**
 * @typedef {{number: number, opens: string | null, parts: Record<string, number>, unpruned: number, keep: number,
 *   append: number[], kept: [number, number][], pruned: [number, string][], edits: string[],
 *   is_summarized: boolean}} Step
 * @typedef {{title: string, note: string, window: number, messages: [string, string][], reasons: string[],
 *   requests: Step[]}} Timeline
 */

/** @type {[string, string, string][]} */
const KINDS = [
  ["instructions", "instructions and tools", "#8d96a0"],
  ["user", "user", "#cc79a7"],
  ["summaries", "summaries", "#d55e00"],
  ["assistant", "assistant", "#e6b422"],
  ["calls", "calls", "#56b4e9"],
  ["tombstones", "tombstones", "#5b5fc7"],
  ["results", "results", "#2f9e77"],
];
const [LEFT, RIGHT, TOP, BOTTOM] = [52, 1045, 26, 262];

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {Timeline} */
const run = JSON.parse(byId("data").textContent ?? "");
const steps = run.requests;
const slider = /** @type {HTMLInputElement} */ (byId("choice"));

/** @param {number} count */
function short(count) {
  if (count >= 1e6) return `${(count / 1e6).toFixed(1)}M`;
  return count >= 1e3 ? `${Number((count / 1e3).toFixed(1))}k` : `${count}`;
}

/** @param {Step} step */
const size = (step) => Object.values(step.parts).reduce((sum, part) => sum + part, 0);
const peak = steps.reduce((most, step) => Math.max(most, step.unpruned), 1) * 1.05;
/** @param {number} index */
const x = (index) => LEFT + ((RIGHT - LEFT) * index) / Math.max(steps.length, 1);
/** @param {number} tokens */
const y = (tokens) => BOTTOM - ((BOTTOM - TOP) * tokens) / peak;

/**
 * @param {Element} parent
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function add(parent, tag, attributes, text = "") {
  const child = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, `${value}`);
  child.textContent = text;
  return parent.appendChild(child);
}

/** @param {number[]} heights */
const stairs = (heights) => heights.flatMap((height, at) => [`${x(at)},${y(height)}`, `${x(at + 1)},${y(height)}`]);

/** @param {Element} chart */
function drawAreas(chart) {
  const magnitude = 10 ** Math.floor(Math.log10(peak / 2));
  const tick = magnitude * (peak / magnitude > 12 ? 5 : peak / magnitude > 6 ? 2 : 1);
  for (let tokens = 0; tokens <= peak; tokens += tick) {
    add(chart, "line", { x1: LEFT, x2: RIGHT, y1: y(tokens), y2: y(tokens), stroke: "var(--rule)" });
    add(chart, "text", { x: LEFT - 6, y: y(tokens) + 4, "text-anchor": "end" }, short(tokens));
  }
  let floor = steps.map(() => 0);
  for (const [kind, , fill] of KINDS) {
    const ceiling = steps.map((step, at) => floor[at] + step.parts[kind]);
    add(chart, "polygon", { points: [...stairs(ceiling), ...stairs(floor).reverse()].join(" "), fill });
    floor = ceiling;
  }
  const points = stairs(steps.map((step) => step.unpruned)).join(" ");
  add(chart, "polyline", { points, fill: "none", stroke: "var(--ink)", "stroke-dasharray": "4 3" });
  if (run.window < peak) {
    add(chart, "line", { x1: LEFT, x2: RIGHT, y1: y(run.window), y2: y(run.window), stroke: "var(--accent)" });
    add(chart, "text", { x: RIGHT, y: y(run.window) + 14, "text-anchor": "end" }, `window: ${short(run.window)}`);
  }
}

/** @param {Element} chart */
function drawMarks(chart) {
  steps.forEach((step, at) => {
    const middle = { x: x(at + 0.5), "text-anchor": "middle" };
    if (step.opens) {
      const next = steps.findIndex((later, index) => index > at && later.opens);
      const room = Math.floor((x(next < 0 ? steps.length : next) - x(at) - 8) / 6.5);
      add(chart, "line", { x1: x(at), x2: x(at), y1: 6, y2: BOTTOM, stroke: "var(--faint)" });
      const label = step.opens.length > room ? `${step.opens.slice(0, Math.max(room - 1, 0))}…` : step.opens;
      if (room > 2) add(chart, "text", { x: x(at) + 4, y: 16 }, label);
    }
    if (step.edits.length) {
      add(chart, "text", { ...middle, y: BOTTOM + 13, style: "fill: var(--accent)" }, step.is_summarized ? "◆" : "▲");
    }
    if (at % Math.ceil(steps.length / 14) === 0) add(chart, "text", { ...middle, y: BOTTOM + 30 }, `${step.number}`);
  });
}

/**
 * @param {number} index
 * @param {Element} cursor
 */
function choose(index, cursor) {
  const step = steps[index];
  if (!step) return;
  slider.value = `${index}`;
  cursor.setAttribute("x", `${x(index)}`);
  /** @type {number[]} */
  const shown = [];
  /** @type {Map<number, string>} */
  const why = new Map();
  for (const earlier of steps.slice(0, index + 1)) {
    shown.length = earlier.keep;
    for (const number of earlier.append) shown.push(number);
    for (const [id, rule] of earlier.pruned) why.set(id, `pruned at request ${earlier.number}: ${rule}`);
  }
  for (const [id, reason] of step.kept) why.set(id, `kept: ${run.reasons[reason]}`);
  byId("heading").textContent = `Request ${step.number}: ${short(size(step))} tokens, ${short(step.unpruned)} unpruned`;
  byId("edits").textContent = step.edits.length ? `Before it: ${step.edits.join("; ")}.` : "Nothing was edited before it.";
  byId("messages").replaceChildren();
  for (const [role, text] of shown.map((number) => run.messages[number])) {
    const opening = role === "result" ? /^\[(pruned )?r(\d+)/.exec(text) : null;
    const row = add(byId("messages"), "details", { class: opening?.[1] ? "gone" : "" });
    const line = add(row, "summary", {});
    add(line, "span", { class: "role" }, role);
    add(line, "span", { class: "gist" }, text.slice(0, 200));
    add(line, "span", { class: "why" }, why.get(Number(opening?.[2])) ?? "");
    add(row, "pre", {}, text);
  }
}

document.title = `${run.title}: Coppice report`;
byId("title").textContent = run.title;
byId("note").textContent = `${run.note} Choose a request to see what the model saw.`;
const keys = [
  ...KINDS.map(([, name, colour]) => ["■", name, colour]),
  ["┄", "unpruned", "var(--ink)"],
  ["▲", "pruned", "var(--accent)"],
  ["◆", "summarized", "var(--accent)"],
];
for (const [mark, name, colour] of keys) {
  const key = add(byId("legend"), "span", {});
  add(key, "i", { style: `color: ${colour}` }, mark);
  key.append(name);
}
const chart = byId("chart");
drawAreas(chart);
drawMarks(chart);
const width = Math.max(x(1) - x(0), 2);
const cursor = add(chart, "rect", { y: TOP, width, height: BOTTOM - TOP, fill: "var(--ink)", opacity: 0.22 });
slider.max = `${steps.length - 1}`;
slider.addEventListener("input", () => choose(Number(slider.value), cursor));
chart.addEventListener("click", (click) => {
  const box = chart.getBoundingClientRect();
  choose(Math.floor((((click.clientX - box.left) * 1060) / box.width - LEFT) / (x(1) - x(0))), cursor);
});
const firstEdited = steps.findIndex((step) => step.edits.length);
choose(firstEdited < 0 ? steps.length - 1 : firstEdited, cursor);
