import { h } from "./vendor/preact.js";

export function App() {
  return h("main", null);
}
