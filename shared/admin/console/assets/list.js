// The table of Brokers and Channels with their subscriptions, most severe first.
import { formatKey } from "./api.js";
import { getElement, updateChildren, createElement, getTypedElement } from "./dom.js";
import { formatResponse, renderStateBadge, formatCount, getServerTime, formatRate } from "./format.js";
import { getRate } from "./rates.js";

const list = getElement("list");
const search = getTypedElement("search", HTMLInputElement);
const attentionFilter = getTypedElement("attention-filter", HTMLInputElement);

/** Each resource keeps its element, which is redrawn only when what it shows has changed.
 * @type {Map<string, {element: HTMLElement, shown: string}>} */
let rendered = new Map();
/** @type {Topic[]} */
let topics = [];
let selectedKey = "";

const [errorRank, warningRank, healthyRank] = [0, 1, 2];

/** A failure counts for a minute, so that the row of an intermittently failing subscriber does not keep moving.
 * @param {Summary} s */
function getRank(s) {
  const failedRecently = s.lastFailure && getServerTime() - Date.parse(s.lastFailure.at) < 60_000;
  if (failedRecently || s.state === "failing" || (s.message && s.state !== "starting")) return errorRank;
  return s.paused || s.state === "ended" || s.stored?.parked ? warningRank : healthyRank;
}

function getVisibleGroups() {
  const words = search.value.toLowerCase().split(/\s+/);
  /** @param {string} text @param {number} rank */
  const matchesFilter = (text, rank) => words.every((word) => text.toLowerCase().includes(word)) && !(attentionFilter.checked && rank === healthyRank);
  return topics
    .map((topic) => {
      const name = `${topic.namespace}/${topic.name} ${topic.kind}`;
      const topicRank = topic.ready ? healthyRank : errorRank;
      const rows = topic.subscriptions
        .map((s) => ({ s, rank: getRank(s) }))
        .filter(({ s, rank }) => matchesFilter(`${name} ${s.namespace}/${s.name} ${s.state} ${s.subscriber}`, rank))
        .sort((a, b) => a.rank - b.rank);
      return { topic, rows: rows.map(({ s }) => s), rank: Math.min(topicRank, rows[0]?.rank ?? healthyRank), shown: rows.length > 0 || matchesFilter(name, topicRank) };
    })
    .filter((group) => group.shown)
    .sort((a, b) => a.rank - b.rank);
}

/** @param {Topic} topic */
function renderHeading(topic) {
  const total = topic.subscriptions.length;
  return createElement("tr", {}, createElement("th", { colspan: 6, scope: "rowgroup" },
    createElement("div", {}, createElement("b", {}, `${topic.namespace}/${topic.name}`), `  ${topic.kind} on ${topic.backend}${total ? "" : ", no subscriptions"}`,
      createElement("span", {}, `${formatRate(getRate("accepted", topic))} in`)),
    topic.message && createElement("small", {}, topic.message)));
}

/** @param {Summary} s @returns {[string, () => HTMLElement[]]} */
function prepareRow(s) {
  const detail = s.message ?? (getRank(s) === errorRank && s.lastFailure ? formatResponse(s.lastFailure) : s.subscriber);
  const numbers = [formatRate(getRate("delivered", s)), formatCount(s.stored?.backlog), formatCount(s.stored?.waiting), formatCount(s.stored?.parked)];
  const severities = ["", "", "warn", "bad"];
  return [JSON.stringify([s.state, detail, numbers]), () => [
    createElement("td", {}, createElement("a", { href: `#${formatKey(s)}`, tabindex: -1 }, s.name), createElement("small", {}, detail)),
    createElement("td", {}, renderStateBadge(s)),
    ...numbers.map((n, i) => createElement("td", { class: `number ${/^0(\/s)?$/.test(n) ? "muted" : severities[i]}` }, n)),
  ]];
}

/** Moves only the children that are out of order.
 * @param {Element} parent @param {Element[]} children the children after the first, which stays */
function reorderChildren(parent, children) {
  const keep = new Set(children);
  for (const child of [...parent.children].slice(1)) if (!keep.has(child)) child.remove();
  let previous = parent.firstElementChild;
  for (const child of children) {
    if (previous?.nextElementSibling !== child) previous?.after(child);
    previous = child;
  }
}

function renderList() {
  const [before, focused] = [rendered, document.activeElement];
  rendered = new Map();
  /** @param {Ref} ref @param {"tbody" | "tr"} tag */
  const getEntry = (ref, tag) => {
    const found = before.get(formatKey(ref)) ?? { element: createElement(tag), shown: "" };
    rendered.set(formatKey(ref), found);
    return found;
  };
  const groups = getVisibleGroups();
  reorderChildren(list, groups.map(({ topic, rows }) => {
    const body = getEntry(topic, "tbody").element;
    updateChildren(body.firstElementChild ?? body.appendChild(createElement("tr")), ...renderHeading(topic).childNodes);
    reorderChildren(body, rows.map((s) => {
      const [line, [shown, cells]] = [getEntry(s, "tr"), prepareRow(s)];
      if (line.shown !== shown) updateChildren(line.element, ...cells());
      line.shown = shown;
      line.element.classList.toggle("selected", formatKey(s) === selectedKey);
      return line.element;
    }));
    return body;
  }));
  getElement("empty-list").hidden = groups.length > 0;
  updateChildren(getElement("empty-list"), topics.length ? "Nothing matches." : "No Channel or Broker is being served.");

  // The whole table is one tab stop, and the arrow keys move within it.
  const all = getLinks();
  const focusedLink = all.find((a) => focused instanceof HTMLAnchorElement && a.hash === focused.hash);
  const tabStop = focusedLink ?? all.find((a) => a.hash === `#${selectedKey}`) ?? all[0];
  list.querySelector("a[tabindex='0']")?.setAttribute("tabindex", "-1");
  tabStop?.setAttribute("tabindex", "0");
  if (focusedLink !== document.activeElement) focusedLink?.focus({ preventScroll: true });
}

const getLinks = () => [...list.querySelectorAll("a")];

/** @param {Topic[]} latest @param {string} key the selected subscription's key */
export function showList(latest, key) {
  [topics, selectedKey] = [latest, key];
  renderList();
}

/** Returns the subscription that most needs attention. */
export const getMostSevere = () => getVisibleGroups().flatMap((group) => group.rows)[0];

search.oninput = attentionFilter.onchange = renderList;
list.onclick = (/** @type {Event} */ event) => {
  if (event.target instanceof Element && !event.target.closest("a")) event.target.closest("tr")?.querySelector("a")?.click();
};
list.onkeydown = search.onkeydown = (/** @type {KeyboardEvent} */ event) => {
  const all = getLinks();
  const index = all.findIndex((a) => a === event.target);
  /** @type {Record<string, number>} */
  const targets = index < 0 ? { ArrowDown: 0, Enter: 0 } : { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: all.length - 1 };
  const targetIndex = targets[event.key];
  if (targetIndex === undefined) return;
  event.preventDefault();
  (all[targetIndex] ?? (targetIndex < 0 ? search : undefined))?.focus();
  if (event.key === "Enter") all[targetIndex]?.click();
};
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.select();
  search.focus();
});
