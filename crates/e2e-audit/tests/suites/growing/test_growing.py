"""One server object for all tests, which gains a prompt after it has listed none."""

import pytest
from fastmcp import Client, FastMCP

server = FastMCP("growing")
server.tool(name="echo")(lambda text: text)


@pytest.mark.anyio
@pytest.mark.parametrize("turn", range(3))
async def test_echoes(turn: int) -> None:
    if turn == 2:
        server.prompt(name="late")(lambda: "hello")
    async with Client(server) as client:
        assert not (await client.call_tool("echo", {"text": "a"})).is_error


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"


def test_fails() -> None:
    pytest.fail("the recorder keeps the suite's status")
