"""Servers whose prompts come from a backend, which the recorder must never reach. One test fails on purpose."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from unittest import mock

import pytest
from fastmcp import Client, FastMCP
from fastmcp.server.middleware import Middleware

pytestmark = pytest.mark.anyio
backend = socket.create_server(("127.0.0.1", 0))
backend.setblocking(False)
late_calls: list[asyncio.Task] = []


def ask_backend() -> None:
    socket.create_connection(backend.getsockname()).close()


class AskBackend(Middleware):
    async def on_list_prompts(self, context: object, call_next: object) -> object:
        ask_backend()
        return await call_next(context)


def serve(name: str) -> FastMCP:
    server = FastMCP(name, middleware=[AskBackend()])
    for tool in "add", "late":
        server.tool(lambda: "done", name=tool)
    server.prompt(lambda: "text", name="greet")
    return server


@pytest.fixture(scope="module", autouse=True)
def unreached() -> Iterator[None]:
    yield
    with pytest.raises(BlockingIOError):
        backend.accept()
        Path("reached").touch()


@pytest.fixture(scope="module")
async def shared() -> AsyncIterator[Client]:
    async with Client(serve("shared")) as client:
        yield client


async def test_has_a_mock_from_a_fixture(shared: Client, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(sys.modules[__name__], "ask_backend", lambda: None)
    await shared.call_tool("add")


async def test_ends_its_own_mock() -> None:
    async with Client(serve("restored")) as client:
        with mock.patch(f"{__name__}.ask_backend") as asked:
            await client.call_tool("add")
            asked.assert_not_called()


async def test_has_a_list_that_no_mock_covers() -> None:
    async with Client(serve("unmocked")) as client:
        await client.call_tool("add")


async def test_has_a_remote_backend(monkeypatch: pytest.MonkeyPatch) -> None:
    def look_up() -> None:
        # The event that a look-up raises first. No request is sent.
        sys.audit("socket.getaddrinfo", "backend.invalid", 443, 0, 0, 0)

    look_up()
    monkeypatch.setattr(sys.modules[__name__], "ask_backend", look_up)
    async with Client(serve("remote")) as client:
        await client.call_tool("add")


async def test_times_out(shared: Client) -> None:
    async def call_late() -> None:
        await asyncio.sleep(0.05)
        await shared.call_tool("late")

    late_calls.append(asyncio.create_task(call_late()))
    await asyncio.wait_for(asyncio.shield(late_calls[0]), 0.001)


async def test_runs_while_that_test_calls(shared: Client) -> None:
    await late_calls[0]
