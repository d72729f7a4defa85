// The retry schedule, capped beside uncapped.
import { createElement, createSVGElement } from "./dom.js";
import { formatCount, formatDuration } from "./format.js";

const [width, height, left, right, top, bottom] = [460, 178, 44, 14, 10, 34];
const [hour, day, year] = [3600, 86400, 365 * 86400];
const roundDurations = [0.001, 0.01, 0.1, 1, 10, 60, 600, hour, 6 * hour, day, 7 * day, 30 * day, year, 10 * year, 100 * year];

/** Returns the y axis: its tick values, and a function that maps a wait to the range 0 to 1.
 * @param {Delivery} d @param {number} maxWait */
function buildAxis(d, maxWait) {
  const minWait = d.waits[0]?.capped ?? 0;
  if (d.backoffPolicy === "linear" || minWait === 0) {
    const unit = roundDurations.findLast((r) => r <= maxWait / 3) ?? 0.001;
    const step = unit * Math.ceil(maxWait / unit / 4);
    const ticks = [0, 1, 2, 3, 4].map((i) => i * step).filter((t) => t <= maxWait);
    return { ticks: maxWait ? ticks : [0], scale: (/** @type {number} */ wait) => wait / (maxWait || 1) };
  }
  // On a log scale doubling is a straight line, and the cap stays visible next to waits of years.
  const [low, high] = [roundDurations.findLast((r) => r <= minWait) ?? minWait, maxWait * 1.2];
  const ticks = roundDurations.filter((r) => r >= low && r <= high);
  return {
    ticks: ticks.filter((_, i) => ticks.length <= 7 || i % 2 === 0),
    scale: (/** @type {number} */ wait) => Math.log(wait / low) / Math.log(high / low),
  };
}

/** @param {Delivery} d */
export function renderPlot(d) {
  const last = d.waits.at(-1);
  if (!last) return createElement("p", { class: "empty" }, "No retries: an event fails permanently after its first failed attempt.");
  const { ticks, scale } = buildAxis(d, last.uncapped);
  /** @param {number} retry */
  const x = (retry) => Math.round(left + 8 + ((retry - 1) / Math.max(last.retry - 1, 1)) * (width - left - right - 8));
  /** @param {number} wait */
  const y = (wait) => (height - bottom - scale(wait) * (height - top - bottom)).toFixed(1);
  /** @param {"capped" | "uncapped"} series */
  const renderLine = (series) => createSVGElement("polyline", { class: series, points: d.waits.map((w) => `${x(w.retry)},${y(w[series])}`).join(" ") });
  const capped = d.backoffMax > 0;
  const caption = `${capped ? `Capped at ${formatDuration(d.backoffMax)}` : "No cap"}: ${formatDuration(d.total)} in all`;
  const uncappedCaption = `Uncapped: ${formatDuration(d.uncappedTotal)}`;
  const labelStep = Math.ceil(d.waits.length / 10);
  return createElement("figure", {},
    createSVGElement("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `The wait before each retry. ${caption}.${capped ? ` ${uncappedCaption}.` : ""}` },
      ...ticks.flatMap((t) => [
        createSVGElement("line", { x1: left, x2: width - right, y1: y(t), y2: y(t) }),
        createSVGElement("text", { x: left - 6, y: y(t), dy: 4, "text-anchor": "end" }, formatDuration(t)),
      ]),
      ...d.waits.filter((_, i) => i % labelStep === 0).map((w) => createSVGElement("text", { x: x(w.retry), y: height - bottom + 15, "text-anchor": "middle" }, formatCount(w.retry))),
      createSVGElement("text", { x: (left + width) / 2, y: height - 4, "text-anchor": "middle" },
        `wait before each retry${last.retry < d.retry ? ` (the first ${formatCount(last.retry)} of ${formatCount(d.retry)})` : ""}`),
      capped && renderLine("uncapped"),
      renderLine("capped"),
      ...d.waits.map((w) => createSVGElement("circle", { cx: x(w.retry), cy: y(w.capped), r: 2.6 },
        createSVGElement("title", {}, `Retry ${w.retry}: ${formatDuration(w.capped)}${capped ? `, uncapped ${formatDuration(w.uncapped)}` : ""}`)))),
    createElement("figcaption", {}, createElement("span", {}, caption), capped && createElement("span", { class: "uncapped" }, uncappedCaption)));
}
