// The vitest setup file of `e2e-audit record`: gives each MCP call its test and that test's verdict.

import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { basename, join } from "node:path";

import { afterAll, afterEach, beforeEach } from "vitest";

import { Clients } from "./mcp.mjs";

/** @typedef {{ test: Readonly<import("vitest").RunnerTestCase>, retry: number, hasEnded?: boolean }} Attempt */
/** @typedef {import("vitest").RunnerTask} Task */

// Taken now, since a test may replace them.
const { TIDYTEST_E2E_CALLS_DIR: directory, TIDYTEST_E2E_RUN_ID: runId, E2E_COMMIT: commit } = process.env;
const [write, suite, shard] = [writeFileSync, basename(process.cwd()), `calls-${randomUUID()}.jsonl`];

// Without isolation, a worker runs this file again for each test file, and keeps the SDK.
const clients = (/** @type {{ __tidytest?: Clients }} */ (globalThis).__tidytest ??= new Clients());
/** @type {Set<Attempt>} */
const running = new Set();
/** @type {Attempt[]} */
const attempts = [];
/** @type {{ call: import("./mcp.mjs").Call, owners: Attempt[], purpose: string }[]} */
const calls = [];
/** @type {typeof calls} Those of a `beforeAll`, which go to the test that follows it. */
const early = [];
let failedSetUps = 0;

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

clients.onCall = (call) => {
  const owners = [...running];
  if (owners.length > 0) {
    const isCleanup = owners.every(({ test, hasEnded }) => hasEnded || test.result?.hooks?.afterEach === "run");
    calls.push({ call, owners, purpose: isCleanup ? "cleanup" : "test" });
  } else if (suitesIn(attempts[0]?.test.file, "afterAll").some((task) => task.result?.state === "run")) {
    calls.push({ call, owners: attempts.filter((attempt) => status(attempt) === "passed").slice(-1), purpose: "cleanup" });
  } else {
    early.push({ call, owners, purpose: "test" });
  }
};

/** @param {Attempt} attempt */
function status({ test, retry }) {
  if (test.result?.state === "skip") return "skipped";
  return test.result?.state === "pass" && !test.fails && (test.result.retryCount ?? 0) === retry ? "passed" : "failed";
}

beforeEach(({ task, onTestFinished }) => {
  const attempt = { test: task, retry: task.result?.retryCount ?? 0 };
  // A `beforeAll` that threw never finishes, and its calls earn nothing.
  const failed = early.length > 0 ? suitesIn(task.file, "beforeAll").length : failedSetUps;
  calls.push(...early.splice(0).map((entry) => ({ ...entry, owners: failed > failedSetUps ? [] : [attempt] })));
  failedSetUps = failed;
  running.add(attempt);
  attempts.push(attempt);
  onTestFinished(() => void running.delete(attempt));
});

// Fixtures are torn down after this.
afterEach(({ task }) => {
  for (const attempt of running) attempt.hasEnded ||= attempt.test === task;
});

/**
 * @param {Task} task
 * @returns {string}
 */
function nameOf(task) {
  const parent = task.suite ?? (task.file === task ? undefined : task.file);
  return parent ? `${nameOf(parent)} > ${task.name}` : task.name;
}

afterAll(async () => {
  calls.push(...early);
  const sessions = await clients.takeSessionLines();
  if (!directory || sessions.length + calls.length === 0) return;
  const run = { package: suite, edition: "default", tier: "default", run_id: `${runId}-${suite}`, commit, status: "started" };
  const lines = [{ type: "run", run }, ...sessions.map((session) => ({ type: "session", session }))];
  const callLines = calls.map(({ call, owners, purpose }) => {
    // Any of the tests that ran at once may have made the call, so all must pass.
    const judged = owners.find((attempt) => status(attempt) !== "passed") ?? owners[0];
    const verdict = judged && { test: nameOf(judged.test), test_status: status(judged) };
    return { type: "call", call: { ...call.line(), purpose, ...verdict } };
  });
  write(join(directory, shard), [...lines, ...callLines].map((line) => `${JSON.stringify({ schema: 2, ...line })}\n`).join(""));
}, 60_000);
