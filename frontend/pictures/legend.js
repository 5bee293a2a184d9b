/** The colour bar, and a key to the special colours that are in view. */
import { themeColour } from "../theme.js";
import { ABOVE, BELOW } from "./colour.js";
import { LINE } from "./layout.js";
import { MARK_NAMES, paintMark } from "./marks.js";
import { formatWithin } from "./range.js";
import { roundStep } from "./ticks.js";

/** @import { Colour } from "./colour.js" */

const BAR_WIDTH = 12;

/** The stripes behind cells that are not stored. @param {CanvasRenderingContext2D} context */
export function hatch(context) {
  const swatch = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(8, 8).getContext("2d"));
  Object.assign(swatch, { fillStyle: themeColour("--background") }).fillRect(0, 0, 8, 8);
  swatch.fillStyle = themeColour("--border");
  for (let step = 0; step < 8; step++) swatch.fillRect(step, 7 - step, 2, 1);
  return context.createPattern(swatch.canvas, "repeat") ?? "";
}

/** Values to write on the bar, the most wanted first. @param {number} low @param {number} high @param {string} scale */
function barTicks(low, high, scale) {
  const ticks = [high, low, 0];
  const step = roundStep(high / 5 - low / 5);
  const power = Math.floor(Math.log10(Math.max(-low, high)));
  for (let turn = 0; turn < (scale === "linear" ? 6 : 40); turn++) {
    if (scale === "linear") ticks.push(Number(((Math.ceil(low / step) + turn) * step).toPrecision(15)));
    else ticks.push(Number(`1e${power - turn}`), -Number(`1e${power - turn}`));
  }
  return ticks.filter((value) => value >= low && value <= high);
}

/** @param {CanvasRenderingContext2D} context @param {Colour} colour @param {number[]} corner @param {number} height */
function paintBar(context, colour, [top, left], height) {
  const [low, high] = colour.range ?? [0, 0];
  const [from, to] = [colour.fraction(low), colour.fraction(high)];
  for (let y = 0; y < height; y++) {
    context.fillStyle = colour.styles[Math.round((to - ((to - from) * y) / height) * (colour.steps - 1))].background;
    context.fillRect(left, top + y, BAR_WIDTH, 1);
  }
  Object.assign(context, { strokeStyle: themeColour("--border"), lineWidth: 1, fillStyle: themeColour("--text") });
  context.strokeRect(left - 0.5, top - 0.5, BAR_WIDTH + 1, height + 1);
  /** @type {number[]} */
  const taken = [];
  for (const value of barTicks(low, high, colour.scale)) {
    const y = top + (to > from ? (to - colour.fraction(value)) / (to - from) : 0.5) * (height - 1);
    if (taken.some((other) => Math.abs(other - y) < LINE)) continue;
    taken.push(y);
    context.fillRect(left + BAR_WIDTH, Math.round(y), 3, 1);
    context.fillText(formatWithin(value || 0, [low, high]), left + BAR_WIDTH + 6, y, 60);
  }
}

/**
 * @param {CanvasRenderingContext2D} context @param {Colour} colour @param {number[]} corner
 * @param {{height: number, seen: Set<number>, missing: boolean, title: string}} key A height of 0 leaves out the bar.
 */
export function paintLegend(context, colour, [top, left], { height, seen, missing, title }) {
  context.textAlign = "left";
  let y = top;
  /** @param {string} text @param {string | CanvasPattern} [fill] */
  function entry(text, fill) {
    if (fill) Object.assign(context, { fillStyle: fill }).fillRect(left, y, BAR_WIDTH, BAR_WIDTH);
    Object.assign(context, { fillStyle: themeColour("--muted") }).fillText(text, left + BAR_WIDTH + 6, y + 6);
    y += LINE + 4;
  }
  if (height) {
    paintBar(context, colour, [top, left], height);
    y += height + 12;
  }
  if (title) entry(title);
  if (seen.has(ABOVE)) entry("above range", colour.styles[ABOVE].background);
  if (seen.has(BELOW)) entry("below range", colour.styles[BELOW].background);
  for (const [kind, name] of MARK_NAMES) {
    if (!seen.has(kind)) continue;
    paintMark(context, colour, kind, [y + 6, left + 6], 5.5);
    entry(name);
  }
  if (missing) entry("not stored", hatch(context));
}
