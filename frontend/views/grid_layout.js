/** How a slice lies in the grid: facet axes stack above one another as outer rows. */
import { axesWith, indexAt, positionOf, spanOf, subSpan } from "../axes.js";

/** @import { Cell, Role, Selection } from "../axes.js" */
/** @typedef {ReturnType<typeof gridLayout>} Layout */

const TILE_ROWS = 64;
const TILE_COLUMNS = 32;

/** @param {Selection} selection @param {readonly Role[]} roles */
export function gridLayout(selection, roles) {
  const spans = selection.map(spanOf);
  const rowAxes = [...axesWith(roles, "facet"), ...axesWith(roles, "row")];
  const columnAxis = roles.indexOf("column");

  /** @type {number[]} */
  const extents = spans.map((_, axis) => (axis === columnAxis ? TILE_COLUMNS : 1));
  let room = TILE_ROWS;
  for (const axis of rowAxes.toReversed()) {
    extents[axis] = Math.max(1, Math.min(room, spans[axis].count));
    room = Math.floor(room / extents[axis]);
  }

  /** The position in each axis's span. @param {number} row @param {number} column */
  function positionsAt(row, column) {
    const positions = spans.map((_, axis) => (axis === columnAxis ? column : 0));
    let rest = row;
    for (const axis of rowAxes.toReversed()) {
      positions[axis] = rest % spans[axis].count;
      rest = Math.floor(rest / spans[axis].count);
    }
    return positions;
  }

  const rowCount = rowAxes.reduce((count, axis) => count * spans[axis].count, 1);
  return {
    spans,
    rowAxes,
    columnAxis,
    positionsAt,
    rowCount: Math.min(rowCount, Number.MAX_SAFE_INTEGER),
    columnCount: spans[columnAxis]?.count ?? 1,
    /** @param {number} row @param {number} column @returns {Cell} */
    cellAt: (row, column) => positionsAt(row, column).map((position, axis) => indexAt(spans[axis], position)),
    /** The row and column of a cell of the slice. @param {Cell} cell */
    placeOf(cell) {
      const position = (/** @type {number} */ axis) => positionOf(spans[axis], cell[axis]);
      const row = rowAxes.reduce((outer, axis) => outer * spans[axis].count + position(axis), 0);
      return [row, columnAxis < 0 ? 0 : position(columnAxis)];
    },
    /** The tile that holds a cell, and the cell's positions in it. @param {number} row @param {number} column */
    locate(row, column) {
      const positions = positionsAt(row, column);
      const id = positions.map((position, axis) => Math.floor(position / extents[axis])).join();
      return { id, within: positions.map((position, axis) => position % extents[axis]) };
    },
    /** @param {string} id */
    tileSpans(id) {
      const tile = id.split(",").map(Number);
      return spans.map((span, axis) => subSpan(span, tile[axis] * extents[axis], extents[axis]));
    },
  };
}

/** Where positions fall among a block's values, which come in the tensor's order. @param {Selection} block @param {readonly number[]} positions */
export const offsetIn = (block, positions) =>
  block.reduce((outer, pick, axis) => outer * spanOf(pick).count + positions[axis], 0);
