/** Follows TensorBoard's light or dark theme, and loads stylesheets. */
import { createStore } from "./store.js";

const darkStore = createStore(false);
/** A hook, for canvases that must paint again when the theme changes. */
export const useDark = darkStore.use;

export function followTheme() {
  const host = window.parent.document.body;
  const apply = () => darkStore.set(document.documentElement.classList.toggle("dark", host.matches(".dark-mode")));
  new MutationObserver(apply).observe(host, { attributeFilter: ["class"] });
  apply();
}

/** A variable of theme.css, such as `--text`. @param {string} name */
export const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

/** @type {Promise<unknown>[]} */
const stylesheets = [];

/** Call at a module's top level, with `import.meta.resolve("./name.css")`. @param {string} href */
export function addStylesheet(href) {
  const link = Object.assign(document.createElement("link"), { rel: "stylesheet", href });
  stylesheets.push(new Promise((settle) => Object.assign(link, { onload: settle, onerror: settle })));
  document.head.append(link);
}

export const stylesheetsLoaded = () => Promise.all(stylesheets);

addStylesheet(import.meta.resolve("./theme.css"));
