"""A suite on the official client, over stdio. One test fails on purpose."""

import contextlib
import sys
from collections.abc import AsyncIterator
from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

pytestmark = pytest.mark.anyio


@contextlib.asynccontextmanager
async def connect(script: str) -> AsyncIterator[ClientSession]:
    server = StdioServerParameters(command=sys.executable, args=[str(Path(__file__).with_name(script))])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        yield session


@pytest.fixture(scope="module")
async def notes() -> AsyncIterator[ClientSession]:
    async with connect("notes_server.py") as session:
        yield session


@pytest.fixture
async def purged(notes: ClientSession) -> AsyncIterator[None]:
    yield
    await notes.call_tool("purge")


async def test_adds(notes: ClientSession, purged: None) -> None:
    assert (await notes.call_tool("add", {"text": "s3cret"})).content[0].text == "s3cret False"
    assert (await notes.call_tool("add", {"text": ""})).model_dump(by_alias=True)["isError"]


async def test_reads(notes: ClientSession) -> None:
    assert (await notes.read_resource("notes://note/a")).contents[0].text == "a"
    assert (await notes.get_prompt("summarise", {"topic": "s3cret"})).messages


async def test_fails(notes: ClientSession) -> None:
    assert (await notes.call_tool("search", {"query": "a"})).content == []


async def test_skips(notes: ClientSession) -> None:
    await notes.call_tool("export")
    pytest.skip("needs a paid plan")


async def test_pages() -> None:
    async with connect("paged_server.py") as session:
        assert (await session.call_tool("first")).content == []
        assert (await session.read_resource("db://admin:s3cret@host/t?key=s3cret-2")).contents == []
