import { useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";
import { useShortcut } from "./keys.js";

/**
 * A text field that Enter applies and Escape restores. If `onCommit` throws, the text stays and the reason shows.
 * @param {object} props
 * @param {string} props.label
 * @param {string} props.value
 * @param {(text: string, signal: AbortSignal) => unknown} props.onCommit `signal` aborts once newer text is applied.
 * @param {string} [props.placeholder]
 * @param {number} [props.characters] The width; left out, the field grows.
 * @param {[key: string, description: string]} [props.shortcut] The key that puts the cursor here.
 */
export function Field({ label, value, onCommit, placeholder, characters, shortcut }) {
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  const commit = useRef(new AbortController());
  const [draft, setDraft] = useState(/** @type {{text: string, typing?: boolean, error?: string} | null} */ (null));
  useShortcut(shortcut?.[0], shortcut?.[1] ?? "", () => input.current?.select());
  useLayoutEffect(() => setDraft((old) => (old?.typing && input.current?.matches(":focus") ? old : null)), [value]);
  useLayoutEffect(() => () => commit.current.abort(), []);

  /** @param {string} text */
  async function apply(text) {
    commit.current.abort();
    commit.current = new AbortController();
    const { signal } = commit.current;
    setDraft({ text });
    try {
      await onCommit(text.trim(), signal);
    } catch (error) {
      if (!signal.aborted) setDraft({ text, error: /** @type {Error} */ (error).message });
    }
  }

  return h(
    "span",
    { class: characters ? "field" : "field grow" },
    h("input", {
      ref: input,
      type: "text",
      class: draft?.typing ? "mono unapplied" : "mono",
      title: draft?.typing ? "Enter applies it, Escape restores it" : undefined,
      style: characters ? `width: calc(${characters}ch + 20px)` : undefined,
      "aria-label": label,
      "aria-invalid": Boolean(draft?.error),
      placeholder,
      spellcheck: false,
      autocomplete: "off",
      value: draft?.text ?? value,
      onInput: () => setDraft({ text: input.current?.value ?? "", typing: true }),
      onBlur: () => setDraft((old) => (old?.typing ? old : null)),
      onKeyDown: (/** @type {KeyboardEvent} */ event) => {
        if (event.key === "Enter") apply(input.current?.value ?? "");
        if (event.key !== "Escape") return;
        setDraft(null);
        input.current?.blur();
      },
    }),
    draft?.error && h("span", { class: "field-error", role: "alert" }, draft.error),
  );
}
