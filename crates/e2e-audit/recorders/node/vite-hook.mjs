// Adds the recorder to each of vitest's projects. No option or variable can add a setup file, so
// vitest is given a `vite` whose `createServer` has one more plugin.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const OWN_FILES = ["setup.mjs", "mcp.mjs"].map((name) => fileURLToPath(new URL(name, import.meta.url)).replaceAll("\\", "/"));
const SDK_IMPORT = /^(?:import\b[^"'`]*\bfrom|.*\bawait import\()\s*["'](@modelcontextprotocol\/(?:sdk\/client(?:\/index(?:\.js)?)?|client))["']/m;

/** @type {import("node:module").ResolveHook} */
export async function resolve(specifier, context, next) {
  const found = await next(specifier, context);
  if (specifier !== "vite" || !context.parentURL?.includes("/vitest/dist/")) return found;
  const [vite, self] = [found.url, import.meta.url].map((url) => JSON.stringify(url));
  const source = `export * from ${vite}; import * as vite from ${vite}; import { plugin } from ${self};
    export const createServer = (config) => vite.createServer({ ...config, plugins: [...(config.plugins ?? []), plugin] });`;
  return { url: `data:text/javascript,${encodeURIComponent(source)}`, shortCircuit: true };
}

/** @type {import("vitest/config").Plugin} */
export const plugin = {
  name: "tidytest",
  config(config) {
    const test = (config.test ??= {});
    // First, so that its hooks enclose the project's, and no mock is in place yet.
    if (!test.browser?.enabled) test.setupFiles = [OWN_FILES[0], ...[test.setupFiles ?? []].flat()];
  },
  // For an environment such as jsdom, vite itself reads nothing outside the project.
  load: (id) => (OWN_FILES.includes(id) ? readFileSync(id, "utf8") : null),
  // A module that imports the SDK's client hands it over. Only that module knows which copy it is.
  transform(code, id) {
    const specifier = /\.m?[jt]sx?$/.test(id) && SDK_IMPORT.exec(code)?.[1];
    if (!specifier) return null;
    const handOver = `import * as __tidytest from "${specifier}"; globalThis.__tidytest?.wrap(__tidytest);`;
    return { code: `${code}\n${handOver}`, map: null };
  },
};
