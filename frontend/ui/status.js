/** Loading, empty and error states. */
import { h } from "../vendor/preact.js";

/** @import { ComponentChildren } from "../vendor/preact.js" */
/** @import { Loaded } from "../request.js" */

/** A message in place of a view: what is the matter, and what to do next. @param {{title: string, children?: ComponentChildren}} props */
export function Message({ title, children }) {
  return h("div", { class: "message" }, h("h2", null, title), children);
}

/** A request's error, or its progress once it is slow; else nothing. @param {{of: Loaded<unknown>}} props */
export function Status({ of: { error, loading, progress } }) {
  if (progress) return h("progress", { "aria-label": "Reading", value: progress.done, max: progress.total });
  return error && !loading ? h("p", { class: "error", role: "alert" }, error.message) : null;
}
