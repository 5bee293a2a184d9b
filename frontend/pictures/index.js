/** @import { CellColours, Subject, View } from "../subject.js" */

/** @type {View[]} */
export const pictureViews = [];

/** @param {Subject} _subject @returns {CellColours} */
export function useColourScale(_subject) {
  return { cell: () => undefined };
}
