"""Wraps the official SDK's client session, to note what it calls and what its server lists."""

from __future__ import annotations

import contextlib
import functools
import inspect
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import Any, Protocol

import pytest
from tidytest_connection import LISTINGS, Call, Connection, Json, Listing, field_of
from tidytest_imports import after_import
from tidytest_objects import ToolServers, watch_contents

Method = Callable[..., Awaitable[object]]

CALLS = ("tools/call", "resources/read", "prompts/get", "completion/complete", "resources/subscribe")
METHOD_NOT_FOUND = -32601
# A list that is longer than this is taken to have no end.
MOST_PAGES = 10_000
# The SDK's function `listen`, and the names under which the clients may already have imported it.
LISTENS = {"mcp.client.subscriptions": "listen", "mcp.client.client": "_listen", "fastmcp.client.client": "_sdk_listen"}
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
        self.in_flight, self.listings, self.tool_servers = 0, 0, ToolServers()
        after_import("mcp.client.session", self.wrap_session)
        # FastMCP keeps a stdio session open after its client's block.
        after_import("fastmcp.client.client", lambda module: self.wrap(module.Client, "__aexit__", self.close))
        for module in ("fastmcp.client.client", "mcp.client.client"):
            after_import(module, lambda module: self.wrap(module.Client, "__aenter__", self.enter))
        after_import("fastmcp.server.middleware.caching", self.wrap_cache)
        for module, name in LISTENS.items():
            after_import(module, functools.partial(self.wrap_listen, name))

    def wrap_session(self, module: Any) -> None:
        self.wrap(module.ClientSession, "send_request", self.send_request)
        self.wrap(module.ClientSession, "__aexit__", self.close)
        # The SDK's two major versions have different names for it.
        for name in ("_received_notification", "_on_notify"):
            if hasattr(module.ClientSession, name):
                self.wrap(module.ClientSession, name, self.notified)

    def wrap_cache(self, module: Any) -> None:
        for name in (f"on_{listing.function}" for listing in LISTINGS):
            if hasattr(module.ResponseCachingMiddleware, name):
                self.wrap(module.ResponseCachingMiddleware, name, self.pass_cache)

    async def pass_cache(self, cached: Method, _cache: object, context: object, call_next: Method) -> object:
        """Keeps the recorder's own requests out of a server's cache, where a later test would find their answers."""
        __tracebackhide__ = True
        return await (call_next(context) if self.listings else cached())

    def wrap(self, owner: type, name: str, around: Method) -> None:
        original: Method = getattr(owner, name)

        @functools.wraps(original)
        async def wrapper(this: object, *args: object, **named: object) -> object:
            __tracebackhide__ = True
            return await around(functools.partial(original, this, *args, **named), this, *args, *named.values())

        # A suite may have put a mock in place of the SDK.
        if inspect.isclass(owner):
            self.patches.setattr(owner, name, wrapper)

    def wrap_listen(self, name: str, module: object) -> None:
        """Notes `subscriptions/listen`, which does not pass through `send_request`, as one call for each URI."""
        original = getattr(module, name, None)
        # A client that is imported later gets the wrapper from the SDK.
        if not inspect.isfunction(original) or hasattr(original, "is_recorded"):
            return

        @contextlib.asynccontextmanager
        async def listen(session: object, **named: Any) -> AsyncIterator[object]:
            __tracebackhide__ = True
            calls: list[Call] = []
            with contextlib.suppress(Exception):
                uris = named.get("resource_subscriptions")
                # The SDK refuses a bare string.
                for uri in uris if isinstance(uris, Collection) and not isinstance(uris, str) else ():
                    calls.append(Call(self.connection(session), "subscriptions/listen", {"uri": str(uri)}))
                    self.use(session, calls[-1])
            async with contextlib.AsyncExitStack() as stack:
                try:
                    subscription = await stack.enter_async_context(original(session, **named))
                except Exception as error:
                    if is_answer(error):
                        note_subscriptions(calls, [])
                    raise
                with contextlib.suppress(Exception):
                    note_subscriptions(calls, subscription.honored.resource_subscriptions or [])
                yield subscription

        vars(listen)["is_recorded"] = True
        self.patches.setattr(module, name, functools.wraps(original)(listen))

    def connection(self, session: object) -> Connection:
        connection = self.open.get(session) or self.open.setdefault(session, Connection())
        # From protocol 2026-07-28 on, no handshake passes through `send_request`.
        if connection.capabilities is None and (declared := getattr(session, "server_capabilities", None)):
            info = getattr(session, "server_info", None)
            introduce(connection, {"capabilities": dump(declared), "serverInfo": info and dump(info)})
        return connection

    def use(self, session: object, call: Call | None = None) -> None:
        self.tests.use(self.connection(session), functools.partial(self.read, weakref.proxy(session)), call)

    async def read(self, session: object, listing: Listing) -> None:
        self.listings += 1
        try:
            await read_pages(session, listing)
        finally:
            self.listings -= 1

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
                    call.outcome, connection.is_reached = "protocol_error", True
            raise
        finally:
            self.in_flight -= 1
        connection.unanswered -= 1
        with contextlib.suppress(Exception):
            note_result(connection, call, message, result)
        return result

    async def notified(self, handle: Method, session: object, *message: Any) -> object:
        """Notes that a list has changed, if the server says so."""
        with contextlib.suppress(Exception):
            method = message[0].root.method if len(message) == 1 else message[1]
            self.connection(session).may_have_changed |= method.endswith("/list_changed")
        return await handle()

    async def enter(self, enter: Method, client: Any, *_: object) -> object:
        __tracebackhide__ = True
        result = await enter()
        # Only a client in memory has a server object.
        with contextlib.suppress(Exception):
            watch_contents(client, self.connection(client.session))
        return result

    async def close(self, close: Method, client: object, *_: object) -> object:
        __tracebackhide__ = True
        try:
            with contextlib.suppress(Exception):
                session = getattr(client, "session", client)
                self.use(session)
                connection = self.connection(session)
                self.tool_servers.recall(client, connection)
                await self.tests.before_close(connection)
                self.tool_servers.remember(client, connection)
        finally:
            result = await close()
        return result


