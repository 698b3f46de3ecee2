// Registers module hooks in the way that this version of Node wants.

const nodeModule = require("node:module");
const { pathToFileURL } = require("node:url");

// `register` warns from Node 26 on. Before 25, `registerHooks` breaks beside loaders such as tsx.
const HAS_SYNC_HOOKS = Number.parseInt(process.versions.node, 10) >= 25;

/** @param {string} file A module beside this one. Its hooks must work with a `next` of either kind. */
function addHooks(file) {
  if (HAS_SYNC_HOOKS) Reflect.get(nodeModule, "registerHooks")(require(file));
  else nodeModule.register(file, pathToFileURL(__filename));
}

/**
 * Applies `change` to the result of a hook's `next`, now or once it has come.
 * @template T
 * @param {T | Promise<T>} result
 * @param {(result: T) => T} change
 */
const after = (result, change) => (result instanceof Promise ? result.then(change) : change(result));

module.exports = { addHooks, after };
