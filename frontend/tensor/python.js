import { slicingText } from "../axes.js";

/** @import { Subject } from "../subject.js" */

/** @param {Subject} subject @param {string} logdir */
export function pythonFor({ query, description, selection }, logdir) {
  return `${logdir}${query.run}${slicingText(selection, description.shape)}`;
}
