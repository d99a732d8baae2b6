// Ties the page to its address: whatever is chosen goes there, and is drawn from there.
import { drawChart, drawLegend, moveCursor, stepAt } from "./chart.js";
import { run, steps } from "./data.js";
import { address, byId, forgetUnsavedPlace, place, replacePlace, savePlace } from "./elements.js";
import { drawOutcome } from "./outcome.js";
import { drawRequest, drawResult } from "./request.js";
import { land, search } from "./search.js";

const slider = /** @type {HTMLInputElement} */ (byId("choice"));
const searchBox = /** @type {HTMLInputElement} */ (byId("find"));
const dialog = /** @type {HTMLDialogElement} */ (byId("result"));
let searched = "";
/**
 * How many entries of the history, up to this one, are dialogs that were opened from the page. It is null if the page
 * was loaded with a dialog, so that there is nothing of it to go back to.
 * @type {number | null}
 */
let dialogs = null;

/** The request in the address, or else the first that follows an edit, or else the last. */
function chosen() {
  const number = Number(place().get("request"));
  const named = steps.findIndex((step) => step.number === number);
  const edited = named < 0 ? steps.findIndex((step) => step.pruned || step.edits) : named;
  return edited < 0 ? steps.length - 1 : edited;
}

async function show() {
  forgetUnsavedPlace();
  const query = place().get("find") ?? "";
  if (query !== searched) {
    searched = query;
    searchBox.value = query;
    search(query);
  }
  const id = resultNamed(place().get("result") ?? "");
  if (id === null) dialogs = 0;
  else if (history.state) dialogs = history.state.dialogs;
  else if (dialogs !== null) dialogs += 1;
  if (id !== null) history.replaceState({ dialogs }, "");
  await showRequest();
  if (id === null) {
    dialog.close();
  } else {
    await drawResult(id);
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
  }
  if (place().has("text")) await land(Number(place().get("text")), query);
}

async function showRequest() {
  if (!steps.length) return;
  slider.value = `${chosen()}`;
  moveCursor(chosen());
  await drawRequest(chosen());
}

/** Closing leaves the history as it was before the dialog, so Back never has nothing to do. */
function leaveDialog() {
  if (dialog.open || !place().has("result")) return;
  if (dialogs) return history.go(-dialogs);
  history.replaceState(null, "", address({ result: "", text: "" }));
  dialogs = 0;
}

/** @param {Record<string, string | number>} changes */
function goTo(changes) {
  savePlace();
  location.hash = address({ ...changes, text: "" });
}

/** @param {string} name */
function resultNamed(name) {
  const id = Number(/^r(\d+)$/i.exec(name)?.[1]);
  return run.results[id] ? id : null;
}

/** @param {number} index */
function stepTo(index) {
  if (!steps[index]) return;
  replacePlace({ request: steps[index].number, text: "" });
  showRequest();
}

function listen() {
  addEventListener("hashchange", show);
  // A page that Back returns to gets this too.
  addEventListener("pageshow", async () => {
    const isLink = place().has("request") && !place().has("text");
    await show();
    if (isLink) byId("context").scrollIntoView();
  });
  addEventListener("resize", () => {
    if (!steps.length) return;
    drawChart();
    moveCursor(chosen());
  });
  addEventListener("keydown", (key) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[key.key];
    const isTaken = key.target instanceof HTMLInputElement || dialog.open || key.altKey || key.metaKey || key.shiftKey;
    if (move && !isTaken) stepTo(chosen() + move);
  });
  slider.addEventListener("input", () => stepTo(Number(slider.value)));
  byId("chart").addEventListener("click", (click) => {
    const step = steps[stepAt(click)];
    if (step) goTo({ request: step.number });
  });
  byId("search").addEventListener("submit", (submit) => {
    submit.preventDefault();
    const query = searchBox.value.trim();
    goTo(resultNamed(query) === null ? { find: query } : { result: query });
  });
  dialog.addEventListener("close", leaveDialog);
}

document.title = `${run.title}: Coppice report`;
byId("title").textContent = run.title;
byId("note").textContent = steps.length ? run.note : `${run.note} No request was made.`;
if (run.outcome) drawOutcome(run.outcome);
byId("context").hidden = !steps.length;
if (steps.length) {
  slider.max = `${steps.length - 1}`;
  drawLegend();
  drawChart();
}
listen();
