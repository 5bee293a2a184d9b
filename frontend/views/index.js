/** Every view, and which one a slice opens in. */
import { sizeOf } from "../axes.js";
import { pictureViews } from "../pictures/index.js";
import { isTransformed } from "../tensor/place.js";
import { recordsAround } from "../tree/listings.js";
import { Entries } from "./entries.js";
import { Grid } from "./grid.js";
import { Records } from "./records.js";
import { Reader, Scalar } from "./single.js";

/** @import { Subject, View } from "../subject.js" */

const READABLE_VALUES = 1024;
const GLANCEABLE_VALUES = 100;

/** @param {Subject} subject */
const isText = ({ description }) => description.dtype === "string";
/** @param {Subject} subject */
const isSingle = ({ selection }) => sizeOf(selection) === 1;
/** @param {Subject} subject */
const isSmall = ({ description }) => description.shape.reduce((size, length) => size * length, 1) <= READABLE_VALUES;

/** Whoever narrows an axis to a few values wants to read them. @param {Subject} subject */
function isReadable({ description, selection, roles }) {
  const narrowed = selection.some((pick, axis) => "count" in pick && pick.count < description.shape[axis]);
  return !roles.includes("facet") && sizeOf(selection) <= (narrowed ? READABLE_VALUES : GLANCEABLE_VALUES);
}

/** @type {View} */
const grid = { id: "grid", label: "Grid", Component: Grid, fits: () => true };

/** @type {View[]} */
const singleViews = [
  { id: "scalar", label: "Value", Component: Scalar, fits: (s) => isSingle(s) && !isText(s), suits: isSingle },
  { id: "reader", label: "Reader", Component: Reader, fits: isText, suits: isSingle },
];

/** @type {View[]} */
const listViews = [
  {
    id: "entries",
    label: "Entries",
    Component: Entries,
    fits: ({ description }) => description.layout !== "dense",
  },
  {
    id: "records",
    label: "Records",
    Component: Records,
    fits: ({ query }) => !isTransformed(query) && recordsAround(query.run, query.tensor) !== undefined,
    ignoresSlice: true,
  },
];

/** @param {Subject} subject */
export const viewsFor = (subject) =>
  [grid, ...pictureViews, ...singleViews, ...listViews].filter((view) => view.fits(subject));

/** The view with the `wanted` id if it fits, else the one that suits the slice. @param {Subject} subject @param {string} [wanted] */
export function chooseView(subject, wanted) {
  const fitting = viewsFor(subject);
  const suited = fitting.filter((view) => view.suits?.(subject));
  const asked = fitting.find((view) => view.id === wanted) ?? suited.find((view) => singleViews.includes(view));
  if (asked) return asked;
  if (isText(subject) || isSmall(subject)) return grid;
  // A view with a slice of its own, such as images, has recognised the whole tensor.
  return suited.find((view) => view.select) ?? (isReadable(subject) ? grid : (suited[0] ?? grid));
}
