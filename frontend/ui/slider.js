import { useLayoutEffect, useState } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";

/**
 * Chooses one of `count` positions. The thumb follows the hand even while `value` lags behind it.
 * @param {{label: string, value: number, count: number, text: string, onChange: (value: number) => void}} props
 */
export function Slider({ label, value, count, text, onChange }) {
  const [held, setHeld] = useState(/** @type {number | null} */ (null));
  useLayoutEffect(() => {
    if (held === value) setHeld(null);
  });
  return h("input", {
    type: "range",
    class: "grow",
    "aria-label": label,
    "aria-valuetext": text,
    min: 0,
    max: count - 1,
    value: held ?? value,
    onBlur: () => setHeld(null),
    onInput: (/** @type {Event} */ event) => {
      const position = /** @type {HTMLInputElement} */ (event.target).valueAsNumber;
      setHeld(position);
      onChange(position);
    },
  });
}
