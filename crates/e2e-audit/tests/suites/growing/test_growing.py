"""Server objects that gain a prompt or a tool after they were listed."""

from collections.abc import AsyncIterator

import pytest
from fastmcp import Client, Context, FastMCP
from fastmcp.server.middleware.caching import ResponseCachingMiddleware

server = FastMCP("growing")
server.tool(name="echo")(lambda text: text)


@pytest.mark.anyio
@pytest.mark.parametrize("turn", range(3))
async def test_echoes(turn: int) -> None:
    if turn == 2:
        server.prompt(name="late")(lambda: "hello")
    async with Client(server) as client:
        assert not (await client.call_tool("echo", {"text": "a"})).is_error


@pytest.mark.anyio
async def test_unlocks() -> None:
    locked = FastMCP("locked")
    locked.tool(name="echo")(lambda text: text)

    @locked.tool
    async def unlock(context: Context) -> None:
        locked.tool(name="extra")(lambda: 1)
        await context.session.send_tool_list_changed()

    async with Client(locked) as client:
        await client.call_tool("echo", {"text": "a"})
        await client.call_tool("unlock")


kept = FastMCP("kept")
kept.tool(name="echo")(lambda text: text)


@pytest.fixture(scope="module")
async def kept_client() -> AsyncIterator[Client]:
    async with Client(kept) as client:
        yield client


@pytest.mark.anyio
@pytest.mark.parametrize("turn", range(2))
async def test_keeps_its_client(kept_client: Client, turn: int) -> None:
    if turn == 1:
        kept.tool(name="late")(lambda: 1)
    await kept_client.call_tool("echo", {"text": "a"})


cached = FastMCP("cached", middleware=[ResponseCachingMiddleware()])
cached.tool(name="echo")(lambda text: text)


@pytest.mark.anyio
@pytest.mark.parametrize("turn", range(2))
async def test_finds_nothing_of_the_recorders_in_its_cache(turn: int) -> None:
    async with Client(cached) as client:
        await client.call_tool("echo", {"text": "a"})
        if turn == 1:
            cached.prompt(name="late")(lambda: "hello")
            assert len(await client.list_prompts()) == 1


mocked = FastMCP("mocked")
mocked.tool(name="echo")(lambda text: text)


@pytest.mark.anyio
@pytest.mark.parametrize("turn", range(2))
async def test_replaces_a_list(turn: int, monkeypatch: pytest.MonkeyPatch) -> None:
    if turn == 1:
        other = FastMCP("other")
        other.prompt(name="late")(lambda: "hello")
        # The two versions have different names for it.
        name = "list_prompts" if hasattr(other, "list_prompts") else "_list_prompts"
        monkeypatch.setattr(mocked, name, getattr(other, name))
    async with Client(mocked) as client:
        await client.call_tool("echo", {"text": "a"})


def test_skips_for_a_reason_that_is_not_unicode() -> None:
    pytest.skip("no file \udcff")


@pytest.fixture(scope="module")
def anyio_backend() -> str:
    return "asyncio"


def test_fails() -> None:
    pytest.fail("the recorder keeps the suite's status")
