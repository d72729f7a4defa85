// The admin API. Paths are relative, so the console works behind a proxy's prefix.

/** An error response from the dispatcher. */
export class Problem extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {string} path @param {object} [body] */
async function request(path, body) {
  // fetch rejects URLs with credentials, which location.href has if the page was opened with a password.
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  const postOptions = body && { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await fetch(url, { ...postOptions, signal: AbortSignal.timeout(body ? 90_000 : 15_000) });
  if (response.ok) return response.json();
  const isProblem = response.headers.get("Content-Type") === "application/problem+json";
  throw new Problem(response.status, isProblem ? (await response.json()).detail : `${response.status} ${response.statusText}`);
}

/** Returns the key of a resource in API paths, the URL fragment and maps.
 * @param {Ref} ref */
export const formatKey = (ref) => [ref.kind, ref.namespace, ref.name].map(encodeURIComponent).join("/");

/** @returns {Promise<Overview>} */
export const getOverview = () => request("topics");
/** @param {Ref} ref @returns {Promise<Subscription>} */
export const getSubscription = (ref) => request(`subscriptions/${formatKey(ref)}`);
/** @param {Ref} ref @param {"pause" | "resume" | "replay"} verb @param {ReplayWindow} window @returns {Promise<Subscription>} */
export const sendCommand = (ref, verb, window = {}) => request(`subscriptions/${formatKey(ref)}/${verb}`, window);
/** @param {Ref} ref @param {Filter} filter @param {string} after @param {number} limit @returns {Promise<ParkedPage>} */
export const listParked = (ref, filter, after, limit) => request(`subscriptions/${formatKey(ref)}/parked?${new URLSearchParams({ ...filter, after, limit: String(limit) })}`);
/** @param {Ref} ref @param {string} id @returns {Promise<ParkedEvent>} */
export const getParkedEvent = (ref, id) => request(`subscriptions/${formatKey(ref)}/parked/${encodeURIComponent(id)}`);
/** @param {Ref} ref @param {ParkedSelection} selection @returns {Promise<Step>} */
export const redriveParked = (ref, selection) => request(`subscriptions/${formatKey(ref)}/redrive`, selection);

/** @param {unknown} error */
export const formatError = (error) => (error instanceof Error ? error.message : String(error));
