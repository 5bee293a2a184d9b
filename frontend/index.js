/** The entry point: TensorBoard calls `render()` in an empty frame. */
import { followAddress } from "./address.js";
import { App } from "./app.js";
import { followRuns } from "./runs.js";
import { followTheme, stylesheetsLoaded } from "./theme.js";
import { h, render as mount } from "./vendor/preact.js";

export async function render() {
  document.documentElement.lang = "en";
  followTheme();
  followAddress();
  followRuns();
  await stylesheetsLoaded();
  mount(h(App, null), document.body);
  // Shortcuts need the focus, which a TensorBoard inside a notebook must not take.
  if (window.parent === window.top) window.focus();
}
