// Each test ends its session in another way, and has a server of that name.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { expect, test } from "vitest";

const ENDINGS = {
  "client-and-server": ({ client, server }) => Promise.all([client.close(), server.close()]),
  server: ({ server }) => server.close(),
  "server-and-client": ({ client, server }) => Promise.all([server.close(), client.close()]),
  transport: ({ near }) => near.close(),
};

for (const [name, end] of Object.entries(ENDINGS)) {
  // The name ends in half of a surrogate pair.
  test(`${name} \ud83c`, async () => {
    const [server, client] = [new McpServer({ name, version: "1" }), new Client({ name: "suite", version: "1" })];
    for (const tool of ["add", "unused"]) server.registerTool(tool, {}, async () => ({ content: [] }));
    const [near, far] = InMemoryTransport.createLinkedPair();
    await server.connect(far);
    await client.connect(near);
    await client.callTool({ name: "add" });
    await end({ client, server, near });
    await expect(client.ping()).rejects.toThrow("Not connected");
  });
}

test("fails", () => expect.fail("the recorder keeps the suite's status"));
