import { useLayoutEffect, useRef } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";

/** @import { ComponentChildren } from "../vendor/preact.js" */

/** A modal dialog, open while it is mounted. @param {{title: string, onClose: () => void, children?: ComponentChildren}} props */
export function Dialog({ title, onClose, children }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = h("button", { class: "quiet", "aria-label": "Close", onClick: () => dialog.current?.close() }, "✕");
  return h(
    "dialog",
    { ref: dialog, "aria-label": title, onClose },
    h("header", { class: "row" }, h("h2", { class: "grow" }, title), close),
    children,
  );
}
