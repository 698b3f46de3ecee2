// One suite for every JavaScript runner. Two of its tests fail on purpose.

const assert = require("node:assert");
const { appendFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { createConnection } = require("node:net");

const TOOLS = ["add", "late", "next", "purge", "unused"];
const pause = (ms) => new Promise((done) => setTimeout(done, ms));

module.exports = function declare({ Client, InMemoryTransport }, { test, timed, beforeAll, afterAll, beforeEach, afterEach }) {
  // The real backend notes each request in a file, which must never exist.
  const backend = createServer((request, response) => response.end("[]", () => appendFileSync("reached", request.url)));
  const url = () => `http://127.0.0.1:${backend.address().port}/`;
  const realFetch = fetch;
  const fakeFetch = async () => ({ json: async () => TOOLS });

  /** Connects to a server whose list of tools comes from the backend. A tool named by a number fails with that code. */
  async function connect(name, get = (address) => fetch(address)) {
    const [near, far] = InMemoryTransport.createLinkedPair();
    const list = async () => (await (await get(url())).json()).map((tool) => ({ name: tool, inputSchema: { type: "object" } }));
    const answers = {
      initialize: async () => ({ protocolVersion: "2025-06-18", serverInfo: { name, version: "1" }, capabilities: { tools: {} } }),
      "tools/list": async () => ({ tools: await list() }),
      "tools/call": async (params) => (Number(params.name) ? Promise.reject({ code: Number(params.name) }) : { content: [] }),
    };
    far.onmessage = ({ id, method, params }) =>
      answers[method]?.(params).then(
        (result) => far.send({ jsonrpc: "2.0", id, result }),
        (error) => far.send({ jsonrpc: "2.0", id, error: { code: Number(error.code) || -32603, message: "no" } }),
      );
    const client = new Client({ name: "suite", version: "1" });
    await client.connect(near);
    return client;
  }

  let shared;
  beforeAll(async () => {
    await new Promise((done) => backend.listen(0, "127.0.0.1", done));
    shared = await connect("notes");
  });
  beforeEach(() => void (globalThis.fetch = fakeFetch));
  afterEach(() => void (globalThis.fetch = realFetch));
  afterAll(async () => {
    await shared.callTool({ name: "purge" });
    await shared.close();
    await new Promise((done) => backend.close(done));
  });

  test("adds to db://app:s3cret@host", async () => {
    await shared.callTool({ name: "add" });
    await shared.callTool({ name: "hidden" });
  });

  test("gets errors", async () => {
    for (const name of ["-32000", "-32001", "404"]) await assert.rejects(shared.callTool({ name }));
  });

  test("ends its own mock", async () => {
    const client = await connect("restored");
    await client.callTool({ name: "add" });
    globalThis.fetch = realFetch;
  });

  test("has a list that no mock covers", async () => {
    await (await connect("unmocked", realFetch)).callTool({ name: "add" });
    // A remote host is refused even if the suite has tried it. The look-up fails, so nothing is sent.
    const lookup = (_host, _options, done) => setImmediate(done, new Error("no such host"));
    const remote = () => new Promise((done) => createConnection({ host: "backend.invalid", port: 443, lookup }).on("error", () => done(fakeFetch())));
    await remote();
    await (await connect("remote", remote)).callTool({ name: "add" });
  });

  let resume;
  timed("times out", 50, async () => {
    await new Promise((done) => (resume = done));
    await shared.callTool({ name: "late" });
  });

  test("runs while that test calls", async () => {
    resume();
    await pause(20);
    await shared.callTool({ name: "next" });
  });

  test("fails", async () => {
    await shared.callTool({ name: "next" });
    assert.fail("on purpose");
  });
};
