// The vite plugin that puts the recorder into one of vitest's projects.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

import { writeShard } from "./shard.cjs";

const path = (/** @type {string} */ name) => fileURLToPath(new URL(name, import.meta.url)).replaceAll("\\", "/");
const SETUP = path("vitest-setup.mjs");
const SDK_IMPORT = /\b(?:from|import\()\s*["'](@modelcontextprotocol\/(?:sdk\/client(?:\/index(?:\.js)?)?|client))["']/g;
// The options that leave files or projects out.
const SELECTORS = ["shard", "project", "changed", "related", "exclude", "dir", "tagsFilter"];

/** @type {Promise<void> | undefined} */
let noted;

/**
 * Writes, at the end, what the command line left out. Only this process knows.
 * @param {string} api The URL of `vitest/node`.
 */
async function noteNarrowing(api) {
  const { parseCLI } = /** @type {typeof import("vitest/node")} */ (await import(api));
  const { filter: files, options } = parseCLI(["vitest", ...process.argv.slice(2)]);
  const given = Object.entries(options).filter(([name]) => SELECTORS.includes(name));
  const selection = [...files, ...given.map(([name, value]) => `--${name} ${value}`)];
  process.on("exit", (status) => {
    writeShard({ filter: [options.testNamePattern], selection: [...selection, options.bail && status !== 0 && "--bail"] });
  });
}

/**
 * @param {import("vite").InlineConfig} inline
 * @param {string} api The URL of `vitest/node`.
 */
export function withPlugin(inline, api) {
  /** @type {import("vitest/config").Plugin} */
  const setup = {
    name: "tidytest:setup",
    // Before vitest's own hooks, which keep a copy of the configuration.
    enforce: "pre",
    config: {
      order: "pre",
      async handler(config) {
        const test = (config.test ??= {});
        // First, so that its hooks enclose the project's, and no mock is in place yet.
        if (!test.browser?.enabled) test.setupFiles = [...new Set([SETUP, ...[test.setupFiles ?? []].flat()])];
        await (noted ??= noteNarrowing(api).catch(() => {}));
      },
    },
    // For an environment such as jsdom, vite itself reads nothing outside the project.
    load: (id) => (id === SETUP ? readFileSync(id, "utf8") : null),
  };
  /** @type {import("vitest/config").Plugin} */
  const handOver = {
    name: "tidytest:hand-over",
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
  return { ...inline, plugins: [setup, handOver, ...(inline.plugins ?? [])] };
}
