// The browser for parked events.
import * as api from "./api.js";
import { openDialog, showNotice, withErrorNotice } from "./dialog.js";
import { getElement, renderField, updateChildren, createElement, renderTable, getTypedElement } from "./dom.js";
import { formatResponse, formatCount, formatTimestamp, getServerTime, formatQuantity } from "./format.js";

const pageSize = 8;
/** Rendering more data than this makes the page slow. */
const maxDisplayedBytes = 64 * 1024;

const form = getTypedElement("parked-filter", HTMLFormElement);
const previous = getTypedElement("previous", HTMLButtonElement);
const next = getTypedElement("next", HTMLButtonElement);
const redriveAll = getTypedElement("redrive-all", HTMLButtonElement);
const container = getElement("parked");

/** What is shown. starts holds the "after" of each page up to this one.
 * @type {{s: Subscription, filter: Filter, starts: string[], next?: string | undefined, counted?: number | undefined} | undefined} */
let view;
/** A load with an older ID discards its response, so that it cannot overwrite a later one. */
let latestLoadID = 0;
let loading = false;

/** @param {Subscription} s */
export function showParked(s) {
  if (!view || api.formatKey(view.s) !== api.formatKey(s)) {
    view = { s, filter: {}, starts: [""] };
    form.reset();
    updateChildren(container, createElement("p", { class: "empty" }, "Loading…"));
    loadPage();
  }
  view.s = s;
  if (view.counted !== s.stored?.parked && !loading) loadPage();
}

async function loadPage() {
  if (!view) return;
  const [loadID, currentView] = [++latestLoadID, view];
  const filtered = Object.keys(currentView.filter).length > 0;
  currentView.counted = currentView.s.stored?.parked;
  form.hidden = redriveAll.hidden = currentView.counted === 0 && !filtered;
  updateChildren(redriveAll, filtered ? "Redrive matching…" : "Redrive all…");
  loading = true;
  /** @type {ParkedPage} */
  let page = { items: [], next: currentView.starts.at(-1) ?? "" };
  let empty = filtered ? "No parked event matches." : "No events are parked.";
  try {
    do {
      const more = await api.listParked(currentView.s, currentView.filter, page.next ?? "", pageSize - page.items.length);
      page = { ...more, items: [...page.items, ...more.items] };
    } while (loadID === latestLoadID && page.next && page.items.length < pageSize);
  } catch (error) {
    [page, empty] = [{ items: [] }, `Cannot list them: ${api.formatError(error)}`];
    if (!(error instanceof api.Problem && error.status === 400)) currentView.counted = -1;
  }
  if (loadID !== latestLoadID) return;
  loading = false;
  if (page.items.length === 0 && currentView.starts.length > 1) return goToPage(currentView.starts.slice(0, -1));
  currentView.next = page.next;
  const focused = document.activeElement;
  previous.disabled = currentView.starts.length === 1;
  next.disabled = !page.next;
  previous.hidden = next.hidden = previous.disabled && next.disabled;
  redriveAll.disabled = page.items.length === 0;
  updateChildren(container, renderTable(["Event", "Type", "Failed", " Reason", " Attempts", "Last response"], page.items.map((p) => [
    createElement("button", { type: "button", class: "link", value: p.id }, p.eventID), p.eventType, formatTimestamp(p.at), p.reason, formatCount(p.attempts), formatResponse(p),
  ]), empty));
  // If the focused button was removed or disabled, keep the focus in this section.
  if (focused instanceof HTMLButtonElement && (!focused.isConnected || focused.disabled)) getElement("parked-title").focus({ preventScroll: true });
}

/** @param {string[]} starts */
function goToPage(starts) {
  if (view) view.starts = starts;
  loadPage();
}

/** @param {ParkedEvent} e */
function renderData(e) {
  const bytes = Uint8Array.from(atob(e.data ?? "").slice(0, maxDisplayedBytes), (c) => c.charCodeAt(0));
  const truncationNote = e.bytes > maxDisplayedBytes ? ", of which this is the start" : "";
  let [text, form] = ["", ""];
  try {
    text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes, { stream: truncationNote !== "" });
  } catch {
    [text, form] = [(e.data ?? "").slice(0, maxDisplayedBytes), " as base64"];
  }
  return e.bytes ? [createElement("h3", {}, `Data: ${formatQuantity(e.bytes, "byte")}${form}${truncationNote}`), createElement("pre", { tabindex: 0 }, text)] : [];
}

/** @param {Subscription} s @param {string} id */
async function openEventDialog(s, id) {
  const e = await api.getParkedEvent(s, id);
  openDialog(`Parked event ${e.id}`, [
    createElement("dl", { class: "facts" },
      renderField("Failed", `${formatTimestamp(e.at)}, ${e.reason}, after ${formatQuantity(e.attempts, "attempt")}`),
      renderField("Accepted", e.accepted && formatTimestamp(e.accepted)),
      renderField("Destination", e.destination),
      renderField("Last response", createElement("code", {}, formatResponse(e))),
      renderField("Dead letter sink", e.sink)),
    createElement("h3", {}, "Attributes"),
    createElement("dl", { class: "facts" }, ...Object.entries(e.attributes).map(([name, value]) => renderField(name, createElement("code", {}, value)))),
    ...renderData(e),
  ], "Redrive", () => redriveEvents(s, { ids: [id] }));
}

/** @param {Subscription} s @param {ParkedSelection} selection */
async function redriveEvents(s, selection) {
  let redrivenCount = 0;
  try {
    for (let step = await api.redriveParked(s, selection); ; step = await api.redriveParked(s, { ...selection, continue: step.continue })) {
      redrivenCount += step.count;
      if (step.missing) throw new Error("It is no longer parked.");
      if (!step.continue) break;
      showNotice(`Redriving: ${formatCount(redrivenCount)} so far…`);
    }
  } finally {
    loadPage();
  }
  return `Redrove ${formatQuantity(redrivenCount, "event")}.${s.paused ? " Delivery is paused until you resume it." : ""}`;
}

container.onclick = (/** @type {Event} */ event) => {
  const [currentView, button] = [view, event.target];
  if (currentView && button instanceof HTMLButtonElement) withErrorNotice(() => openEventDialog(currentView.s, button.value))();
};
previous.onclick = () => view && goToPage(view.starts.slice(0, -1));
next.onclick = () => view?.next && !loading && goToPage([...view.starts, view.next]);
form.onsubmit = form.onchange = (/** @type {Event} */ event) => {
  event.preventDefault();
  if (!view) return;
  const fields = new FormData(form);
  const [type, status, since] = ["type", "status", "since"].map((name) => String(fields.get(name)).trim());
  view.filter = { ...(type && { type }), ...(status && { status }), ...(since && { since: new Date(getServerTime() - 1000 * Number(since)).toISOString() }) };
  goToPage([""]);
};
redriveAll.onclick = () => {
  if (!view) return;
  const { s, filter } = view;
  const terms = Object.entries(filter).map(([name, value]) => `${name} ${value}`).join(", ");
  const description = terms ? `the parked events with ${terms}` : `all parked events (${formatCount(s.stored?.parked)})`;
  openDialog(`Redrive to ${s.name}`, [createElement("p", {}, `Send ${description} to ${s.subscriber} again, with fresh attempts?`)], "Redrive", () => redriveEvents(s, { all: true, filter }));
};
