/** The Python that reads the slice on show. It runs the same code as the server, so it gives the same values. */
import { slicingText } from "../axes.js";
import { reducedAxes } from "../subject.js";

/** @import { Subject } from "../subject.js" */

/** @param {unknown} value */
const quoted = (value) => JSON.stringify(String(value));

/** Under --logdir_spec, a run's name starts with that of its logdir. @param {Record<string, unknown>} query @param {Record<string, string>} logdirs */
function opening({ run, tensor, step, write }, logdirs) {
  const root = Object.keys(logdirs).find((name) => `${run}/`.startsWith(`${name}/`)) ?? ".";
  const inside = root === "." ? run : String(run).slice(root.length + 1) || ".";
  const which = Object.entries({ step, write }).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}=${value === "all" ? quoted(value) : Number(value)}`,
  );
  return `tv.open(${quoted(logdirs[root])}).tensor(${[quoted(inside), quoted(tensor), ...which].join(", ")})`;
}

/** @param {Subject} subject @param {Record<string, string>} logdirs */
export function pythonFor(subject, logdirs) {
  const { query, description, selection } = subject;
  const { minus_run, minus_tensor, minus_step, reshape, part, reduce, within } = query;
  const other = { run: minus_run ?? query.run, tensor: minus_tensor ?? query.tensor, step: minus_step };
  const limits = within ? `, within=${quoted(within)}` : "";
  const expressions = [
    opening(query, logdirs),
    (minus_run ?? minus_tensor ?? minus_step) !== undefined && `x.minus(${opening(other, logdirs)})`,
    reshape && `x.reshape([${String(reshape).match(/-?\d+/g)?.map(Number).join(", ") ?? ""}])`,
    part && `x.part(${quoted(part)})`,
    reduce && `x.reduce(${quoted(reduce)}, over=[${reducedAxes(subject).join(", ")}]${limits})`,
  ].filter(Boolean);
  const lines = expressions.map((expression) => `x = ${expression}`).join("\n");
  return `import tensorboard_plugin_tensorview as tv\n${lines}${slicingText(selection, description.shape)}\n`;
}
