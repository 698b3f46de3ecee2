// The module hook that makes the SDK hand its client over, where no runner has a loader of its own.

const { after } = require("./module-hooks.cjs");
const { withHandOver } = require("./sdk-source.cjs");

/** @type {import("node:module").LoadHook} */
const load = (url, context, next) =>
  after(next(url, context), (found) => (found.format === "module" ? { ...found, source: withHandOver(url, found.source) } : found));

module.exports = { load };
