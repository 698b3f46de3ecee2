"""A suite on FastMCP's in-memory client, with two servers that have the same tool."""

import pytest
from fastmcp import Client, FastMCP
from fastmcp.exceptions import ToolError

pytestmark = pytest.mark.anyio


def divide(a: int, b: int = 1) -> int:
    return a // b


def serve(name: str | None) -> FastMCP:
    server = FastMCP(name)
    server.tool(divide)
    return server


async def test_divides() -> None:
    async with Client(serve(None)) as client:
        assert (await client.call_tool("divide", {"a": 6})).data == 6


async def test_refuses_zero() -> None:
    async with Client(serve(None)) as client:
        with pytest.raises(ToolError):
            await client.call_tool("divide", {"a": 1, "b": 0})


async def test_only_connects() -> None:
    async with Client(serve("twin")) as client:
        assert client.is_connected()


def test_calls_the_handler() -> None:
    assert divide(4, 2) == 2
