// The setup file that tells the recorder what vitest is running.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import * as vitest from "vitest";

/** @typedef {import("vitest").RunnerTask} Task */
/** @typedef {import("./recorder.cjs").Attempt} Attempt */
/** @typedef {{ prototype: { runTask?: (test: Task) => Promise<unknown> } }} Runner */

/** @type {typeof import("./recorder.cjs")} */
const { Recorder } = createRequire(`${import.meta.dirname}/`)("./recorder.cjs");
// Without isolation, a worker runs this file again for each test file, and keeps the SDK.
/** @type {InstanceType<typeof Recorder>} */
const recorder = Reflect.get(globalThis, "__tidytest") ?? new Recorder(globalThis);
const read = readFileSync;

/** @type {WeakMap<Task, Attempt>} */
const attempts = new WeakMap();
/** @type {import("vitest").RunnerTestFile | undefined} */
let file;
let failedSetUps = 0;

/** vitest's runner, and what gives a test's function. Both moved in vitest 4.1. */
async function internals() {
  if ("TestRunner" in vitest) return [vitest.TestRunner, vitest.TestRunner.getTestFn];
  const [runners, suite] = await Promise.all(["runners", "suite"].map((name) => import(/* @vite-ignore */ `vitest/${name}`)));
  return [runners.VitestTestRunner, suite.getFn];
}

/**
 * The suites in `task` whose `hook` has started and not finished.
 * @param {Task | undefined} task
 * @param {"beforeAll" | "afterAll"} hook
 * @returns {Task[]}
 */
function suitesIn(task, hook) {
  if (task?.type !== "suite") return [];
  return [...(task.result?.hooks?.[hook] === "run" ? [task] : []), ...task.tasks.flatMap((inner) => suitesIn(inner, hook))];
}

/**
 * @param {Task} task
 * @returns {string}
 */
function nameOf(task) {
  const parent = task.suite ?? (task.file === task ? undefined : task.file);
  return parent ? `${nameOf(parent)} > ${task.name}` : task.name;
}

const [runner, bodyOf] = /** @type {[Runner, (test: Task) => () => unknown]} */ (await internals());
// The function holds the test's timeout, so the listing that follows it cannot cause one.
runner.prototype.runTask = async (test) => {
  const [attempt, body] = [attempts.get(test), bodyOf(test)];
  if (!attempt) return body();
  try {
    return await recorder.runBody(attempt, body);
  } finally {
    await recorder.endBody(attempt);
  }
};

recorder.isTearingDown = () => suitesIn(file, "afterAll").some((task) => task.result?.state === "run");

vitest.beforeEach(({ task, onTestFinished }) => {
  // A `beforeAll` that threw never finishes.
  const failed = recorder.hasSetUpCalls() ? suitesIn(task.file, "beforeAll").length : failedSetUps;
  if (failed > failedSetUps) recorder.failSetUp();
  [file, failedSetUps] = [task.file, failed];
  const retry = task.result?.retryCount ?? 0;
  const status = () => {
    if (task.result?.state === "skip") return "skipped";
    return task.result?.state === "pass" && !task.fails && (task.result.retryCount ?? 0) === retry ? "passed" : "failed";
  };
  const attempt = { name: nameOf(task), status };
  attempts.set(task, attempt);
  recorder.begin(attempt);
  onTestFinished(() => recorder.end(attempt));
});

vitest.afterAll(() => {
  // vitest keeps no sign of `.only` once it has applied it.
  const hasOnly = file && /^\s*(it|test|describe|suite)(\.\w+)*\.only\b/m.test(read(file.filepath, "utf8"));
  recorder.write({ filter: [hasOnly && ".only"] });
});
