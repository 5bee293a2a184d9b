/** Paints one tile into one pane. Blocks smaller than a pixel are merged by the overview's rule, never dropped. */
import { clamp } from "../axes.js";
import { formatNumber, isInexact } from "../format.js";
import { BELOW } from "./colour.js";
import { pixelOf, textWidth } from "./layout.js";
import { MARK_RADIUS } from "./marks.js";

/** @import { Colour } from "./colour.js" */
/** @import { Layout } from "./layout.js" */
/** @import { Tile } from "./tile.js" */
/** @typedef {{from: number, to: number, merge: number, count: number, start: number, pitch: number}} Run The blocks in view along a side, merged into `count` dots. */
/** @typedef {{kind: number, point: number[], tile: Tile, pane: number, place: number, cover: number}} Mark `cover` is its share of the patch. */

const MARK_SPACING = 2 * MARK_RADIUS;
const MISSING = -1;
const FEW_STORED = 500;
let image = new ImageData(1, 1);
const scratch = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(1, 1).getContext("2d"));

/** @param {Layout} layout @param {number} pane @param {Tile} tile @returns {Run[]} */
export function runsOf(layout, pane, tile) {
  return tile.sides.map(({ first, count, block }, side) => {
    const merge = Math.ceil(0.999 / (block * layout.cell[side]));
    const blocks = Math.ceil(count / block);
    const offset = (layout.first[side] - first) / block;
    const from = Math.floor(clamp(offset, 0, blocks) / merge) * merge;
    const to = Math.ceil(clamp(offset + layout.shown[side] / block, 0, blocks));
    const start = pixelOf(layout, pane, side, first + from * block);
    return { from, to, merge, count: Math.ceil((to - from) / merge), start, pitch: merge * block * layout.cell[side] };
  });
}

/** @param {number} value @param {number} rival */
const outranks = (value, rival) => Number.isNaN(value) || Math.abs(value) > Math.abs(rival);

/** For each dot, the place in the tile of the block that stands for it. @param {Tile} tile @param {number} plane @param {Run[]} runs */
export function chooseBlocks({ values, missing, sides, area }, plane, [rows, columns]) {
  const places = new Int32Array(rows.count * columns.count).fill(MISSING);
  const { from, to, merge } = columns;
  const stride = sides[1].stride;
  for (let row = rows.from; row < rows.to; row++) {
    let dot = Math.floor((row - rows.from) / rows.merge) * columns.count;
    let place = plane * area + row * sides[0].stride + from * stride;
    for (let column = from, merged = 0; column < to; column++, place += stride) {
      if (!missing?.[place]) {
        const rival = places[dot];
        if (rival === MISSING || outranks(values[place], values[rival])) places[dot] = place;
      }
      if (++merged < merge) continue;
      merged = 0;
      dot++;
    }
  }
  return places;
}

/** The row and column of a block. @param {Tile} tile @param {number} place */
export function blockAt({ sides, area }, place) {
  return sides.map(({ stride, count, block }) => Math.floor((place % area) / stride) % Math.ceil(count / block));
}

/** Colours the dots that are in range, and returns the others. @param {Uint32Array} pixels @param {Tile["values"]} values @param {Int32Array} places @param {Colour} colour */
function shadeDots(pixels, values, places, { line: { low, high, slope, offset }, pixels: palette, place }) {
  const others = [];
  for (let dot = 0; dot < pixels.length; dot++) {
    if (places[dot] === MISSING) continue;
    const value = values[places[dot]];
    const kind = value >= low && value <= high ? ((value - low) * slope + offset) | 0 : place(value);
    if (kind < BELOW) pixels[dot] = palette[kind];
    else others.push(dot);
  }
  return others;
}

/** Colours an image's dots, and returns those that are not finite. @param {Uint32Array} pixels @param {Tile["values"]} values @param {Int32Array[]} channels @param {(values: number[]) => number} pixel */
function blendDots(pixels, values, channels, pixel) {
  const others = [];
  const levels = channels.map(() => 0);
  for (let dot = 0; dot < pixels.length; dot++) {
    if (channels[0][dot] === MISSING) continue;
    for (let channel = 0; channel < levels.length; channel++) levels[channel] = values[channels[channel][dot]] ?? 0;
    if (levels.every(Number.isFinite)) pixels[dot] = pixel(levels);
    else others.push(dot);
  }
  return others;
}

