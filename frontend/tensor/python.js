/** The Python that reads the slice on show. */
import { slicingText } from "../axes.js";

/** @import { Query, Subject } from "../subject.js" */

/** @type {Record<string, string>} */
const EXPRESSIONS = {
  magnitude: "np.abs(x)",
  phase: "np.angle(x)",
  real: "x.real",
  imaginary: "x.imag",
  absmax: "np.abs(x).max(AXES)",
  l2: "np.sqrt((np.abs(x) ** 2).sum(AXES))",
  nonfinite: "(~np.isfinite(x)).sum(AXES)",
};
// Sums and differences of narrow types would round or overflow.
const WIDEN = 'x.astype(np.result_type(x.dtype, "f8"))';

/** Under --logdir_spec, a run's name starts with that of its logdir. @param {Query} query @param {Record<string, string>} logdirs */
function readWhole({ run, tensor, step, write }, logdirs) {
  const root = Object.keys(logdirs).find((name) => `${run}/`.startsWith(`${name}/`)) ?? ".";
  const inside = root === "." ? run : run.slice(root.length + 1) || ".";
  const logs = `tv.open(${JSON.stringify(logdirs[root])})`;
  const names = `${JSON.stringify(inside)}, ${JSON.stringify(tensor)}`;
  if (step === "all") return `np.stack([${logs}.tensor(${names}, step)[...] for step in ${logs}.steps(${names})])`;
  const which = Object.entries({ step, write }).filter(([, value]) => value !== undefined);
  return `${logs}.tensor(${[names, ...which.map(([name, value]) => `${name}=${Number(value)}`)].join(", ")})`;
}

/** The entries of `within` on the reduced axes, as slices that keep the axis. @param {string} within @param {number[]} axes @param {number} rank */
function limits(within, axes, rank) {
  /** @type {string[]} */
  const entries = within.replaceAll(/\s/g, "").match(/\.{3}|[-+\d:]+/g) ?? [];
  const spelled = entries.flatMap((entry) => (entry === "..." ? Array(rank - entries.length + 1).fill(":") : entry));
  const asSlice = (/** @type {string} */ entry) =>
    entry.includes(":") ? entry : `${entry}:${Number(entry) + 1 || ""}`;
  return spelled.map((entry, axis) => (axes.includes(axis) ? asSlice(entry) : ":")).join(", ");
}

/** The expressions that make the tensor on show from `x`. The server has checked every field. @param {Subject} subject @param {Record<string, string>} logdirs */
function transforms({ query, description }, logdirs) {
  const { minus_run, minus_tensor, minus_step, reshape, part, reduce, over, within } = query;
  const expressions = [];
  if (minus_run ?? minus_tensor ?? minus_step) {
    const other = {
      run: String(minus_run ?? query.run),
      tensor: String(minus_tensor ?? query.tensor),
      step: minus_step,
    };
    expressions.push(`${WIDEN} - ${readWhole(other, logdirs)}[...]`);
  }
  if (reshape) expressions.push(`x.reshape(${reshape})`);
  if (part) expressions.push(EXPRESSIONS[part]);
  if (reduce) {
    const axes = over ? String(over).split(",").map(Number) : [...description.shape.keys()];
    if (within) expressions.push(`x[${limits(String(within), axes, description.shape.length)}]`);
    const reduction = EXPRESSIONS[reduce] ?? `x.${reduce}(AXES)`;
    expressions.push(WIDEN, reduction.replace("AXES", `axis=(${axes.join(", ")},), keepdims=True`));
  }
  return expressions;
}

/** @param {Subject} subject @param {Record<string, string>} logdirs */
export function pythonFor(subject, logdirs) {
  const slice = slicingText(subject.selection, subject.description.shape);
  const whole = readWhole(subject.query, logdirs);
  const later = transforms(subject, logdirs);
  const expressions = later.length > 0 ? [`${whole}[...]`, ...later, `x${slice}`] : [whole + slice];
  const numpy = later.length > 0 || subject.query.step === "all" ? ["import numpy as np"] : [];
  return [...numpy, "import tensorboard_plugin_tensorview as tv", ...expressions.map((each) => `x = ${each}`), ""].join(
    "\n",
  );
}
