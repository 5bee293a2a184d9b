/** The signs of NaN and the infinities, which differ in shape as well as in colour. */
import { NAN, NEGINF, POSINF } from "./colour.js";

/** @import { Colour } from "./colour.js" */

export const MARK_RADIUS = 7;
export const MARK_NAMES = new Map([
  [NAN, "NaN"],
  [POSINF, "+Inf"],
  [NEGINF, "-Inf"],
]);

/**
 * A disc for NaN and a triangle that points to an infinity, ringed in white and black to show on any colour.
 * @param {CanvasRenderingContext2D} context @param {Colour} colour @param {number} kind @param {number[]} point
 */
export function paintMark(context, colour, kind, [y, x], radius = MARK_RADIUS) {
  context.beginPath();
  if (kind === NAN) context.arc(x, y, radius * 0.85, 0, 2 * Math.PI);
  else {
    const tip = kind === POSINF ? -radius : radius;
    context.moveTo(x, y + tip);
    context.lineTo(x - radius, y - tip * 0.7);
    context.lineTo(x + radius, y - tip * 0.7);
  }
  context.closePath();
  context.lineJoin = "round";
  Object.assign(context, { strokeStyle: "#000", lineWidth: radius * 0.8 }).stroke();
  Object.assign(context, { strokeStyle: "#fff", lineWidth: radius * 0.5 }).stroke();
  Object.assign(context, { fillStyle: colour.styles[kind].background }).fill();
}
