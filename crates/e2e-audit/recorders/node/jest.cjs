// Tells the recorder what jest is running, through the events of its runner, jest-circus.

const fs = require("node:fs");
const nodeModule = require("node:module");
const { relative } = require("node:path");

const { Recorder } = require("./recorder.cjs");
const { withHandOver } = require("./sdk-source.cjs");

/** @typedef {{ name: string, parent?: Block }} Block */
/** @typedef {Block & { fn: Function, errors: unknown[], failing?: boolean }} Test */
/** @typedef {{ name: string, test: Test, hook?: { type: string } }} Event */
/** @typedef {{ global: typeof globalThis, handleTestEvent?: (event: Event, state: { hasFocusedTests: boolean }) => unknown }} Environment */
/** @typedef {{ rootDir: string, testPathPatterns?: { patterns: string[] }, shard?: { shardIndex: number, shardCount: number } } & Record<string, unknown>} Config */

const RUNNER = /[\\/]jest-circus[\\/](build[\\/])?runner\.js$/;
// The options that leave files out.
const SELECTORS = ["onlyChanged", "onlyFailures", "findRelatedTests"];

// jest has a module system of its own, and reads each source in this way.
const { readFileSync } = fs;
fs.readFileSync = /** @type {typeof readFileSync} */ (
  (/** @type {Parameters<typeof readFileSync>} */ ...args) => {
    const content = readFileSync(...args);
    const changed = withHandOver(args[0], content);
    return changed === content || typeof content === "string" ? changed : Buffer.from(changed);
  }
);

const { load } = /** @type {{ load: (file: string) => void }} */ (/** @type {unknown} */ (nodeModule.prototype));
Object.assign(nodeModule.prototype, {
  /**
   * @this {NodeJS.Module}
   * @param {string} file
   */
  load(file) {
    load.call(this, file);
    if (!RUNNER.test(file)) return;
    const run = this.exports.default ?? this.exports;
    /** @param {[Config, unknown, Environment, unknown, string]} args */
    this.exports = (...args) => {
      follow(args[0], args[2], relative(args[0].rootDir, args[4]));
      return run(...args);
    };
  },
});

/**
 * @param {Block} block
 * @returns {string[]}
 */
const namesOf = (block) => (block.parent ? [...namesOf(block.parent), block.name] : []);

/**
 * Records the tests of one file.
 * @param {Config} config
 * @param {Environment} environment
 * @param {string} file
 */
function follow(config, environment, file) {
  const recorder = new Recorder(environment.global);
  /** @type {Map<Test, import("./recorder.cjs").Attempt>} */
  const attempts = new Map();
  /** @type {WeakMap<Test, Function>} Each test's own function. */
  const bodies = new WeakMap();
  let [hook, hasFailed] = ["", false];
  recorder.isTearingDown = () => hook === "afterAll";

  /** @type {Record<string, (test: Test, attempt: import("./recorder.cjs").Attempt) => unknown>} */
  const handlers = {
    test_fn_start(test, attempt) {
      const body = bodies.get(test) ?? test.fn;
      bodies.set(test, body);
      // jest looks at a function's kind and length, to see how it ends.
      test.fn = new Proxy(body, { apply: (...args) => recorder.runBody(attempt, () => Reflect.apply(...args)) });
    },
    test_fn_success: (_, attempt) => recorder.endBody(attempt),
    test_fn_failure: (_, attempt) => recorder.endBody(attempt),
    test_done(test, attempt) {
      const status = test.errors.length > 0 || test.failing ? "failed" : "passed";
      hasFailed ||= test.errors.length > 0;
      recorder.end(Object.assign(attempt, { status: () => status }));
    },
  };

  const own = environment.handleTestEvent?.bind(environment);
  environment.handleTestEvent = (event, state) => {
    if (event.name.startsWith("hook_")) hook = event.name === "hook_start" ? (event.hook?.type ?? "") : "";
    if (event.name === "hook_failure" && event.hook?.type === "beforeAll") recorder.failSetUp();
    // A test that jest is about to skip gets no `test_started`, and must not take the set-up's calls.
    if (event.name === "test_started") {
      const attempt = { name: [file, ...namesOf(event.test)].join(" > "), status: () => /** @type {const} */ ("failed") };
      attempts.set(event.test, attempt);
      recorder.begin(attempt);
    } else if (event.name === "run_finish") {
      recorder.write(narrowing(config, state.hasFocusedTests, hasFailed));
    }
    const attempt = attempts.get(event.test);
    const handled = attempt && handlers[event.name]?.(event.test, attempt);
    return handled instanceof Promise ? handled.then(() => own?.(event, state)) : own?.(event, state);
  };
}

/**
 * @param {Config} config
 * @param {boolean} hasOnly
 * @param {boolean} hasFailed
 */
function narrowing(config, hasOnly, hasFailed) {
  const selection = [
    config.testPathPattern,
    ...(config.testPathPatterns?.patterns ?? []),
    config.shard && `--shard ${config.shard.shardIndex}/${config.shard.shardCount}`,
    ...SELECTORS.map((name) => config[name] && `--${name}`),
    config.bail && hasFailed && "--bail",
    process.argv.find((word) => /^--((select|ignore)Projects|testPathIgnorePatterns)/.test(word)),
  ];
  return { filter: [config.testNamePattern, hasOnly && ".only"], selection };
}
