// Adds the recorder to each of vitest's projects. No option or variable can add a setup file, so
// vitest is given a `vite` whose `createServer` has one more plugin.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const OWN_FILES = ["setup.mjs", "mcp.mjs"].map((name) => fileURLToPath(new URL(name, import.meta.url)).replaceAll("\\", "/"));
const SDK_IMPORT = /\b(?:from|import\()\s*["'](@modelcontextprotocol\/(?:sdk\/client(?:\/index(?:\.js)?)?|client))["']/g;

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
  async transform(code, id) {
    if (!/\.m?[jt]sx?$/.test(id)) return null;
    let added = "";
    for (const [index, [, specifier]] of [...code.matchAll(SDK_IMPORT)].entries()) {
      // The import may be an optional one, or mere text.
      if (!(await this.resolve(specifier, id))) continue;
      added += `\nimport * as __tidytest${index} from "${specifier}"; globalThis.__tidytest?.wrap(__tidytest${index});`;
    }
    return added ? { code: code + added, map: null } : null;
  },
};
