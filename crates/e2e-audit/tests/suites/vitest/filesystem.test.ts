// A suite against server-filesystem, over stdio. One test fails on purpose.

import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { afterAll, beforeAll, describe, expect, test } from "vitest";

const root = realpathSync(mkdtempSync(join(tmpdir(), "files-")));
const path = join(root, "a.txt");
const client = new Client({ name: "suite", version: "1" });
const call = (name: string, given: Record<string, unknown>) => client.callTool({ name, arguments: given });

beforeAll(async () => {
  const args = ["node_modules/@modelcontextprotocol/server-filesystem/dist/index.js", root];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, stderr: "ignore" }));
  await call("write_file", { path, content: "s3cret" });
});

afterAll(async () => {
  await call("move_file", { source: path, destination: `${path}.old` });
  await client.close();
  rmSync(root, { recursive: true });
});

describe("reading", () => {
  test("reads", async () => {
    expect(JSON.stringify(await call("read_text_file", { path, head: 1 }))).toContain("s3cret");
  });

  test("refuses what is outside", async () => {
    expect((await call("read_text_file", { path: join(root, "..", "other") })).isError).toBe(true);
  });
});

test("fails", async () => {
  expect((await call("list_directory", { path: root })).content).toEqual([]);
});

test("skips", async ({ skip }) => {
  await call("get_file_info", { path });
  skip();
});