def introduce(connection: Connection, result: Json) -> None:
    info = result.get("serverInfo") or result.get("_meta", {}).get("io.modelcontextprotocol/serverInfo")
    # The protocol makes it optional, and the SDK takes a malformed one as absent.
    if isinstance(info, dict) and isinstance(name := info.get("name"), str):
        connection.rename(name)
    # With a pinned protocol version, the SDK has only empty capabilities, which say nothing.
    connection.capabilities = result.get("capabilities") or connection.capabilities
    connection.is_reached |= connection.capabilities is not None


def note_subscriptions(calls: list[Call], honoured: list[str]) -> None:
    for call in calls:
        call.outcome, call.connection.is_reached = "ok" if call.uri in honoured else "protocol_error", True


def note_result(connection: Connection, call: Call | None, message: Json, result: object) -> None:
    method = message["method"]
    if call:
        answer = dump(result, exclude={"content", "contents", "structuredContent", "structured_content"})
        call.answer(answer)
        connection.is_reached = True
        introduce(connection, {"_meta": answer.get("_meta", {})})
    elif method.startswith("tasks/"):
        final = dump(result) if method == "tasks/result" else dump(result)["result"]
        connection.tasks.pop(message["params"]["taskId"]).answer(final)
    elif method == "initialize":
        introduce(connection, dump(result))
    for listing in (one for one in LISTINGS if one.method == method):
        introduce(connection, {"_meta": field_of(result, "meta") or {}})
        connection.learn(listing, field_of(result, *listing.entries))
        connection.turn_page(listing, message.get("params", {}).get("cursor"), next_cursor(result))
        connection.is_reached = True


class EndlessListError(Exception):
    """The server's pages go round in a circle, or never stop."""


async def read_pages(session: object, listing: Listing) -> None:
    """Asks for each page, which `send_request` then notes. Raises unless it reaches the last one."""
    from mcp import types

    read = getattr(session, listing.function)
    try:
        page = await read()
    except Exception as error:
        # One capability covers resources and templates, and a server may have only one of the lists.
        if getattr(getattr(error, "error", None), "code", None) == METHOD_NOT_FOUND:
            return
        raise
    takes_params = "params" in inspect.signature(read).parameters
    seen: set[tuple[str, ...]] = set()
    while (cursor := next_cursor(page)) is not None:
        # A server that keeps the position itself may repeat a cursor, but never a whole page.
        content = (cursor, *(str(field_of(entry, *listing.name)) for entry in field_of(page, *listing.entries)))
        if content in seen or len(seen) + 1 == MOST_PAGES:
            raise EndlessListError
        seen.add(content)
        page = await (read(params=types.PaginatedRequestParams(cursor=cursor)) if takes_params else read(cursor))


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
