/** Moving from one tensor to another. */
import { openTensor, stateStore, update } from "../state.js";
import { listingsStore, recordsAround } from "./listings.js";

/** @param {string} [run] @param {string} [tensor] */
const entryOf = (run = "", tensor = "") =>
  listingsStore
    .get()
    .get(run)
    ?.tensors.find(({ name }) => name === tensor);

/** A tensor like the one on show keeps the whole view, which is how layers and runs are compared. @param {string} run @param {string} tensor */
export function switchTensor(run, tensor) {
  const state = stateStore.get();
  const [from, to] = [entryOf(state.run, state.tensor), entryOf(run, tensor)];
  const alike = from && to && from.dtype === to.dtype && String(from.shape) === String(to.shape);
  const ofOneTensor = { page: null, write: null, minus_run: null, minus_tensor: null, minus_step: null };
  if (alike && state.view !== "records") update({ run, tensor, ...ofOneTensor });
  else openTensor(run, tensor);
}

/** Opens the table of the batch of tf.Examples at `path`. @param {string} run @param {string} path */
export function openRecords(run, path) {
  const first = recordsAround(run, `${path}/`)?.features[0];
  if (first) openTensor(run, first.name, { view: "records" });
}
