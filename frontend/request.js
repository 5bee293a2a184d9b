/** Hooks that load data without flicker, and never let a late answer replace a newer one. */
import { ApiError, getJson } from "./api.js";
import { useEffect, useLayoutEffect, useState } from "./vendor/hooks.js";

/** @import { Options, Params, Progress } from "./api.js" */
/**
 * @template T
 * @typedef {object} Loaded
 * @property {T | undefined} data The newest answer. While `loading`, it belongs to an earlier key.
 * @property {ApiError | undefined} error Why the newest request failed; `data` is then undefined.
 * @property {boolean} loading
 * @property {Progress | undefined} progress
 */
/** @typedef {{key: string | null, data?: any, error?: ApiError, progress?: Progress}} Outcome */
/** @typedef {(options: Options) => Promise<unknown>} Load */

// Aborting at once would show nothing while a slider moves faster than the server answers.
const GRACE_MS = 120;
const PASSING_ERRORS = ["offline", "changed"];
const RETRY_MS = 1000;

/** Runs one load at a time. A newer one waits out the running one's grace, then aborts it. */
class LatestLoad {
  /** @type {{controller: AbortController, started: number} | undefined} */
  running;
  /** @type {(() => void) | undefined} */
  waiting;
  timer = 0;

  /** @param {(update: (before: Outcome) => Outcome) => void} publish */
  constructor(publish) {
    this.publish = publish;
  }

  /** @param {string} key @param {Load} load */
  ask(key, load) {
    if (!this.running) return void this.start(key, load);
    this.waiting = () => this.start(key, load);
    clearTimeout(this.timer);
    this.timer = setTimeout(this.waiting, this.running.started + GRACE_MS - performance.now());
  }

  /** @param {string} key @param {Load} load */
  async start(key, load) {
    this.stop();
    const controller = new AbortController();
    const { signal } = controller;
    this.running = { controller, started: performance.now() };
    /** @param {Progress} progress */
    const onProgress = (progress) => signal.aborted || this.publish((before) => ({ ...before, progress }));
    /** @type {Outcome} */
    const outcome = await load({ signal, onProgress }).then(
      (data) => ({ key, data }),
      (error) => ({ key, error: error instanceof ApiError ? error : new ApiError("page", String(error)) }),
    );
    if (signal.aborted) return;
    this.publish(() => outcome);
    if (this.waiting) return this.waiting();
    this.stop();
    if (PASSING_ERRORS.includes(outcome.error?.code ?? ""))
      this.timer = setTimeout(() => this.start(key, load), RETRY_MS);
  }

  stop() {
    clearTimeout(this.timer);
    this.running?.controller.abort();
    this.running = this.waiting = undefined;
  }
}

/**
 * Calls `load` whenever `key`, any JSON value, changes. A null key loads nothing and gives no data.
 * @template T
 * @param {unknown} key @param {(options: Options) => Promise<T>} load @returns {Loaded<T>}
 */
export function useLoad(key, load) {
  const wanted = key === null ? null : JSON.stringify(key);
  const [outcome, setOutcome] = useState(/** @type {Outcome} */ ({ key: null }));
  const [latest] = useState(() => new LatestLoad(setOutcome));
  useLayoutEffect(() => {
    if (wanted !== null) return latest.ask(wanted, load);
    latest.stop();
    if (outcome.key !== null) setOutcome({ key: null });
  }, [wanted]);
  useEffect(() => () => latest.stop(), []);
  const { data, error, progress } = wanted === null ? /** @type {Outcome} */ ({}) : outcome;
  const loading = wanted !== null && outcome.key !== wanted;
  return { data, error, loading, progress: loading ? progress : undefined };
}

/**
 * A route's JSON answer, asked again when `params` or `version` change. Null `params` ask nothing.
 * @param {string} route @param {Params | null} params @param {unknown} [version] @returns {Loaded<any>}
 */
export function useJson(route, params, version) {
  return useLoad(params && [route, params, version], (options) => getJson(route, params ?? {}, options));
}
