"""Calls one tool of each scripted server. One test fails on purpose."""

import json
import sys
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters, stdio_client

pytestmark = pytest.mark.anyio
SERVERS = json.loads(Path("servers.json").read_text())


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"


def connect(row: dict, mode: str = "auto") -> Client:
    server = StdioServerParameters(command=sys.executable, args=["scripted_server.py", json.dumps(row)])
    return Client(stdio_client(server), mode=mode)


@pytest.mark.parametrize("row", SERVERS)
async def test_calls(row: dict) -> None:
    async with connect(row) as client:
        if "test_asks_for" in row:
            await client.list_tools(cursor=row["test_asks_for"])
        assert (await client.call_tool("a", {})).content == []


async def test_needs_no_handshake() -> None:
    async with connect(SERVERS[-1], mode="2026-07-28") as client:
        assert (await client.call_tool("a", {})).content == []


async def test_listens() -> None:
    async with connect({"name": "schemas"}) as client:
        async with client.listen(resource_subscriptions=["x://open", "x://ignored"]) as subscription:
            assert subscription.honored.resource_subscriptions == ["x://open"]
        with pytest.raises(MCPError):
            async with client.listen(resource_subscriptions=["x://denied"]):
                pass


def test_fails() -> None:
    pytest.fail("on purpose")
