// Writes a shard, with its run line first.

const { randomUUID } = require("node:crypto");
const { writeFileSync } = require("node:fs");
const { basename, join } = require("node:path");

const { maskText } = require("./secrets.cjs");

/**
 * @typedef {object} Narrowing What left tests out of a run. An empty entry says nothing.
 * @property {unknown[]} [filter] The filters on tests' names.
 * @property {unknown[]} [selection] The choices of files, projects or shards.
 */

// Taken now, since a test may replace them.
const { TIDYTEST_E2E_CALLS_DIR: directory, TIDYTEST_E2E_RUN_ID: runId, E2E_COMMIT: commit } = process.env;
const suite = basename(process.cwd());

// A test's name may hold half of a surrogate pair, which is not Unicode.
const wellFormed = (/** @type {string} */ _key, /** @type {unknown} */ value) => (typeof value === "string" ? value.toWellFormed() : value);

/**
 * Writes one even with no lines, to show that the recorder was loaded.
 * @param {Narrowing} narrowing
 * @param {[string, object][]} lines Each with its type.
 */
function writeShard({ filter = [], selection = [] }, lines = []) {
  if (!directory) return;
  const text = (/** @type {unknown[]} */ words) => maskText(words.filter(Boolean).join(" "));
  const run = { package: suite, edition: "default", tier: "default", run_id: `${runId}-${suite}`, commit, status: "started" };
  const all = [["run", { ...run, filter: text(filter), selection: text(selection) }], ...lines];
  const json = all.map(([type, fields]) => `${JSON.stringify({ schema: 2, type, [String(type)]: fields }, wellFormed)}\n`);
  writeFileSync(join(directory, `calls-${randomUUID()}.jsonl`), json.join(""));
}

module.exports = { writeShard };
