// Every Node process of a recorded run loads this, so it does nothing unless the process is vitest.

if (/(^|[\\/])vitest(\.mjs)?$/.test(process.argv[1] ?? "") && require("node:worker_threads").isMainThread) {
  require("node:module").register("./vite-hook.mjs", require("node:url").pathToFileURL(__filename));
}
