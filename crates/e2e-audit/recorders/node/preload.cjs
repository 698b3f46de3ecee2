// Every Node process of a recorded run loads this. It does nothing unless the process runs tests.

const { isMainThread } = require("node:worker_threads");

const script = process.argv[1] ?? "";
const isTestFile = /(^|[\\/._-])(test|spec)s?\.[cm]?[jt]sx?$/.test(script);

if (/(^|[\\/])vitest(\.mjs)?$/.test(script)) {
  if (isMainThread) require("./module-hooks.cjs").addHooks("./vitest-hook.cjs");
} else if (/(^|[\\/])jest(\.js)?$|[\\/]jest-worker[\\/]/.test(script)) {
  require("./jest.cjs");
} else if (isMainThread && (process.env.NODE_TEST_CONTEXT || process.execArgv.includes("--test") || isTestFile)) {
  require("./node-runner.cjs");
}
