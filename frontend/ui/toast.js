/** Brief messages at the foot of the page, and copying that reports through them. */
import { createStore } from "../store.js";
import { h } from "../vendor/preact.js";

const MS_PER_CHARACTER = 60;
const message = createStore("");
let timer = 0;

/** @param {string} text */
export function toast(text) {
  message.set(text);
  clearTimeout(timer);
  timer = setTimeout(() => message.set(""), 1500 + MS_PER_CHARACTER * text.length);
}

export function Toast() {
  return h("div", { class: "toast", role: "status" }, message.use());
}

/** @param {string | Promise<string>} text @param {string} what such as "the link" */
export async function copyText(text, what) {
  try {
    const content = await text;
    if (navigator.clipboard) await navigator.clipboard.writeText(content);
    else copyByCommand(content);
    toast(`Copied ${what}`);
  } catch (error) {
    toast(`Could not copy ${what}: ${/** @type {Error} */ (error).message}`);
  }
}

/** A TensorBoard reached over plain HTTP on another machine has no `navigator.clipboard`. @param {string} text */
function copyByCommand(text) {
  /** @param {ClipboardEvent} event */
  function fill(event) {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  }
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new Error("the browser refused. Try again.");
}
