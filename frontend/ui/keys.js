/** Keyboard shortcuts that work anywhere on the page, and list themselves in the help. */
import { useLayoutEffect, useRef } from "../vendor/hooks.js";

/** What each key that is bound now does. @type {Map<string, string>} */
export const shortcuts = new Map();

const TYPING = 'input:not([type="range"], [type="checkbox"]), textarea, select, dialog *';

/**
 * Binds a key while the component lives.
 * @param {string | undefined} key @param {string} description @param {() => void} action
 */
export function useShortcut(key, description, action) {
  const latest = useRef(action);
  latest.current = action;
  useLayoutEffect(() => {
    if (!key) return;
    /** @param {KeyboardEvent} event */
    function onKeyDown(event) {
      // AltGr, which many layouts need for brackets, comes as Ctrl and Alt together.
      if (event.key !== key || event.metaKey || (event.ctrlKey && !event.altKey)) return;
      if (event.target instanceof Element && event.target.matches(TYPING)) return;
      event.preventDefault();
      latest.current();
    }
    shortcuts.set(key, description);
    document.addEventListener("keydown", onKeyDown);
    return () => {
      shortcuts.delete(key);
      document.removeEventListener("keydown", onKeyDown);
    };
  }, [key]);
}