/**
 * Paints the dots, and returns a mark for each kind of special colour in each small patch of the pane.
 * @param {CanvasRenderingContext2D} context @param {Layout} layout @param {number} pane @param {Tile} tile
 * @param {Colour} colour
 * @param {{planes: number[], pixel: (values: number[]) => number}} [blend] for images: the pane's channels
 */
export function paintCells(context, layout, pane, tile, colour, blend) {
  const runs = runsOf(layout, pane, tile);
  const [rows, columns] = runs;
  if (!rows.count || !columns.count) return [];
  const channels = (blend?.planes ?? [pane]).map((plane) => chooseBlocks(tile, plane, runs));
  // Allocating these anew for every frame costs as much as filling them.
  if (image.width !== columns.count || image.height !== rows.count) {
    image = new ImageData(columns.count, rows.count);
    Object.assign(scratch.canvas, { width: image.width, height: image.height });
  }
  const pixels = new Uint32Array(image.data.buffer).fill(0);
  const { values } = tile;
  /** @type {Map<number, Mark>} */
  const marks = new Map();

  /** @param {number} dot @param {number} place @param {number} kind */
  function mark(dot, place, kind) {
    const y = rows.start + (Math.floor(dot / columns.count) + 0.5) * rows.pitch;
    const x = columns.start + ((dot % columns.count) + 0.5) * columns.pitch;
    const patch = (Math.floor(y / MARK_SPACING) * 1024 + Math.floor(x / MARK_SPACING)) * 512 + kind;
    const found = marks.get(patch) ?? { kind, point: [y, x], tile, pane, place, cover: 0 };
    found.cover += (rows.pitch * columns.pitch) / MARK_SPACING ** 2;
    marks.set(patch, found);
  }

  for (const dot of blend
    ? blendDots(pixels, values, channels, blend.pixel)
    : shadeDots(pixels, values, channels[0], colour)) {
    const place = (channels.find((places) => !Number.isFinite(values[places[dot]] ?? 0)) ?? channels[0])[dot];
    const kind = colour.place(values[place]);
    pixels[dot] = colour.pixels[kind];
    mark(dot, place, kind);
  }
  // The few dots of a very sparse slice would be too small to see.
  const stored = tile.missing && !blend ? [...channels[0].keys()].filter((dot) => channels[0][dot] !== MISSING) : [];
  for (const dot of stored.length <= FEW_STORED ? stored : []) {
    const kind = colour.place(values[channels[0][dot]]);
    if (kind < BELOW) mark(dot, channels[0][dot], kind);
  }
  scratch.putImageData(image, 0, 0);
  /** @type {[number, number, number, number]} */
  const rectangle = [columns.start, rows.start, columns.count * columns.pitch, rows.count * rows.pitch];
  context.imageSmoothingEnabled = false;
  context.fillRect(...rectangle);
  context.drawImage(scratch.canvas, ...rectangle);
  return [...marks.values()];
}

/** Whether cells are large enough to hold their numbers. @param {Layout} layout */
export const holdsNumbers = ({ cell }) => cell[0] >= 16 && cell[1] >= 36;

/** The most digits that fit; nothing rather than a cut number. @param {number} value @param {string} dtype @param {number} width @param {number} digits */
function fittingText(value, dtype, width, digits) {
  const whole = !isInexact(dtype) && Number.isSafeInteger(value) ? [formatNumber(value)] : [];
  const rounded = [digits, 3, 2, 1].filter((count) => count <= digits).map((count) => formatNumber(value, count));
  const brief = value.toExponential(0);
  return [...whole, ...rounded, brief].find((text) => textWidth(text) <= width - 6) ?? "";
}

/** @param {CanvasRenderingContext2D} context @param {Layout} layout @param {number} pane @param {Tile} tile @param {Colour} colour @param {number} digits */
export function paintNumbers(context, layout, pane, tile, colour, digits) {
  if (tile.sides.some((side) => side.block > 1)) return;
  const runs = runsOf(layout, pane, tile);
  const [rows, columns] = runs;
  context.textAlign = "center";
  for (const [dot, place] of chooseBlocks(tile, pane, runs).entries()) {
    if (place === MISSING) continue;
    const value = tile.values[place];
    context.fillStyle = colour.styles[colour.place(value)].color;
    context.fillText(
      fittingText(value, tile.subject.description.dtype, columns.pitch, digits),
      columns.start + ((dot % columns.count) + 0.5) * columns.pitch,
      rows.start + (Math.floor(dot / columns.count) + 0.5) * rows.pitch,
    );
  }
}
