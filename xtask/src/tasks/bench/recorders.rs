//! What `e2e-audit record` adds to the CPU time of a pytest and of a vitest suite.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::measure::{Row, median, usage};
use super::project::numbered;
use crate::shell::{built, cargo, empty_work_dir, root, write};

const ROUNDS: usize = 5;
const PYTHON: &str = r#"
import pytest
from fastmcp import Client, FastMCP

server = FastMCP("bench")
for n in range(30):
    server.tool(name=f"tool{n}")(lambda text, times=1: text * times)

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.mark.anyio
@pytest.mark.parametrize("n", range(200))
async def test_calls(n):
    async with Client(server) as client:
        for _ in range(3):
            await client.call_tool(f"tool{n % 30}", {"text": "a"})
"#;
const JAVASCRIPT: &str = r#"
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { test } from "vitest";
import { z } from "zod";

async function calls(n) {
  const [server, client] = [McpServer, Client].map((Side) => new Side({ name: "bench", version: "1" }));
  for (let tool = 0; tool < 30; tool++)
    server.registerTool(`tool${tool}`, { inputSchema: { text: z.string() } }, () => ({ content: [] }));
  const [near, far] = InMemoryTransport.createLinkedPair();
  await Promise.all([server.connect(far), client.connect(near)]);
  for (let call = 0; call < 3; call++) await client.callTool({ name: `tool${n % 30}`, arguments: { text: "a" } });
  await client.close();
}
"#;

pub(super) fn run() -> Result<()> {
    let audit = built(cargo(root(), "build --quiet --locked --release --package e2e-audit"))?;
    let tool = |name| {
        let missing =
            || format!("{name} is not set; run `source .ci/tools && install_tools` first");
        std::env::var_os(name).map(PathBuf::from).with_context(missing)
    };
    let (venv, node, modules) = (tool("MCP_2_VENV")?, tool("NODE_24")?, tool("NODE_MODULES")?);
    let dir = empty_work_dir("bench/recorders")?;
    write(&dir.join("test_bench.py"), PYTHON)?;
    for file in 0..5 {
        let tests = numbered(40, |n| format!("test('calls {n}', () => calls({n}));"));
        write(&dir.join(format!("bench{file}.test.js")), format!("{JAVASCRIPT}{tests}"))?;
    }
    crate::shell::read(Command::new("ln").arg("-s").arg(&modules).arg(dir.join("node_modules")))?;
    for (name, program, args) in [
        ("pytest", venv.join("bin/pytest"), &["-q"][..]),
        ("vitest", node, &["node_modules/vitest/vitest.mjs", "run"]),
    ] {
        let (mut recorded, plain) = (Command::new(&audit), Command::new(&program));
        recorded.args(["record", "--"]).arg(&program);
        let mut sides = [recorded, plain].map(|command| (command, Vec::new()));
        for (command, _) in &mut sides {
            command.args(args).current_dir(&dir);
        }
        for _ in 0..ROUNDS {
            for (command, times) in &mut sides {
                let used = usage(command)?;
                anyhow::ensure!(used.status == 0, "{command:?} failed");
                times.push(used.processor);
            }
        }
        let work = &format!("the CPU time of 200 recorded {name} tests, on a server of 30 tools");
        Row { work, peer: "unrecorded", target: Some(1.1) }
            .seconds(sides.map(|(_, mut times)| median(&mut times)));
    }
    Ok(())
}
