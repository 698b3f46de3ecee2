// A suite in memory, on the SDK's second major version. It never closes its clients.

import { Client, InMemoryTransport } from "@modelcontextprotocol/client";
import { expect, test, vi } from "vitest";

const TOOLS = ["first", "second", "third"];
const URIS = ["db://admin:s3cret@host/t?key=s3cret-1", "db://admin:s3cret@host/t?key=s3cret-2"];

/** Connects to a server that lists one tool on each page, and has secrets in its URIs. */
async function connect() {
  const [near, far] = InMemoryTransport.createLinkedPair();
  const methods = [];
  far.onmessage = ({ id, method, params }) => {
    const page = Number(params?.cursor ?? 0);
    const result = {
      initialize: { protocolVersion: "2025-06-18", serverInfo: { name: "paged", version: "1" }, capabilities: { tools: {}, resources: {} } },
      "tools/list": { tools: [{ name: TOOLS[page], inputSchema: { type: "object" } }], nextCursor: TOOLS[page + 1] && `${page + 1}` },
      "tools/call": { content: [] },
      "resources/list": { resources: URIS.map((uri) => ({ name: "t", uri })) },
      "resources/read": { contents: [] },
    }[method];
    if (id === undefined) return;
    methods.push(method);
    void far.send({ jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "unknown" } }) });
  };
  const client = new Client({ name: "suite", version: "1" });
  await client.connect(near);
  return { client, methods };
}

test("the server sees only what the test sends", async () => {
  vi.useFakeTimers();
  const { client, methods } = await connect();
  methods.length = 0;
  await client.callTool({ name: "first" });
  await client.readResource({ uri: URIS[1] });
  expect(methods).toEqual(["tools/call", "resources/read"]);
});

let attempts = 0;
test("passes at the second attempt", { retry: 1 }, async () => {
  attempts += 1;
  if (attempts === 1) await (await connect()).client.callTool({ name: "second" });
  expect(attempts).toBe(2);
});
