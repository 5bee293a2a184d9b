/** What the logdir holds, kept current by polling. */
import { getJson } from "./api.js";
import { createStore } from "./store.js";

/**
 * @typedef {object} Runs
 * @property {string[]} runs
 * @property {Record<string, string[]>} jobs
 * @property {{path: string, message: string}[]} problems
 * @property {boolean} indexing
 * @property {Record<string, string>} logdirs The path of each logdir, by the name that starts its runs, or by `.`.
 * @property {string} revision Changes whenever anything on disk may have: use it as a request's version.
 * @property {string} [error] Why the last poll failed.
 */

const POLL_MS = 1000;
const INDEXING_POLL_MS = 200;

export const runsStore = createStore(
  /** @type {Runs} */ ({ runs: [], jobs: {}, problems: [], indexing: true, logdirs: {}, revision: "" }),
);
export const useRuns = runsStore.use;

// Counts reloads and lost connections, after which the server's revision alone proves nothing.
let epoch = 0;
let asked = 0;

async function refresh() {
  const turn = ++asked;
  let next;
  try {
    const answer = await getJson("runs");
    next = { ...answer, revision: `${epoch}.${answer.revision}` };
  } catch (error) {
    epoch += 1;
    next = { ...runsStore.get(), error: /** @type {Error} */ (error).message };
  }
  if (turn === asked && JSON.stringify(next) !== JSON.stringify(runsStore.get())) runsStore.set(next);
}

/** Asks again for everything on the page. */
export function reload() {
  epoch += 1;
  return refresh();
}

export async function followRuns() {
  if (window.frameElement) Object.assign(window.frameElement, { reload });
  for (;;) {
    // The frame keeps running, with no height, while another of TensorBoard's tabs is shown.
    if (window.innerHeight > 0 && !document.hidden) await refresh();
    await new Promise((wake) => setTimeout(wake, runsStore.get().indexing ? INDEXING_POLL_MS : POLL_MS));
  }
}
