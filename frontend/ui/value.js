import { formatValue, INVISIBLE, markFor } from "../format.js";
import { Fragment, h } from "../vendor/preact.js";

/** @import { Wire } from "../format.js" */
/** @import { ComponentChildren } from "../vendor/preact.js" */

const MOST_CHARACTERS = 300;

/** @param {string} text */
const mark = (text) => h("span", { class: "mark" }, text);

/**
 * Text with its invisible characters marked. Spaces stay spaces, drawn by CSS, so that finding and copying work.
 * @param {string} text @returns {ComponentChildren}
 */
export function visibleText(text) {
  if (text === "") return mark('""');
  return text.split(INVISIBLE).map((part, position) => {
    if (position % 2 === 0) return part;
    return part === " " ? h("span", { class: "space" }, part) : mark(markFor(part));
  });
}

/** Any value on one line. Marks look unlike the text itself. @param {{value: Wire, dtype: string, digits?: number}} props */
export function Value({ value, dtype, digits }) {
  if (dtype !== "string" || value === null || Array.isArray(value)) {
    return h(Fragment, null, formatValue(value, dtype, digits));
  }
  const { text, length } = typeof value === "object" ? value : { text: String(value), length: undefined };
  if (text === undefined) return h("span", { class: "bytes" }, formatValue(value, dtype));
  const cut = length !== undefined || text.length > MOST_CHARACTERS;
  return h(Fragment, null, visibleText(text.slice(0, MOST_CHARACTERS)), cut && mark("…"));
}
