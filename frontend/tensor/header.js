/** The tensor's name and facts, and the ways to take the view elsewhere. */
import { linkTo } from "../address.js";
import { request, routeUrl } from "../api.js";
import { formatShape } from "../format.js";
import { useRuns } from "../runs.js";
import { patched, stateStore } from "../state.js";
import { sliceParams } from "../subject.js";
import { copyText, toast } from "../ui/toast.js";
import { h } from "../vendor/preact.js";
import { pythonFor } from "./python.js";

/** @import { Params } from "../api.js" */
/** @import { Subject } from "../subject.js" */

const FORMATS = { npy: "NumPy (.npy)", csv: "CSV", json: "JSON" };

/** A refused download gives no reason, so the start of the answer is checked first. @param {Params} params */
async function save(params) {
  try {
    await (await request("export", params)).body?.cancel();
    Object.assign(document.createElement("a"), { href: routeUrl("export", params), download: "" }).click();
  } catch (error) {
    toast(`Could not export: ${/** @type {Error} */ (error).message}`);
  }
}

/** @param {Subject} subject */
function exportMenu(subject) {
  const choices = Object.entries(FORMATS).map(([format, label]) =>
    h("button", { class: "quiet", onClick: () => save({ ...sliceParams(subject), format }) }, label),
  );
  /** @param {MouseEvent} event */
  const close = (event) => /** @type {HTMLElement} */ (event.currentTarget).hidePopover();
  return [
    h(
      "button",
      { popovertarget: "export", disabled: !subject.description.has_values, title: "Save this slice" },
      "Export",
    ),
    h("div", { id: "export", class: "menu", popover: "auto", onClick: close }, choices),
  ];
}

/** @param {{subject: Subject}} props */
export function Header({ subject }) {
  const { query, description } = subject;
  const { logdirs } = useRuns();
  const { dtype, shape, layout, attributes, file } = description;
  const facts = Object.entries(attributes).map(
    ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  // A link names its step, so that it shows the same values after the run has gone on.
  const link = () => linkTo(patched(stateStore.get(), { step: query.step }));
  return h(
    "header",
    { class: "row tensor-header" },
    h(
      "div",
      { class: "grow" },
      h(
        "h1",
        { title: file ? `From ${file}` : undefined },
        query.run !== "." && h("span", { class: "muted" }, `${query.run} / `),
        query.tensor,
      ),
      h(
        "div",
        { class: "row wrap muted" },
        h("span", { class: "mono type" }, `${dtype} ${formatShape(shape)}`),
        [...(layout === "dense" ? [] : [layout]), ...facts].map((fact) =>
          h("span", { class: "chip clip", title: fact }, fact),
        ),
      ),
    ),
    h("button", { onClick: () => copyText(link(), "the link") }, "Copy link"),
    h(
      "button",
      { disabled: !description.has_values, onClick: () => copyText(pythonFor(subject, logdirs), "the Python") },
      "Copy Python",
    ),
    exportMenu(subject),
  );
}
