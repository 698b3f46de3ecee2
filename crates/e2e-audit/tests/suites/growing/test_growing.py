"""One server object for all tests, which gains a prompt after it has listed none."""

import pytest
from fastmcp import Client, Context, FastMCP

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


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"


def test_fails() -> None:
    pytest.fail("the recorder keeps the suite's status")
