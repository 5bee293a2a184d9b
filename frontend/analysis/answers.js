/** Answers of the routes that read a whole slice. They give way to scrolling and scrubbing. */
import { getJson } from "../api.js";
import { sizeOf, wholeAxis } from "../axes.js";
import { createGate, share } from "../pictures/jobs.js";
import { identity } from "../pictures/tile.js";
import { useLoad } from "../request.js";
import { sliceParams } from "../subject.js";

/** @import { Params } from "../api.js" */
/** @import { Subject } from "../subject.js" */

// Longer than a load's grace, so nothing is asked while a slider keeps moving.
const SETTLE_MS = 150;
const gate = createGate();

/** @param {Subject} subject @returns {Subject} */
export function wholeOf(subject) {
  return isSliced(subject) ? { ...subject, selection: subject.description.shape.map(wholeAxis) } : subject;
}

/** @param {Subject} subject */
export const isSliced = ({ selection, description }) => sizeOf(selection) < sizeOf(description.shape.map(wholeAxis));

/** A null subject asks nothing. @param {string} route @param {Subject | null} subject @param {Params} [params] */
export function useAnswer(route, subject, params = {}) {
  const key = subject && [route, identity(subject), params];
  return useLoad(key, (options) =>
    share(key, options, async (shared) => {
      await new Promise((settled) => setTimeout(settled, SETTLE_MS));
      return subject && gate(subject, () => getJson(route, { ...sliceParams(subject), ...params }, shared));
    }),
  );
}

/** The statistics of the tensor and, if that is less, of the slice. @param {Subject} subject */
export function useStats(subject) {
  const whole = wholeOf(subject);
  const scopes = [
    { name: "Tensor", subject: whole, loaded: useAnswer("stats", whole) },
    { name: "Slice", subject, loaded: useAnswer("stats", whole === subject ? null : subject) },
  ];
  return whole === subject ? [scopes[0]] : scopes;
}

/** @param {Subject} subject @param {string} scope one of `SCOPES` */
export const scoped = (subject, scope) => (scope === "tensor" ? wholeOf(subject) : subject);

/** @type {[string, string][]} */
export const SCOPES = [
  ["tensor", "in the tensor"],
  ["slice", "in the slice"],
];
