import { h } from "../vendor/preact.js";

/**
 * @param {object} props
 * @param {string} props.label
 * @param {string} props.value
 * @param {readonly (readonly [value: string, text: string])[]} props.options
 * @param {(value: string) => void} props.onChange
 */
export function Select({ label, value, options, onChange }) {
  return h(
    "select",
    {
      "aria-label": label,
      value,
      onChange: (/** @type {Event} */ event) => onChange(/** @type {HTMLSelectElement} */ (event.target).value),
    },
    options.map(([option, text]) => h("option", { value: option }, text)),
  );
}
