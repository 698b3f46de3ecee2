// Calls one tool of each scripted server. One test fails on purpose.

import assert from "node:assert";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

async function connect(t, row) {
  const client = new Client({ name: "suite", version: "1" }, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StdioClientTransport({ command: "python3", args: ["scripted_server.py", JSON.stringify(row)] }));
  t.after(() => client.close());
  return client;
}

for (const row of JSON.parse(readFileSync("servers.json", "utf8"))) {
  test(`calls ${row.name}`, async (t) => {
    const client = await connect(t, row);
    if (row.test_asks_for) await client.listTools({ cursor: row.test_asks_for });
    assert.deepEqual((await client.callTool({ name: "a" })).content, []);
  });
}

test("listens", async (t) => {
  const client = await connect(t, { name: "schemas" });
  const { honoredFilter } = await client.listen({ resourceSubscriptions: ["x://open", "x://ignored"] });
  assert.deepEqual(honoredFilter.resourceSubscriptions, ["x://open"]);
  await assert.rejects(client.listen({ resourceSubscriptions: ["x://denied"] }));
});

test("fails", () => assert.fail("on purpose"));
