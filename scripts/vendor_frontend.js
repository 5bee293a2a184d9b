// Copies the page's libraries from node_modules into frontend/vendor/. Run `npm ci && npm run vendor`.
import { readFileSync, writeFileSync } from "node:fs";

const root = new URL("../", import.meta.url);
const read = (path) => readFileSync(new URL(`node_modules/${path}`, root), "utf8");
const write = (name, text) => writeFileSync(new URL(`frontend/vendor/${name}`, root), text);

function banner(name) {
  const { version, license } = JSON.parse(read(`${name}/package.json`));
  return `/*! ${name} ${version}, ${license}: see LICENSE.${name}.txt */\n`;
}

// TensorBoard's frame allows no import map, so bare specifiers become relative ones.
function script(name, path) {
  const code = read(`${name}/${path}`).replace(/from\s*"preact"/, 'from"./preact.js"');
  return banner(name) + code.replace(/\/\/# sourceMappingURL=.*\n?/, "");
}

write("preact.js", script("preact", "dist/preact.module.js"));
write("preact.d.ts", 'export * from "preact";\n');
write("hooks.js", script("preact", "hooks/dist/hooks.module.js"));
write("hooks.d.ts", 'export * from "preact/hooks";\n');
write("uplot.js", script("uplot", "dist/uPlot.esm.js"));
write("uplot.d.ts", 'export { default } from "uplot";\n');
write("uplot.css", banner("uplot") + read("uplot/dist/uPlot.min.css"));
for (const name of ["preact", "uplot"]) write(`LICENSE.${name}.txt`, read(`${name}/LICENSE`));
