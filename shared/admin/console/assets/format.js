// Formats API values for display.
import { createElement } from "./dom.js";

const exactFormat = new Intl.NumberFormat("en");
const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const timestampFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

/** How far the dispatcher's clock is ahead of the browser's. */
let clockSkewMs = 0;
/** @param {string} time */
export function setClock(time) {
  clockSkewMs = Date.parse(time) - Date.now();
}
export const getServerTime = () => Date.now() + clockSkewMs;

/** @param {number | undefined} n */
export const formatCount = (n) => (n === undefined ? "?" : (n < 100_000 ? exactFormat : compactFormat).format(n));
/** @param {number} n @param {string} noun */
export const formatQuantity = (n, noun) => `${exactFormat.format(n)} ${noun}${n === 1 ? "" : "s"}`;
/** @param {number | undefined} n */
export const formatRate = (n) => (n === undefined ? "–" : `${compactFormat.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n))}/s`);
/** @param {string} time */
export const formatTimestamp = (time) => timestampFormat.format(new Date(time));

/** @type {[number, string][]} */
const units = [[365 * 86400, "y"], [86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];
/** The duration at which the dispatcher's arithmetic saturates. */
const maxSeconds = 9.2e9;

/** Formats seconds in its two largest units.
 * @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds >= maxSeconds) return "over 292 years";
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  const largest = units.findIndex(([size]) => seconds >= size);
  const [major, minor] = [units[largest], units[largest + 1]];
  if (!major || !minor) return `${Math.round(seconds * 10) / 10}s`;
  const rest = Math.floor((seconds % major[0]) / minor[0]);
  return `${Math.floor(seconds / major[0])}${major[1]}${rest ? ` ${rest}${minor[1]}` : ""}`;
}

/** @param {string} time */
export function formatRelativeTime(time) {
  const seconds = Math.round((Date.parse(time) - getServerTime()) / 1000);
  if (seconds === 0) return "just now";
  return seconds > 0 ? `in ${formatDuration(seconds)}` : `${formatDuration(-seconds)} ago`;
}

/** @param {Failure} failure */
export const formatResponse = (failure) => `${failure.status || ""} ${failure.answer ?? ""}`.trim() || "no response";

/** @type {Record<Summary["state"], string>} */
const stateSeverities = { starting: "info", unavailable: "bad", blocked: "bad", paused: "warn", failing: "bad", ended: "info", active: "good" };

/** @param {Summary} s */
export const renderStateBadge = (s) => createElement("span", { class: `state ${stateSeverities[s.state]}` }, s.state);
