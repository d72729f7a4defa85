// Rates, from the counters of the last few overviews.
import { formatKey } from "./api.js";

/** @type {{at: number, counters: Map<string, number>}[]} */
let samples = [];

/** @param {Overview} overview */
export function recordSample(overview) {
  const counters = new Map();
  for (const topic of overview.topics) {
    counters.set(`accepted ${formatKey(topic)}`, topic.counts.accepted);
    for (const s of topic.subscriptions) {
      counters.set(`delivered ${formatKey(s)}`, s.counts.delivered).set(`failed ${formatKey(s)}`, s.counts.failed);
    }
  }
  const at = Date.parse(overview.time);
  samples = [...samples.filter((s) => at - s.at < 30_000).slice(-4), { at, counters }];
}

/** Returns events per second, or undefined before the second sample and after a restart.
 * @param {"accepted" | "delivered" | "failed"} counter @param {Ref} ref */
export function getRate(counter, ref) {
  const [first, last, key] = [samples[0], samples.at(-1), `${counter} ${formatKey(ref)}`];
  if (!first || !last) return undefined;
  const rate = (((last.counters.get(key) ?? NaN) - (first.counters.get(key) ?? NaN)) * 1000) / (last.at - first.at);
  return rate >= 0 && rate < Infinity ? rate : undefined;
}
