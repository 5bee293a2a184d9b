/** Where features attach to the page. */

/** @import { ViewProps } from "./subject.js" */
/** @import { ComponentType } from "./vendor/preact.js" */

/** Pages beside "Tensor", chosen by the state's `page`. @type {{id: string, label: string, Component: ComponentType}[]} */
export const pages = [];

/** Shown above every page. @type {ComponentType[]} */
export const banners = [];

/** Shown at the end of a tensor's row in the tree. @type {ComponentType<{run: string, tensor: string}>[]} */
export const rowDecorations = [];

/** Shown under the chosen cell's value; `focus` is never null. @type {ComponentType<ViewProps>[]} */
export const cellPanels = [];
