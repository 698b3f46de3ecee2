// No option or variable can add a setup file to each of vitest's projects. So vitest is given a
// `vite` that adds the recorder's plugin to every configuration.

const { pathToFileURL } = require("node:url");

const { after } = require("./module-hooks.cjs");

/** @type {import("node:module").ResolveHook} */
function resolve(specifier, context, next) {
  const dist = specifier === "vite" && context.parentURL?.match(/^.*\/vitest\/dist\//)?.[0];
  if (!dist) return next(specifier, context);
  return after(next(specifier, context), (found) => {
    const plugin = new URL("vitest-plugin.mjs", pathToFileURL(__filename));
    const [vite, own, api] = [found.url, plugin, `${dist}node.js`].map((url) => JSON.stringify(url));
    // vitest 5 resolves a configuration first, and gives the result to `createServer`.
    const source = `export * from ${vite}; import * as vite from ${vite}; import { withPlugin } from ${own};
      export const createServer = (config) => vite.createServer(config.inlineConfig ? config : withPlugin(config, ${api}));
      export const resolveConfig = (config, ...rest) => vite.resolveConfig(withPlugin(config, ${api}), ...rest);`;
    return { url: `data:text/javascript,${encodeURIComponent(source)}`, shortCircuit: true };
  });
}

module.exports = { resolve };
