"""Calls on the server object itself."""

import asyncio

import pytest

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("direct")


@server.tool()
async def outer(text: str) -> str:
    return str(await server.call_tool("inner", {"text": text}))


@server.tool()
def inner(text: str) -> str:
    return text


@server.tool()
def plain(text: str) -> str:
    return text


@pytest.mark.anyio
@pytest.mark.parametrize("uri", ["db://app:s3cret@host"])
async def test_calls_a_tool_that_calls_another(uri: str) -> None:
    assert await server.call_tool("outer", {"text": uri})


def test_calls_from_a_plain_function() -> None:
    assert asyncio.run(server.call_tool("plain", {"text": "a"}))


@pytest.mark.slow
def test_skips() -> None:
    pytest.skip("cannot reach https://s3cret@host/?key=s3cret")
