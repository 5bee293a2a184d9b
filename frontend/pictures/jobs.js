/** Requests that several parts of the page wait for, and that may take long. */
import { sizeOf } from "../axes.js";

/** @import { Options } from "../api.js" */
/** @import { Subject } from "../subject.js" */
/** @typedef {{answer: Promise<any>, controller: AbortController, waiting: Set<Options>, done: boolean}} Job */

const KEPT_ANSWERS = 16;
const QUICK_CELLS = 2 ** 22;
/** In order of last use. @type {Map<string, Job>} */
const jobs = new Map();

/**
 * Runs `load` once for all who ask with the same key, and aborts it when the last of them has.
 * @template T
 * @param {unknown} key @param {Options} options @param {(options: Options) => Promise<T>} load @returns {Promise<T>}
 */
export function share(key, options, load) {
  const name = JSON.stringify(key);
  const job = jobs.get(name) ?? start(load);
  jobs.delete(name);
  jobs.set(name, job);
  for (const old of [...jobs.keys()].slice(0, -KEPT_ANSWERS)) jobs.delete(old);
  job.waiting.add(options);
  options.signal?.addEventListener("abort", () => {
    job.waiting.delete(options);
    if (job.done || job.waiting.size) return;
    job.controller.abort();
    jobs.delete(name);
  });
  return job.answer;
}

/** @param {(options: Options) => Promise<unknown>} load @returns {Job} */
function start(load) {
  const controller = new AbortController();
  /** @type {Job["waiting"]} */
  const waiting = new Set();
  const answer = load({
    signal: controller.signal,
    onProgress(progress) {
      for (const options of waiting) options.onProgress?.(progress);
    },
  });
  const job = { answer, controller, waiting, done: false };
  answer.then(() => Object.assign(job, { done: true })).catch(() => {}); // Those who wait hear of a failure.
  return job;
}

/**
 * A gate that lets two long reads through at a time, and quick ones at once. A browser has six connections to a
 * server: with one gate for pictures and one for statistics, two are always free for scrolling.
 */
export function createGate() {
  let free = 2;
  /** @type {((value?: unknown) => void)[]} */
  const queue = [];
  /** @template T @param {Subject} subject @param {() => Promise<T>} read */
  return async ({ query, selection }, read) => {
    if (!query.reduce && sizeOf(selection) <= QUICK_CELLS) return read();
    if (--free < 0) await new Promise((admit) => queue.push(admit));
    return read().finally(() => {
      free++;
      queue.shift()?.();
    });
  };
}
