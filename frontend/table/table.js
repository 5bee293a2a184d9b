/** A virtualised ARIA grid with a cursor, moved by mouse and keyboard. Its owner supplies what the cells hold. */
import { clamp } from "../axes.js";
import { addStylesheet } from "../theme.js";
import { Status } from "../ui/status.js";
import { useId, useRef } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";

/** @import { ComponentChildren } from "../vendor/preact.js" */
/** @import { Loaded } from "../request.js" */
/** @import { Viewport } from "./viewport.js" */
/** @typedef {{content?: ComponentChildren, kind?: string, title?: string, style?: object, selected?: boolean}} CellLook */

addStylesheet(import.meta.resolve("./table.css"));

export const ROW_HEIGHT = 24;
const CELL_PADDING = 17;
let characterWidth = 0;

/** Pixels that a cell needs for so many characters. @param {number} characters */
export function widthFor(characters) {
  if (!characterWidth) {
    const context = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
    context.font = `12px ${getComputedStyle(document.body).getPropertyValue("--mono")}`;
    characterWidth = context.measureText("0").width;
  }
  return Math.ceil(characters * characterWidth) + CELL_PADDING;
}

/**
 * Where a key takes the cursor, before clamping.
 * @param {KeyboardEvent} event @param {readonly number[]} cursor @param {Viewport} viewport
 * @returns {number[] | undefined}
 */
function keyTarget(event, [row, column], { rows, columns }) {
  const far = event.ctrlKey || event.metaKey;
  const stride = far ? Infinity : 1;
  const [down, right] = event.altKey ? [0, Math.max(1, columns.visible.length - 1)] : [rows.visible.length - 1, 0];
  return {
    ArrowUp: [row - stride, column],
    ArrowDown: [row + stride, column],
    ArrowLeft: [row, column - stride],
    ArrowRight: [row, column + stride],
    PageUp: [row - down, column - right],
    PageDown: [row + down, column + right],
    Home: [far ? 0 : row, 0],
    End: [far ? Infinity : row, Infinity],
  }[event.key];
}

/**
 * @param {object} props
 * @param {string} props.label
 * @param {Viewport} props.viewport
 * @param {{loaded: Loaded<unknown>, stale: boolean}} props.data
 * @param {ComponentChildren} props.corner
 * @param {(row: number) => CellLook} props.rowHeader
 * @param {(column: number) => CellLook} props.columnHeader
 * @param {(row: number, column: number) => CellLook} props.cell
 * @param {readonly number[] | null} props.cursor
 * @param {(row: number, column: number, extend: boolean) => void} props.onMove
 * @param {() => void} [props.onOpen] Enter, or a double click.
 * @param {Record<string, () => void>} [props.commands] By the letter pressed with Ctrl or Cmd.
 */
export function Table(props) {
  const { viewport, data, cursor, onMove, onOpen } = props;
  const { rows, columns } = viewport;
  const cursorId = useId();
  const dragging = useRef(false);

  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    const command = event.ctrlKey || event.metaKey ? props.commands?.[event.key.toLowerCase()] : undefined;
    const from = cursor ?? [rows.visible[0], columns.visible[0]];
    const to = keyTarget(event, from, viewport);
    if (command) command();
    else if (event.key === "Enter" && cursor) onOpen?.();
    else if (!to) return;
    else {
      // The first arrow only places the cursor.
      const [row, column] = !cursor && event.key.startsWith("Arrow") && !event.ctrlKey ? from : to;
      onMove(clamp(row, 0, rows.count - 1), clamp(column, 0, columns.count - 1), event.shiftKey);
    }
    event.preventDefault();
  }

  /** @param {PointerEvent} event @param {boolean} extend */
  function moveToPointer(event, extend) {
    const box = /** @type {HTMLElement} */ (viewport.ref.current).getBoundingClientRect();
    const [row, column] = [rows.indexAt(event.clientY - box.top), columns.indexAt(event.clientX - box.left)];
    if (event.type === "pointerdown" || row !== cursor?.[0] || column !== cursor[1]) onMove(row, column, extend);
  }

  /** Half a number reads as another number. @param {number} column */
  function isCutByEdge(column) {
    const [start, size, room] = [columns.startOf(column), columns.sizeOf(column), columns.size - columns.inset];
    return size < room / 2 && (start < -CELL_PADDING / 2 || start + size > room + CELL_PADDING / 2);
  }

  /** @param {string} role @param {number} column -1 for the row headers @param {CellLook} look @param {boolean} current */
  function box(role, column, { content, kind = "", title, style, selected }, current) {
    const place =
      column < 0
        ? { left: 0, width: columns.inset }
        : { left: columns.inset + columns.startOf(column), width: columns.sizeOf(column) };
    return h(
      "div",
      {
        key: column,
        role: /** @type {"gridcell"} */ (role),
        id: current && role === "gridcell" ? cursorId : undefined,
        class: `${kind}${current ? " current" : ""}${column >= 0 && isCutByEdge(column) ? " cut" : ""}`,
        style: { ...style, ...place },
        title,
        "aria-colindex": column + 2,
        "aria-selected": selected,
      },
      content,
    );
  }

  const head = h(
    "div",
    { key: -1, role: "row", class: "head", "aria-rowindex": 1, style: { height: rows.inset } },
    box("columnheader", -1, { content: props.corner, kind: "corner" }, false),
    columns.visible.map((column) => box("columnheader", column, props.columnHeader(column), column === cursor?.[1])),
  );
  const body = rows.visible.map((row) =>
    h(
      "div",
      { key: row, role: "row", "aria-rowindex": row + 2, style: { top: rows.inset + rows.startOf(row) } },
      box("rowheader", -1, props.rowHeader(row), row === cursor?.[0]),
      columns.visible.map((column) => {
        return box("gridcell", column, props.cell(row, column), row === cursor?.[0] && column === cursor[1]);
      }),
    ),
  );
  const grid = {
    role: "grid",
    class: data.stale ? "scroller stale" : "scroller",
    "aria-label": props.label,
    "aria-busy": data.loaded.loading,
    "aria-rowcount": rows.count + 1,
    "aria-colcount": columns.count + 1,
    "aria-activedescendant": cursor ? cursorId : undefined,
    onKeyDown,
    onDblClick: (/** @type {MouseEvent} */ event) => inCell(event) && onOpen?.(),
    onPointerDown: (/** @type {PointerEvent} */ event) => {
      dragging.current = event.button === 0 && inCell(event);
      if (dragging.current) moveToPointer(event, event.shiftKey);
    },
    onPointerMove: (/** @type {PointerEvent} */ event) => {
      dragging.current &&= event.buttons === 1;
      // Capturing keeps the drag alive outside the grid, and as the cell under the hand scrolls away.
      if (!dragging.current || (!event.movementX && !event.movementY)) return;
      if (!inCell(event)) viewport.ref.current?.setPointerCapture(event.pointerId);
      moveToPointer(event, true);
    },
  };
  return h("div", { class: "table" }, h(Status, { of: data.loaded }), viewport.frame(grid, [head, ...body]));
}

/** @param {Event} event */
const inCell = (event) => Boolean(/** @type {Element} */ (event.target).closest('[role="gridcell"]'));
