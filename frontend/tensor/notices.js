/** What a reader must know about the step on show. */
import { formatValue } from "../format.js";
import { update } from "../state.js";
import { Message } from "../ui/status.js";
import { Fragment, h } from "../vendor/preact.js";
import { stepsWithValues } from "./load.js";
import { NO_PLACE, NO_REDUCTION } from "./place.js";
import { goToStep } from "./step_control.js";

/** @import { Shown } from "./load.js" */

const COUNTS = { nan: "NaN", posinf: "+Inf", neginf: "-Inf", zero: "zeros" };
const FIGURES = { min: "min", max: "max", mean: "mean", std: "std" };
// A device may have summed in float32.
const FIGURE_DIGITS = 4;

/** @param {{shown: Shown}} props */
export function Notices({ shown: { query, description, state } }) {
  const { step, write, writes, notes } = description;
  const sentences = [...notes];
  if (state.step !== undefined && state.step !== String(query.step)) {
    sentences.unshift(`This tensor has no step ${state.step}, so step ${step} is shown.`);
  }
  /** @param {string} label @param {number} to */
  const open = (label, to) =>
    h("button", { class: "link", onClick: () => update({ step, write: to === writes - 1 ? null : to }) }, label);
  return h(
    Fragment,
    null,
    sentences.map((sentence) => h("p", { class: "notice" }, sentence)),
    writes > 1 &&
      h(
        "p",
        { class: "notice row wrap" },
        `Step ${step} was written ${writes} times, as when a run is resumed. This is write ${write + 1} of ${writes}.`,
        write > 0 && open("Open the earlier write", write - 1),
        write < writes - 1 && open("Open the later write", write + 1),
      ),
  );
}

/** In place of a view, at a step without values. A note says why. @param {{shown: Shown}} props */
export function StatisticsOnly({ shown: { query, description, steps } }) {
  const { step, summary } = description;
  const stored = stepsWithValues(steps);
  const near = [stored.findLast((each) => each < step), stored.find((each) => each > step)].filter(
    (each) => each !== undefined,
  );
  const facts = Object.entries({ ...COUNTS, ...FIGURES }).map(([name, label]) => {
    const value = summary?.[name] ?? null;
    const digits = name in FIGURES ? FIGURE_DIGITS : undefined;
    return value !== null && [h("dt", null, label), h("dd", { class: "mono" }, formatValue(value, "float64", digits))];
  });
  return h(
    Message,
    { title: summary ? `Step ${step} has statistics only` : "This tensor holds no values" },
    h("dl", { class: "facts" }, facts),
    h(
      "div",
      { class: "row" },
      near.map((each) => h("button", { onClick: () => goToStep(each) }, `Open step ${each}, which has values`)),
      query.reduce && h("button", { onClick: () => update({ ...NO_PLACE, ...NO_REDUCTION }) }, "Undo the reduction"),
    ),
  );
}
