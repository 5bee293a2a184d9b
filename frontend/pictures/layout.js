/** Where the panes of a picture lie, and which cells they show. Pairs are [rows, columns], that is [y, x]. */
import { clamp } from "../axes.js";
import { formatLabel } from "../format.js";
import { countOf } from "./tile.js";

/** @import { Side, Tile } from "./tile.js" */
/** @typedef {{size: number, first: number[]} | null} Zoom The least side of a cell, and the position at the top left; null for the whole. */
/** @typedef {ReturnType<typeof layOut>} Layout */

export const FONT = "11px Roboto, sans-serif";
export const LINE = 16;
export const LEGEND_WIDTH = 96;
export const LARGEST_CELL = 64;
export const LONGEST_LABEL = 110;
const SMALLEST_PANE = 56;
const GAP = 8;
const ruler = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(1, 1).getContext("2d"));
ruler.font = FONT;

/** @param {string} text */
export const textWidth = (text) => ruler.measureText(text).width;

/** The width of an axis's widest tick. @param {Tile} tile @param {Side} side */
function tickWidth({ subject: { description } }, { axis, labels }) {
  if (!description.labelled.includes(axis)) return textWidth(String(description.shape[axis]));
  const widest = labels ? Math.max(...labels.map((label) => textWidth(formatLabel(label)))) : LONGEST_LABEL;
  // In coarse steps, so that the picture keeps still when the labels change with the step.
  return Math.min(LONGEST_LABEL, Math.ceil(widest / 16) * 16);
}

/** The cell at which a plane fits a box: square, unless that would leave a sliver. @param {number[]} counts @param {number[]} box @param {boolean} square */
function fittedCell(counts, box, square) {
  const stretched = counts.map((count, side) => Math.min(box[side] / count, LARGEST_CELL));
  const least = Math.min(...stretched);
  return square || Math.max(...stretched) / least < 2.5 ? [least, least] : stretched;
}

/**
 * @param {Tile} tile of the whole slice
 * @param {{across: number, count: number}} panes `across` is 0 where they may wrap freely
 * @param {{width: number, height: number}} size @param {Zoom} zoom @param {boolean} square
 */
export function layOut(tile, panes, size, zoom, square) {
  const counts = tile.sides.map(({ axis }) => countOf(tile.subject, axis));
  const tickWidths = tile.sides.map((side) => tickWidth(tile, side));
  const labelled = tile.subject.description.labelled.includes(tile.sides[1].axis);
  const gap = [panes.count > 1 ? LINE + 4 : 0, panes.count > 1 ? GAP : 0];
  const origin = [gap[0] + GAP, Math.ceil(tickWidths[0]) + LINE + 2 * GAP];
  const foot = (labelled ? tickWidths[1] : 0) + 2 * LINE + GAP;
  const room = [size.height - origin[0] - foot, size.width - origin[1] - LEGEND_WIDTH];

  /** @param {number} across */
  function arrange(across) {
    const grid = [Math.ceil(panes.count / across), across];
    const box = grid.map((count, side) =>
      Math.max(SMALLEST_PANE, Math.floor((room[side] + gap[side]) / count - gap[side])),
    );
    return { grid, box, merit: Math.min(...box.map((length, side) => length / Math.sqrt(counts[side]))) };
  }
  const mostAcross = clamp(Math.floor((room[1] + GAP) / (SMALLEST_PANE + GAP)), 1, panes.count);
  const choices = Array.from({ length: mostAcross }, (_, index) => arrange(mostAcross - index));
  const wrapped = choices.reduce((best, choice) => (choice.merit > best.merit ? choice : best));
  const { grid, box } = panes.across && panes.across <= mostAcross ? arrange(panes.across) : wrapped;

  const fitted = fittedCell(counts, box, square);
  const cell = fitted.map((length) => Math.max(length, zoom?.size ?? 0));
  const pane = counts.map((count, side) => Math.min(box[side], count * cell[side]));
  const shown = pane.map((length, side) => length / cell[side]);
  const first = counts.map((count, side) => clamp(zoom?.first[side] ?? 0, 0, count - shown[side]));
  const pitch = pane.map((length, side) => Math.ceil(length) + gap[side]);
  const end = origin.map((start, side) => start + grid[side] * pitch[side] - gap[side]);
  const corners = Array.from({ length: panes.count }, (_, index) =>
    [Math.floor(index / grid[1]), index % grid[1]].map((place, side) => origin[side] + place * pitch[side]),
  );
  const extent = [Math.ceil(Math.max(end[0] + foot, Math.min(size.height, 320))), size.width];
  return { counts, tickWidths, grid, fitted, cell, pane, shown, first, origin, end, foot, corners, extent };
}

/** The pane under a point, and the position there; null between panes. @param {Layout} layout @param {number[]} point */
export function paneAt({ corners, pane, cell, first }, point, margin = 0) {
  const index = corners.findIndex((corner) =>
    corner.every((start, side) => point[side] >= start - margin && point[side] < start + pane[side] + margin),
  );
  if (index < 0) return null;
  const offset = point.map((at, side) => clamp(at - corners[index][side], 0, pane[side] - cell[side] / 1000));
  return { index, offset, position: offset.map((length, side) => first[side] + length / cell[side]) };
}

/** The pixel of a position along one side of a pane. @param {Layout} layout @param {number} pane @param {number} side @param {number} position */
export function pixelOf({ corners, first, cell }, pane, side, position) {
  return corners[pane][side] + (position - first[side]) * cell[side];
}

/**
 * The zoom that makes cells `factor` times as large and keeps the point at `offset` in a pane still.
 * Stretched cells grow on their short side first. @param {Layout} layout @param {number} factor @returns {Zoom}
 */
export function zoomed({ cell, fitted, first, pane }, factor, offset = pane.map((length) => length / 2)) {
  const size = Math.min(Math.min(...cell) * factor, LARGEST_CELL);
  if (size <= Math.min(...fitted)) return null;
  const next = fitted.map((length) => Math.max(length, size));
  return { size, first: first.map((at, side) => at + offset[side] / cell[side] - offset[side] / next[side]) };
}

/** The zoom that puts a cell in the middle, with cells of at least `size`. @param {Layout} layout @param {number[]} position @param {number} size @returns {Zoom} */
export function centredOn({ fitted, pane }, position, size) {
  return { size, first: position.map((at, side) => at + 0.5 - pane[side] / Math.max(fitted[side], size) / 2) };
}
