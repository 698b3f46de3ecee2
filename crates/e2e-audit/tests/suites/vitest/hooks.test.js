// Calls from hooks, and clients that end badly. One suite's set-up fails on purpose.

import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";

const { Client, InMemoryTransport } = await import("@modelcontextprotocol/client");

/** Connects to a server that answers no call of `hang`. */
async function connect(name, tools) {
  const [near, far] = InMemoryTransport.createLinkedPair();
  far.onmessage = ({ id, method, params }) => {
    const result = {
      initialize: { protocolVersion: "2025-06-18", serverInfo: { name, version: "1" }, capabilities: { tools: {} } },
      "tools/list": { tools: tools.map((tool) => ({ name: tool, inputSchema: { type: "object" } })) },
      "tools/call": { content: [] },
    }[method];
    if (result && params?.name !== "hang") void far.send({ jsonrpc: "2.0", id, result });
  };
  const client = new Client({ name: "suite", version: "1" });
  await client.connect(near);
  return client;
}

const call = async (name) => (await connect("hooks", ["after-all", "after-each", "broken", "fixture"])).callTool({ name });

describe("a set-up that fails", () => {
  beforeAll(async () => {
    await call("broken");
    throw new Error("on purpose");
  });
  test("is skipped", () => expect.unreachable());
});

describe("clean-ups", () => {
  afterAll(() => call("after-all"));
  afterEach(() => call("after-each"));
  const withFixture = test.extend({
    one: async ({ task }, use) => {
      await use(task.name);
      await call("fixture");
    },
  });
  withFixture("has a fixture", ({ one }) => expect(one).toBe("has a fixture"));
});

test("a call times out, and none gets through a closing client", async () => {
  const client = await connect("slow", ["hang", "late"]);
  await expect(client.callTool({ name: "hang" }, { timeout: 10 })).rejects.toThrow(/timed out/i);
  const closing = client.close();
  await expect(client.callTool({ name: "late" })).rejects.toThrow(/connected/i);
  await closing;
});
