/** Slices as grey, RGB or RGBA images, with their channels first or last and a batch as facets. */
import { clamp, wholeAxis } from "../axes.js";
import { isComplex } from "../format.js";
import { stateStore, update, useViewState } from "../state.js";
import { Select } from "../ui/select.js";
import { useMemo } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";
import { heldRange } from "./colour.js";
import { HeatmapView } from "./heatmap.js";
import { spreadOf } from "./range.js";
import { countOf, spansOf } from "./tile.js";

/** @import { Role } from "../axes.js" */
/** @import { Subject, View, ViewProps } from "../subject.js" */
/** @import { Tile } from "./tile.js" */

const CHANNEL_COUNTS = [3, 4, 1];
const FIRST_BATCH = 64;
const SMALLEST_PHOTO = 16;

/** Where axes of these lengths may have their channels, the likeliest first. @param {readonly number[]} lengths */
function channelPlaces(lengths) {
  const ends = lengths.length < 3 ? [] : Object.entries({ last: lengths.at(-1), first: lengths.at(-3) });
  return [...CHANNEL_COUNTS.flatMap((count) => ends.filter((end) => end[1] === count).map((end) => end[0])), "none"];
}

/** @param {Subject} subject @param {string} [wanted] */
function axesOf(subject, wanted) {
  const spans = spansOf(subject);
  const places = channelPlaces(spans.map((axis) => countOf(subject, axis)));
  const place = places.find((name) => name === wanted) ?? places[0];
  const channel = place === "none" ? -1 : spans[spans.length - (place === "last" ? 1 : 3)];
  const plane = spans.filter((axis) => axis !== channel).slice(-2);
  const [row, column] = subject.roles.indexOf("row") > subject.roles.indexOf("column") ? plane.toReversed() : plane;
  return { places, place, channel, row, column };
}

/** Black to white is 0 to 1 or 0 to 255 where the values allow, else all of their range. @param {Tile} tile */
function naturalRange(tile) {
  const { min, max } = spreadOf(tile);
  if (tile.subject.description.dtype === "uint8" && max > 1) return [0, 255];
  return min >= 0 && max <= 1 ? [0, 1] : [min, max];
}

/** @param {number[]} range @returns {(values: number[]) => number} */
function blender([low, high]) {
  /** @param {number} value */
  const level = (value) => Math.round(255 * clamp((value - low) / (high - low || 1), 0, 1));
  return ([red, green = red, blue = red, alpha]) =>
    level(red) | (level(green) << 8) | (level(blue) << 16) | ((alpha === undefined ? 255 : level(alpha)) << 24);
}

/** @param {Subject} subject @returns {Role[]} */
function rolesOf(subject) {
  const { row, column } = axesOf(subject, stateStore.get().channels);
  return subject.roles.map((role, axis) => {
    if (role === "index") return role;
    return axis === row ? "row" : axis === column ? "column" : "facet";
  });
}

/** @param {ViewProps} props */
function ImageView(props) {
  const { channels, limits } = useViewState();
  const { places, place } = axesOf(props.subject, channels);
  const image = useMemo(
    () => ({
      channelAxis: (/** @type {Subject} */ subject) => axesOf(subject, channels).channel,
      pixel: (/** @type {Tile} */ tile) => blender(heldRange(limits, "linear") ?? naturalRange(tile)),
    }),
    [channels, limits],
  );
  /** @type {[string, string][]} */
  const options = places.map((name) => [name, name === "none" ? "Grey" : `Channels ${name}`]);
  return h(
    HeatmapView,
    { ...props, subject: { ...props.subject, roles: rolesOf(props.subject) }, image },
    places.length > 1 &&
      h(Select, { label: "Channels", value: place, options, onChange: (channels) => update({ channels }) }),
  );
}

/** @param {Subject} subject */
const isReal = ({ description: { dtype } }) => dtype !== "string" && !isComplex(dtype);

/** @type {View} */
export const imageView = {
  id: "image",
  label: "Image",
  Component: ImageView,
  roles: rolesOf,
  fits: (subject) => isReal(subject) && spansOf(subject).length >= 2,
  suits({ description: { shape, dtype, axes, labelled } }) {
    const [place] = channelPlaces(shape);
    const [channels, height, width] = place === "last" ? [-1, -3, -2] : [-3, -2, -1];
    if (place === "none" || shape.length > 4 || labelled.length) return false;
    const [short, long] = [shape.at(height) ?? 0, shape.at(width) ?? 0].sort((a, b) => a - b);
    if (short < SMALLEST_PHOTO) return false;
    // Four attention heads, or a batch of one, have an image's shape too.
    const name = axes.at(channels);
    return name
      ? /^(c|rgba?|colou?rs?|channels?)$/i.test(name)
      : dtype === "uint8" || (shape.at(channels) === 3 && long < 2 * short);
  },
  select({ description: { shape } }) {
    const batch = shape.length - (channelPlaces(shape)[0] === "none" ? 3 : 4);
    return shape.map((length, axis) => {
      return axis < batch ? { index: 0 } : wholeAxis(axis === batch ? Math.min(length, FIRST_BATCH) : length);
    });
  },
};
