// A suite that mocks the SDK, and so calls no server.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { expect, test, vi } from "vitest";

vi.mock("@modelcontextprotocol/sdk/client/index.js");
vi.mock("node:fs", () => ({}));

test("the mock is left as it is", async () => {
  const client = new Client({ name: "suite", version: "1" });
  await client.close();
  expect(client.close).toHaveBeenCalledOnce();
});
