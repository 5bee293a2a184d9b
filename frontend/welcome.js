import { useRuns } from "./runs.js";
import { Message } from "./ui/status.js";
import { copyText } from "./ui/toast.js";
import { h } from "./vendor/preact.js";

/** What shows before any tensor is chosen. @param {{onPaste: () => void}} props */
export function Welcome({ onPaste }) {
  const { runs, indexing, logdirs, problems } = useRuns();
  if (runs.length > 0)
    return h(Message, { title: "Choose a tensor" }, h("p", null, "Open a run on the left, or press / to search."));
  if (indexing)
    return h(Message, { title: "Looking for tensors…" }, h("p", null, "They appear on the left as they are found."));
  const code = [
    "import tensorboard_plugin_tensorview as tv",
    `with tv.Writer(${JSON.stringify(`${Object.values(logdirs)[0] ?? "logs"}/run`)}) as writer:`,
    '    writer.add("x", [[1.0, 2.0], [3.0, 4.0]], step=0)',
  ].join("\n");
  return h(
    Message,
    { title: "No tensors yet" },
    problems.length > 0 &&
      h("p", { class: "error" }, "Some files could not be read: see the problems at the lower left."),
    h("p", null, "Run these lines, with any numpy, torch, JAX or TensorFlow value. It appears here at once."),
    h("pre", null, code),
    h(
      "div",
      { class: "row" },
      h("button", { class: "primary", onClick: () => copyText(code, "the lines") }, "Copy the lines"),
      h("button", { onClick: onPaste }, "Paste an array instead"),
    ),
    h("p", { class: "muted" }, "Files in the logdir open too: .npy, .npz, .safetensors, .pt, .h5, TFRecord and JSON."),
  );
}
