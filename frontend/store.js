import { useLayoutEffect, useState } from "./vendor/hooks.js";

/**
 * A value that components share: `use()` is a hook that renders again whenever it is `set`.
 * @template T
 * @param {T} value
 */
export function createStore(value) {
  /** @type {Set<(value: T) => void>} */
  const listeners = new Set();
  /** @param {(value: T) => void} listener */
  function subscribe(listener) {
    listeners.add(listener);
    return () => void listeners.delete(listener);
  }
  return {
    subscribe,
    get: () => value,
    /** @param {T} next */
    set(next) {
      value = next;
      for (const listener of listeners) listener(next);
    },
    use() {
      const [, setSeen] = useState(() => value);
      useLayoutEffect(() => {
        setSeen(() => value);
        return subscribe((next) => setSeen(() => next));
      }, []);
      return value;
    },
  };
}
