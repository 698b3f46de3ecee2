"""Wraps the official SDK's client session, to note what it calls and what its server lists."""

from __future__ import annotations

import contextlib
import functools
import inspect
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

import pytest
from tidytest_connection import LISTINGS, Call, Connection, Json, Listing, field_of
from tidytest_imports import after_import

Method = Callable[..., Awaitable[object]]

CALLS = ("tools/call", "resources/read", "prompts/get", "completion/complete", "resources/subscribe")
METHOD_NOT_FOUND = -32601
# The SDK raises these itself, for a timeout, a lost connection or an HTTP error, as if the server had.
OWN_CLASSES = ("RequestTimeoutError", "ConnectionClosedError", "SessionNotFoundError")
OWN_ERRORS = (
    (408, "Timed out while waiting"),
    (-32000, "Connection closed"),
    (-32000, "SSE stream "),
    (32600, "Session terminated"),
    (-32600, "Session terminated"),
    (-32600, "Unexpected content type"),
    (-32601, "Not Found"),
    (-32603, "Server returned an error response"),
    (-32700, "Failed to parse "),
)


class Tests(Protocol):
    """What the wrappers need of the running test."""

    def use(self, connection: Connection, read: Callable[[Listing], Awaitable[None]], call: Call | None) -> None:
        """Notes that the test uses `connection`, whose lists `read` reads."""

    async def before_close(self, connection: Connection) -> None:
        """Lists what the server has, if the test's mocks are still in force."""


class Clients:
    """Every client session of this process."""

    def __init__(self, tests: Tests, patches: pytest.MonkeyPatch) -> None:
        self.tests, self.patches = tests, patches
        self.open: weakref.WeakKeyDictionary[object, Connection] = weakref.WeakKeyDictionary()
        self.in_flight = 0
        after_import("mcp.client.session", self.wrap_session)
        # FastMCP keeps a stdio session open after its client's block.
        after_import("fastmcp.client.client", lambda module: self.wrap(module.Client, "__aexit__", self.close))

    def wrap_session(self, module: Any) -> None:
        self.wrap(module.ClientSession, "send_request", self.send_request)
        self.wrap(module.ClientSession, "__aexit__", self.close)

    def wrap(self, owner: type, name: str, around: Method) -> None:
        original: Method = getattr(owner, name)

        @functools.wraps(original)
        async def wrapper(this: object, *args: object, **named: object) -> object:
            __tracebackhide__ = True
            return await around(functools.partial(original, this, *args, **named), this, *args, *named.values())

        # A suite may have put a mock in place of the SDK.
        if inspect.isclass(owner):
            self.patches.setattr(owner, name, wrapper)

    def connection(self, session: object) -> Connection:
        connection = self.open.get(session) or self.open.setdefault(session, Connection())
        # From protocol 2026-07-28 on, no handshake passes through `send_request`.
        if connection.capabilities is None and (declared := getattr(session, "server_capabilities", None)):
            info = getattr(session, "server_info", None)
            introduce(connection, {"capabilities": dump(declared), "serverInfo": info and dump(info)})
        return connection

    def use(self, session: object, call: Call | None = None) -> None:
        self.tests.use(self.connection(session), functools.partial(read_pages, weakref.proxy(session)), call)

    async def send_request(self, send: Method, session: object, request: object, *_: object) -> object:
        __tracebackhide__ = True
        connection, call, message = Connection(), None, {}
        # Whatever a test sends or a server answers, noting it must not fail the test.
        with contextlib.suppress(Exception):
            connection, message = self.connection(session), dump(request)
            call = Call(connection, message["method"], message["params"]) if message["method"] in CALLS else None
            self.use(session, call)
        connection.unanswered += 1
        self.in_flight += 1
        try:
            result = await send()
        except Exception as error:
            if is_answer(error):
                connection.unanswered -= 1
                if call:
                    call.outcome = "protocol_error"
            raise
        finally:
            self.in_flight -= 1
        connection.unanswered -= 1
        with contextlib.suppress(Exception):
            note_result(connection, call, message, result)
        return result

    async def close(self, close: Method, client: object, *_: object) -> object:
        __tracebackhide__ = True
        try:
            with contextlib.suppress(Exception):
                session = getattr(client, "session", client)
                self.use(session)
                await self.tests.before_close(self.connection(session))
        finally:
            result = await close()
        return result


def introduce(connection: Connection, result: Json) -> None:
    if info := result.get("serverInfo") or result.get("_meta", {}).get("io.modelcontextprotocol/serverInfo"):
        connection.rename(info["name"])
    # With a pinned protocol version, the SDK has only empty capabilities, which say nothing.
    connection.capabilities = result.get("capabilities") or connection.capabilities


def note_result(connection: Connection, call: Call | None, message: Json, result: object) -> None:
    method = message["method"]
    if call:
        answer = dump(result, exclude={"content", "contents", "structuredContent", "structured_content"})
        call.answer(answer)
        introduce(connection, {"_meta": answer.get("_meta", {})})
    elif method.startswith("tasks/"):
        final = dump(result) if method == "tasks/result" else dump(result)["result"]
        connection.tasks.pop(message["params"]["taskId"]).answer(final)
    elif method == "initialize":
        introduce(connection, dump(result))
    for listing in (one for one in LISTINGS if one.method == method):
        introduce(connection, {"_meta": field_of(result, "meta") or {}})
        connection.learn(listing, field_of(result, *listing.entries))
        if not next_cursor(result):
            connection.complete.add(listing)


async def read_pages(session: object, listing: Listing) -> None:
    """Asks for each page, which `send_request` then notes."""
    from mcp import types

    read = getattr(session, listing.function)
    try:
        page, seen = await read(), set()
        # A cursor that comes again would never end.
        while (cursor := next_cursor(page)) and cursor not in seen:
            seen.add(cursor)
            takes_params = "params" in inspect.signature(read).parameters
            page = await (read(params=types.PaginatedRequestParams(cursor=cursor)) if takes_params else read(cursor))
    except Exception as error:
        # One capability covers resources and templates, and a server may have only one of the lists.
        if getattr(getattr(error, "error", None), "code", None) != METHOD_NOT_FOUND:
            raise


def next_cursor(page: object) -> str | None:
    cursor: str | None = field_of(page, "next_cursor", "nextCursor")
    return cursor


def dump(model: Any, exclude: set[str] | None = None) -> Json:
    fields: Json = model.model_dump(by_alias=True, mode="json", exclude_none=True, warnings=False, exclude=exclude)
    return fields


def is_answer(error: Exception) -> bool:
    """Whether the server sent `error`."""
    data: Any = getattr(error, "error", None)
    if type(data).__name__ != "ErrorData" or type(error).__name__ in OWN_CLASSES:
        return False
    return not any(data.code == code and data.message.startswith(start) for code, start in OWN_ERRORS)
