/** The signs of NaN and the infinities, which differ in shape as well as in colour. */
import { BELOW, NAN, NEGINF, POSINF } from "./colour.js";

/** @import { Mark } from "./cells.js" */
/** @import { Colour } from "./colour.js" */

export const MARK_RADIUS = 7;
const CROWD = 60;
const SOLID_COVER = 0.4;
export const MARK_NAMES = new Map([
  [NAN, "NaN"],
  [POSINF, "+Inf"],
  [NEGINF, "-Inf"],
]);

/**
 * A disc for NaN, a triangle for an infinity and a square for a clipped or lone value, ringed to show on any colour.
 * @param {CanvasRenderingContext2D} context @param {Colour} colour @param {number} kind @param {number[]} point
 */
export function paintMark(context, colour, kind, [y, x], radius = MARK_RADIUS) {
  context.beginPath();
  if (kind === NAN) context.arc(x, y, radius * 0.85, 0, 2 * Math.PI);
  else if (kind < NAN) context.rect(x - radius, y - radius, 2 * radius, 2 * radius);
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

/** The marks of one common kind, less those in or beside a region that its colour fills. @param {Mark[]} marks */
function scattered(marks) {
  const solid = marks.filter((mark) => mark.cover > SOLID_COVER);
  return marks.filter(
    ({ point: [y, x] }) =>
      !solid.some(({ point }) => Math.abs(point[0] - y) + Math.abs(point[1] - x) < 5 * MARK_RADIUS),
  );
}

/**
 * Draws the marks that help, the rarest kind on top, and returns them. Finite values get one only if few and tiny.
 * @param {CanvasRenderingContext2D} context @param {Colour} colour @param {Mark[]} marks @param {boolean} tiny
 */
export function paintMarks(context, colour, marks, tiny) {
  const kinds = [...new Set(marks.map((mark) => mark.kind))].map((kind) => marks.filter((mark) => mark.kind === kind));
  kinds.sort((a, b) => b.length - a.length);
  return kinds.flatMap((all) => {
    const { kind } = all[0];
    if (kind < NAN && (!tiny || (kind >= BELOW && all.length > CROWD / 4))) return [];
    const drawn = all.length > CROWD ? scattered(all) : all;
    const radius = kind < NAN ? 3.5 : drawn.length > CROWD ? 2.5 : MARK_RADIUS;
    for (const { point } of drawn) paintMark(context, colour, kind, point, radius);
    return drawn;
  });
}
