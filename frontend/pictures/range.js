/** The default colour range: all the values, less outliers that would wash out the rest. */
import { formatNumber } from "../format.js";

/** @import { Tile } from "./tile.js" */
/** @typedef {{min: number, max: number, least: number, sample: number[]}} Spread Of finite values; `least` is the least magnitude above 0. */

const SAMPLE_SIZE = 2048;
// Steps of this fraction spread evenly, and fall into no rhythm with rows or columns.
const GOLDEN = (Math.sqrt(5) - 1) / 2;
const FEW_VALUES = 64;
const SYMLOG_REACH = 30;

/** @param {Tile["values"]} layer @param {Tile["missing"]} missing */
function extremesOf(layer, missing) {
  let min = Infinity;
  let max = -Infinity;
  let least = Infinity;
  for (let place = 0; place < layer.length; place++) {
    const value = layer[place];
    const size = Math.abs(value);
    // Nearly all values fail this first test, which is what makes the loop quick.
    if (!(value < min || value > max || size < least) || size === Infinity || missing?.[place]) continue;
    if (value < min) min = value;
    if (value > max) max = value;
    if (size > 0 && size < least) least = size;
  }
  return [min, max, least];
}

/** @param {Tile} tile @returns {Spread} */
export function spreadOf({ lows, highs, missing }) {
  let [min, max, least] = [Infinity, -Infinity, Infinity];
  const sample = [];
  for (const layer of lows.byteOffset === highs.byteOffset ? [lows] : [lows, highs]) {
    const [low, high, small] = extremesOf(layer, missing);
    [min, max, least] = [Math.min(min, low), Math.max(max, high), Math.min(least, small)];
    for (let turn = 0; turn < Math.min(layer.length, SAMPLE_SIZE); turn++) {
      const place = layer.length > SAMPLE_SIZE ? Math.floor(((turn * GOLDEN) % 1) * layer.length) : turn;
      if (Number.isFinite(layer[place]) && !missing?.[place]) sample.push(layer[place]);
    }
  }
  return min > max ? { min: 0, max: 0, least, sample } : { min, max, least, sample };
}

/**
 * `min` and `max`, each pulled in if it lies farther from the middle 98% than that is wide.
 * Equal values count once, so that padding or a mask's fill does not pass for the bulk.
 * @param {number[]} sample @param {number} min @param {number} max
 */
function withoutOutliers(sample, min, max) {
  const distinct = new Float64Array(sample).sort().filter((value, at, sorted) => value !== sorted[at - 1]);
  if (distinct.length < 8) return [min, max];
  const tail = Math.ceil(distinct.length / 100);
  const [low, high] = [distinct[tail], distinct[distinct.length - 1 - tail]];
  const width = high - low;
  // The middle of a few values says little about how far the others may lie.
  const reach = width * Math.max(1, FEW_VALUES / distinct.length);
  const near = distinct.filter((value) => value >= low - reach / 2 && value <= high + reach / 2);
  return [min < low - reach ? near[0] : min, max > high + reach ? near[near.length - 1] : max];
}

/** Symmetric about zero for signed values; of magnitudes on the log scale. @param {Spread} spread @param {string} scale */
export function defaultRange({ min, max, least, sample }, scale) {
  if (scale === "log") return least === Infinity ? [1, 1] : [least, Math.max(-min, max)];
  let [low, high] = withoutOutliers(sample, min, max);
  if (scale === "symlog") {
    const reach = Math.max(-low, high) * SYMLOG_REACH;
    [low, high] = [Math.max(min, -reach), Math.min(max, reach)];
  }
  if (min < 0 && max > 0 && low <= 0 && high >= 0) return [-Math.max(-low, high), Math.max(-low, high)];
  return [low, high];
}

/** `least` digits, or more: enough to tell the ends of a range apart, and to spare thousands an exponent. @param {number} value @param {number} low @param {number} high */
export function digitsFor(value, low, high, least = 3) {
  const power = Math.floor(Math.log10(Math.abs(value)));
  const narrowness = high > low ? power - Math.floor(Math.log10(high - low)) : 0;
  return Math.min(17, Math.max(least, least - 1 + (narrowness || 0), power < 6 ? power + 2 : 0));
}

/** A value of a range, as briefly as tells it from the others. @param {number} value @param {number[]} range */
export const formatWithin = (value, [low, high]) => formatNumber(value, digitsFor(value, low, high));
