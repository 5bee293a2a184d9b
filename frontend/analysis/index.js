/** What the page tells of a slice besides its values. */
import { addStylesheet } from "../theme.js";
import { Find } from "./find.js";
import { Health } from "./health.js";
import { Histogram } from "./histogram.js";
import { Reduce } from "./reduce.js";
import { RangeStatistics, Statistics } from "./stats.js";

/** @import { ViewProps } from "../subject.js" */
/** @import { ComponentType } from "../vendor/preact.js" */

addStylesheet(import.meta.resolve("./analysis.css"));

/** Strips between the slice controls and the view. @type {ComponentType<ViewProps>[]} */
export const strips = [Health];

/** Sections of the side panel. @type {ComponentType<ViewProps>[]} */
export const panels = [RangeStatistics, Statistics, Histogram, Reduce, Find];
