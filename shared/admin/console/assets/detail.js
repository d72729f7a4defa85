// The detail view of one subscription: its errors, counts, delivery policy and history.
import { showControls } from "./controls.js";
import { getElement, renderField, updateChildren, createElement, renderTable } from "./dom.js";
import { formatResponse, renderStateBadge, formatCount, formatDuration, formatTimestamp, getServerTime, formatQuantity, formatRate, formatRelativeTime } from "./format.js";
import { showParked } from "./parked.js";
import { renderPlot } from "./plot.js";
import { getRate } from "./rates.js";

/** @param {string} severity @param {string} headline @param {Content[]} details */
const renderBanner = (severity, headline, ...details) => createElement("p", { class: `banner ${severity}` }, createElement("b", {}, headline), " ", ...details);

/** The start times of finished replays, so that a later backlog is not shown as replay progress.
 * @type {Set<string>} */
const caughtUp = new Set();

/** @param {Subscription} s */
function renderReplayProgress({ replay, stored, inFlight, ready }) {
  if (!replay || !stored || !ready || caughtUp.has(replay.at)) return undefined;
  const remaining = stored.backlog - stored.pastEnd;
  if (remaining > inFlight) return renderBanner("info", `Replay of ${formatQuantity(replay.events, "event")}, begun ${formatRelativeTime(replay.at)}:`, `${formatCount(remaining)} left to deliver, new events included.`);
  // Counts may be a second old, and so from before the replay.
  if (getServerTime() - Date.parse(replay.at) > 3000) caughtUp.add(replay.at);
  return undefined;
}

/** @param {Subscription} s */
function renderBanners(s) {
  const cause = s.failures.find((f) => f.stage !== "deadLetterSink") ?? s.lastFailure;
  return [
    s.message && renderBanner(s.state === "starting" ? "info" : "bad", s.ready ? "Attention:" : "Not ready:", s.message),
    s.paused && renderBanner("warn", "Paused.", "Nothing is sent, retries included. Events accumulate."),
    s.failingSince && cause && renderBanner("bad", `Failing since ${formatTimestamp(s.failingSince)}.`,
      s.nextRetry && !s.paused && `Next retry ${formatRelativeTime(s.nextRetry)} at the latest. `, `Last response, ${formatRelativeTime(cause.at)}:`, createElement("code", {}, formatResponse(cause))),
    renderReplayProgress(s),
    s.end && renderBanner("info", s.state === "ended" ? "Stopped" : "Stops", `at ${s.end}. Later events accumulate until the end is removed.`),
    !!s.stored?.lost && renderBanner("bad", `${formatQuantity(s.stored.lost, "event")} lost`, "to retention limits."),
  ];
}

/** @param {Subscription} s */
function renderPolicy(s) {
  const d = s.delivery;
  return [
    renderField("Retries", d.retry ? `${formatCount(d.retry)}, ${d.backoffPolicy} from ${formatDuration(d.backoffDelay)}` : "none"),
    renderField("Jitter", d.backoffJitter > 0 && `up to ${d.backoffJitter}%`),
    renderField("Timeout", formatDuration(d.timeout)),
    renderField("Expires after", d.ttl > 0 && formatDuration(d.ttl)),
    renderField("Dead letters", d.deadLetterSink ?? "parked"),
    renderField("Replies", s.reply),
    renderField("Order", d.order),
    renderField("Batches", d.maxBatchSize > 1 && `up to ${formatCount(d.maxBatchSize)}`),
    renderField("Limits", `${formatCount(d.maxConcurrency)} at once${d.rateLimit ? `, ${d.rateLimit} a second` : ""}`),
    renderField("Filter", s.filter && createElement("code", {}, s.filter)),
  ];
}

const stagePrefixes = { subscriber: "", reply: "reply target: ", deadLetterSink: "dead letter sink: " };

/** @param {Subscription["history"][number]} entry */
function formatHistoryEntry(entry) {
  if (entry.type === "enabled") return entry.value ? "Resumed" : "Paused";
  if (entry.type === "start") return `Replay from ${entry.position}`;
  return entry.position ? `End set at ${entry.position}` : "End removed";
}

/** @param {Subscription} s @param {() => Promise<void>} refresh */
export function showDetail(s, refresh) {
  updateChildren(getElement("name"), `${s.namespace}/${s.name} `, renderStateBadge(s));
  updateChildren(getElement("route"), `${s.kind} of ${s.topic.kind} ${s.topic.name} → ${s.subscriber}`);
  updateChildren(getElement("banners"), ...renderBanners(s));
  const failureRate = getRate("failed", s);
  updateChildren(getElement("tiles"),
    renderField("Delivered", formatRate(getRate("delivered", s))),
    renderField("Failed attempts", formatRate(failureRate), failureRate ? "bad" : ""),
    renderField("In flight", formatCount(s.inFlight)),
    renderField("Backlog", formatCount(s.stored?.backlog)),
    renderField("Waiting to retry", formatCount(s.stored?.waiting), s.stored?.waiting ? "warn" : ""),
    renderField("Parked", formatCount(s.stored?.parked), s.stored?.parked ? "bad" : ""));
  updateChildren(getElement("plot"), renderPlot(s.delivery));
  updateChildren(getElement("policy"), ...renderPolicy(s));
  updateChildren(getElement("failures"), renderTable(["When", "Event", " Attempt", "Then", "Response"], s.failures.map((f) => [
    formatTimestamp(f.at), f.eventID, formatCount(f.attempts), f.retryAt ? `retry ${formatRelativeTime(f.retryAt)}` : f.reason, stagePrefixes[f.stage] + formatResponse(f),
  ]), "None since this dispatcher started."));
  updateChildren(getElement("history"), renderTable(["When", "Change"], s.history.toReversed().map((e) => [formatTimestamp(e.timestamp), formatHistoryEntry(e)]), "Never paused or replayed."));
  showControls(s, refresh);
  showParked(s);
}
