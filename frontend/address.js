/** Keeps the state in TensorBoard's address, as `#tensorview&tv.run=…`, beside the fields of its other tabs. */
import { stateStore } from "./state.js";

/** @import { State } from "./state.js" */

const TAB = "tensorview";
const PREFIX = "tv.";
// Browsers refuse history changes that come too fast.
const WRITE_INTERVAL_MS = 350;
const host = window.parent;

const hashParts = () => host.location.hash.slice(1).split("&");

/** @param {State} state */
const destination = ({ page, run, tensor, view }) => JSON.stringify([page, run, view === "records" || tensor]);

/** @returns {State} */
function readAddress() {
  const fields = [...new URLSearchParams(host.location.hash.slice(1))].filter(([name]) => name.startsWith(PREFIX));
  return Object.fromEntries(fields.map(([name, value]) => [name.slice(PREFIX.length), value]));
}

/** The address that brings back a state. @param {State} state */
export function linkTo(state) {
  const foreign = hashParts().filter((part) => part.includes("=") && !part.startsWith(PREFIX));
  const own = Object.entries(state).map(([name, value = ""]) => {
    return `${PREFIX}${name}=${encodeURIComponent(value).replace(/%2C|%2F|%3A/g, decodeURIComponent)}`;
  });
  return new URL(`#${[TAB, ...foreign, ...own].join("&")}`, host.location.href).href;
}

export function followAddress() {
  let timer = 0;
  let written = -Infinity;
  function write() {
    written = performance.now();
    if (window.innerHeight === 0) return;
    // Back returns to the tensor or page before, not through every move of a slider.
    const [before, state] = [readAddress(), stateStore.get()];
    const moved = before.tensor !== undefined && destination(before) !== destination(state);
    host.history[moved ? "pushState" : "replaceState"](host.history.state, "", linkTo(state));
  }
  stateStore.set(readAddress());
  stateStore.subscribe(() => {
    clearTimeout(timer);
    timer = setTimeout(write, written + WRITE_INTERVAL_MS - performance.now());
  });
  host.addEventListener("hashchange", () => {
    const state = readAddress();
    if (Object.keys(state).length > 0) stateStore.set(state);
  });
}
