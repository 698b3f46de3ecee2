// Tells the recorder what node:test is running.
//
// Its hooks cannot run between a test's body and the suite's own `afterEach`. So this wraps two
// methods of its class of tests, which it finds through the first test that is made.
//
// This file's name must not end in `-test`: with TMPDIR inside the project, `node --test` would run it.

const { createHook } = require("node:async_hooks");
const { readdirSync } = require("node:fs");
const nodeModule = require("node:module");
const { join, relative, resolve } = require("node:path");

const { addHooks } = require("./module-hooks.cjs");
const { Recorder } = require("./recorder.cjs");
const { withHandOver } = require("./sdk-source.cjs");

/**
 * @typedef {{ name: string, parent: Test | null, fn: Function, passed: boolean, skipped: boolean, isTodo: boolean, expectFailure?: unknown, only?: boolean,
 *   run: (...args: unknown[]) => Promise<void>, runHook: (hook: string, args: unknown) => Promise<void> }} Test
 */

const TEST_FILE = /[._-](test|spec)\.[cm]?[jt]s$/;
const FILTER = /^--test-(name-pattern|skip-pattern|only|rerun-failures)/;
const [root, isChild] = [process.cwd(), Boolean(process.env.NODE_TEST_CONTEXT)];
const recorder = new Recorder(globalThis);
/** @type {Set<string>} The files of the whole run. A child of `node --test` knows only its own. */
const files = new Set(process.argv.slice(1).map((file) => resolve(file)));

addHooks("./node-test-hook.cjs");
const { _compile: compile } = /** @type {{ _compile: Function }} */ (/** @type {unknown} */ (nodeModule.prototype));
Object.assign(nodeModule.prototype, {
  /** @param {[string, string]} args */
  _compile(...args) {
    return compile.call(this, withHandOver(args[1], args[0]), ...args.slice(1));
  },
});

const finder = createHook({
  init(_id, type, _trigger, resource) {
    if (type !== "Test") return;
    finder.disable();
    follow(Object.getPrototypeOf(resource));
  },
}).enable();

/** @param {Test} prototype */
function follow(prototype) {
  const { run, runHook } = prototype;
  let tearDowns = 0;
  recorder.isTearingDown = () => tearDowns > 0;

  prototype.runHook = async function (hook, args) {
    tearDowns += Number(hook === "after");
    try {
      await runHook.call(this, hook, args);
    } catch (error) {
      if (hook === "before") recorder.failSetUp();
      throw error;
    } finally {
      tearDowns -= Number(hook === "after");
    }
  };
  prototype.run = function (...args) {
    if (this.constructor.name === "FileTest") files.add(resolve(root, this.name));
    // Hooks and the root are of this class too.
    if (Object.getPrototypeOf(this) !== prototype || !this.parent || this.skipped) return run.apply(this, args);
    const status = () => (this.skipped ? "skipped" : this.passed && !this.isTodo && !this.expectFailure ? "passed" : "failed");
    const attempt = { name: nameOf(this), status };
    this.fn = followed(this.fn, attempt);
    recorder.begin(attempt);
    return run.apply(this, args).finally(() => recorder.end(attempt));
  };
  process.on("exit", () => recorder.write(narrowing()));
}

/**
 * @param {Function} body
 * @param {import("./recorder.cjs").Attempt} attempt
 */
function followed(body, attempt) {
  // With two parameters, a test ends by calling the second.
  if (body.length === 2) {
    return (/** @type {unknown} */ context, /** @type {(error: unknown) => void} */ done) => {
      const end = (/** @type {unknown} */ error) => void recorder.endBody(attempt).then(() => done(error));
      return recorder.runBody(attempt, () => body.call(context, context, end));
    };
  }
  return async (/** @type {unknown} */ context) => {
    try {
      await recorder.runBody(attempt, () => body.call(context, context));
    } finally {
      await recorder.endBody(attempt);
    }
  };
}

/**
 * @param {Test} test
 * @returns {string}
 */
const nameOf = (test) => (test.parent ? `${nameOf(test.parent)} > ${test.name}` : relative(root, process.argv[1] ?? ""));

/**
 * @param {string} dir
 * @returns {string[]}
 */
const testFilesIn = (dir) =>
  readdirSync(dir, { withFileTypes: true }).flatMap((entry) => {
    if (entry.isDirectory()) return /^(\.|node_modules$)/.test(entry.name) ? [] : testFilesIn(join(dir, entry.name));
    return TEST_FILE.test(entry.name) ? [join(dir, entry.name)] : [];
  });

function narrowing() {
  const options = [...process.execArgv, ...(process.env.NODE_OPTIONS ?? "").split(" ")];
  // Compiled tests lie beside their sources, so only files of the kinds that ran count.
  const kinds = new Set([...files].map((file) => file.match(TEST_FILE)?.[0]));
  const isLeftOut = (/** @type {string} */ file) => kinds.has(file.match(TEST_FILE)?.[0]) && !files.has(file);
  const leftOut = isChild ? [] : testFilesIn(root).filter(isLeftOut);
  const more = leftOut.length > 1 ? ` and ${leftOut.length - 1} more` : "";
  return {
    filter: isChild ? [] : options.filter((word) => FILTER.test(word)),
    selection: [leftOut.length > 0 && `without ${relative(root, leftOut[0])}${more}`],
  };
}
