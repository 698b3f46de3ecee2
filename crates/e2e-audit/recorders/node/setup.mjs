// The vitest setup file of `e2e-audit record`: gives each MCP call its test and that test's verdict.

import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { basename, join } from "node:path";

import { afterAll, beforeEach } from "vitest";

import { Clients } from "./mcp.mjs";

/** @typedef {{ test: Readonly<import("vitest").RunnerTestCase>, retry: number }} Attempt */

// Taken now, since a test may replace them.
const { TIDYTEST_E2E_CALLS_DIR: directory, TIDYTEST_E2E_RUN_ID: runId, E2E_COMMIT: commit } = process.env;
const [write, suite, shard] = [writeFileSync, basename(process.cwd()), `calls-${randomUUID()}.jsonl`];

// Without isolation, a worker runs this file again for each test file, and keeps the SDK.
const clients = (/** @type {{ __tidytest?: Clients }} */ (globalThis).__tidytest ??= new Clients());
/** @type {Set<Attempt>} */
const running = new Set();
/** @type {{ call: import("./mcp.mjs").Call, owners: Attempt[], purpose: string }[]} */
const calls = [];
/** @type {Attempt[]} */
const attempts = [];

/**
 * Gives the calls since the last time to `owners`.
 * @param {Iterable<Attempt>} owners
 */
function assign(owners, purpose = "test") {
  for (const call of clients.calls.splice(0)) calls.push({ call, owners: [...owners], purpose });
}

/** @param {Attempt} attempt */
function status({ test, retry }) {
  if (test.result?.state === "skip") return "skipped";
  return test.result?.state === "pass" && !test.fails && (test.result.retryCount ?? 0) === retry ? "passed" : "failed";
}

beforeEach(({ task, onTestFinished }) => {
  const attempt = { test: task, retry: task.result?.retryCount ?? 0 };
  // What a `beforeAll` called goes to the test that follows it.
  assign(running.size > 0 ? running : [attempt]);
  running.add(attempt);
  attempts.push(attempt);
  onTestFinished(() => {
    assign(running);
    running.delete(attempt);
  });
});

/**
 * @param {import("vitest").RunnerTask} task
 * @returns {string}
 */
function nameOf(task) {
  const parent = task.suite ?? (task.file === task ? undefined : task.file);
  return parent ? `${nameOf(parent)} > ${task.name}` : task.name;
}

afterAll(async () => {
  // What an `afterAll` called goes to the last test that passed.
  assign(attempts.filter((attempt) => status(attempt) === "passed").slice(-1), "cleanup");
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
