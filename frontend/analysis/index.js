/** @import { ViewProps } from "../subject.js" */
/** @import { ComponentType } from "../vendor/preact.js" */

/** Strips between the slice controls and the view. @type {ComponentType<ViewProps>[]} */
export const strips = [];

/** Sections of the side panel. @type {ComponentType<ViewProps>[]} */
export const panels = [];
