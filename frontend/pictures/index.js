/** The views that draw values as pictures, in the order in which they are asked whether a slice suits them. */
import { addStylesheet } from "../theme.js";
import { HeatmapView } from "./heatmap.js";
import { imageView } from "./image.js";
import { linesView } from "./lines.js";
import { planeOf } from "./tile.js";

export { useColourScale } from "./colour.js";

/** @import { View } from "../subject.js" */

addStylesheet(import.meta.resolve("./pictures.css"));

/** @type {View} */
const heatmapView = {
  id: "heatmap",
  label: "Heatmap",
  Component: HeatmapView,
  fits: (subject) => subject.description.dtype !== "string" && planeOf(subject).length === 2,
  suits: (subject) => !linesView.suits?.(subject) && !imageView.suits?.(subject),
};

export const pictureViews = [heatmapView, imageView, linesView];
