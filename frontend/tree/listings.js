/** The tensors of each run, loaded when first wanted and kept current. */
import { request } from "../api.js";
import { runsStore, useRuns } from "../runs.js";
import { createStore } from "../store.js";
import { useLayoutEffect } from "../vendor/hooks.js";

/** @typedef {{name: string, dtype: string, shape: number[]}} Entry */
/** @typedef {{tensors: Entry[], groups: Record<string, string>, placeholders: Record<string, string>, error?: string}} Listing */

export const RECORD_TYPES = ["tf.Example", "tf.SequenceExample"];
// A huge listing of a live run is asked for less often, so that it takes only a small share of the time.
const REST_FACTOR = 4;

export const listingsStore = createStore(/** @type {ReadonlyMap<string, Listing>} */ (new Map()));
/** @type {Map<string, {revision: string, text: string, busy: boolean}>} */
const asked = new Map();
const rested = createStore(0);

/** @param {string} run @param {string} revision */
async function refresh(run, revision) {
  const before = asked.get(run);
  if (before?.busy || before?.revision === revision) return;
  const now = { revision, text: "", busy: true };
  asked.set(run, now);
  const started = performance.now();
  try {
    now.text = await (await request("tensors", { run })).text();
  } catch (error) {
    const { code, message } = /** @type {import("../api.js").ApiError} */ (error);
    now.text =
      before && code === "offline"
        ? before.text
        : JSON.stringify({ tensors: [], groups: {}, placeholders: {}, error: message });
  }
  if (now.text !== before?.text) listingsStore.set(new Map(listingsStore.get()).set(run, JSON.parse(now.text)));
  setTimeout(
    () => {
      now.busy = false;
      if (runsStore.get().revision !== revision) rested.set(rested.get() + 1);
    },
    REST_FACTOR * (performance.now() - started),
  );
}

/** All listings loaded so far; those of `runs` are loaded and kept current. @param {readonly string[]} runs */
export function useListings(runs) {
  const { revision } = useRuns();
  useLayoutEffect(() => {
    if (revision) for (const run of runs) refresh(run, revision);
  }, [JSON.stringify(runs), revision, rested.use()]);
  return listingsStore.use();
}

/** The batch of tf.Examples that a tensor is a feature of, if any. @param {string} run @param {string} tensor */
export function recordsAround(run, tensor) {
  const listing = listingsStore.get().get(run);
  const parts = tensor.split("/");
  const ancestors = parts.map((_, depth) => parts.slice(0, depth).join("/"));
  const path = ancestors.find((each) => RECORD_TYPES.includes(listing?.groups[each] ?? ""));
  if (!listing || path === undefined) return undefined;
  return {
    path,
    features: listing.tensors.filter(({ name, shape }) => name.startsWith(`${path}/`) && shape.length > 0),
  };
}
