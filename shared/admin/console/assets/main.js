// Polls the dispatcher and updates the page. The URL fragment holds the selected subscription's key.
import * as api from "./api.js";
import { showDetail } from "./detail.js";
import { getElement, renderField, updateChildren } from "./dom.js";
import { formatCount, formatRate, setClock } from "./format.js";
import { showList, getMostSevere } from "./list.js";
import { getRate, recordSample } from "./rates.js";

/** @type {Topic[]} */
let topics = [];
/** A refresh with an older ID discards its response, so that it cannot overwrite a later one. */
let latestRefreshID = 0;
let timer = 0;

const getSelectedKey = () => location.hash.slice(1);
const listSubscriptions = () => topics.flatMap((t) => t.subscriptions);

/** @template T @param {T[]} items @param {(item: T) => number | undefined} value */
const sumBy = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);

function showTotals() {
  const all = listSubscriptions();
  const failing = all.filter((s) => ["failing", "unavailable", "blocked"].includes(s.state)).length;
  const [waiting, parked] = [sumBy(all, (s) => s.stored?.waiting), sumBy(all, (s) => s.stored?.parked)];
  updateChildren(getElement("totals"),
    renderField("Failing", `${formatCount(failing)} of ${formatCount(all.length)}`, failing ? "bad" : ""),
    renderField("Accepted", formatRate(sumBy(topics, (t) => getRate("accepted", t)))),
    renderField("Delivered", formatRate(sumBy(all, (s) => getRate("delivered", s)))),
    renderField("Backlog", formatCount(sumBy(all, (s) => s.stored?.backlog))),
    renderField("Waiting", formatCount(waiting), waiting ? "warn" : ""),
    renderField("Parked", formatCount(parked), parked ? "bad" : ""));
  document.title = failing ? `(${failing} failing) Backstop` : "Backstop";
}

/** @param {Subscription | undefined} s */
function showSelected(s) {
  getElement("detail").hidden = !s;
  getElement("detail").inert = false;
  getElement("no-selection").hidden = !!s;
  updateChildren(getElement("no-selection"), getSelectedKey() ? "This dispatcher does not serve that subscription." : "");
  if (s) showDetail(s, refresh);
}

/** @param {number} refreshID */
async function loadOverview(refreshID) {
  const overview = await api.getOverview();
  if (refreshID !== latestRefreshID) return;
  topics = overview.topics;
  setClock(overview.time);
  recordSample(overview);
  updateChildren(getElement("version"), overview.version);
  showTotals();
  showList(topics, getSelectedKey());
  const first = !getSelectedKey() && getMostSevere();
  if (first) {
    history.replaceState(null, "", `#${api.formatKey(first)}`);
    showList(topics, getSelectedKey());
  }
  const summary = listSubscriptions().find((s) => api.formatKey(s) === getSelectedKey());
  const s = summary && (await api.getSubscription(summary));
  if (refreshID === latestRefreshID) showSelected(s);
}

async function refresh() {
  const [refreshID, startTime] = [++latestRefreshID, performance.now()];
  clearTimeout(timer);
  const failure = await loadOverview(refreshID).then(() => "", api.formatError);
  if (refreshID !== latestRefreshID) return;
  getElement("offline").hidden = !failure;
  updateChildren(getElement("offline"), failure && `Cannot reach the dispatcher: ${failure}. What is shown is out of date; trying again.`);
  document.body.classList.toggle("stale", !!failure);
  // Poll less often when responses are slow, and not at all from a hidden tab.
  const delayMs = Math.min(Math.max(1000, 4 * (performance.now() - startTime)), 5000);
  if (!document.hidden) timer = setTimeout(refresh, delayMs);
}

window.onhashchange = () => {
  showList(topics, getSelectedKey());
  // Disable the buttons until the new selection has loaded: they still target the previous one.
  getElement("detail").inert = true;
  refresh();
};
document.onvisibilitychange = () => document.hidden || refresh();
refresh();
