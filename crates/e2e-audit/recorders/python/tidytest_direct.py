"""Wraps the methods through which a test calls a server object itself, with no client or transport."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from tidytest_clients import Clients, Method
from tidytest_connection import Call, Connection, Listing, field_of
from tidytest_imports import after_import

SERVERS = {
    "mcp.server.fastmcp.server": "FastMCP",
    "mcp.server.mcpserver.server": "MCPServer",
    "fastmcp.server.server": "FastMCP",
}
# For each request, the names that its function has had. The first that a class has is the one.
FUNCTIONS = {
    "tools/call": ("call_tool", "_call_tool_mcp", "_mcp_call_tool"),
    "resources/read": ("read_resource", "_read_resource_mcp", "_mcp_read_resource"),
    "prompts/get": ("render_prompt", "_get_prompt_mcp", "_mcp_get_prompt", "get_prompt"),
}
# Set while a server handles a direct call. What it calls on itself is no call of the test's.
is_inside: ContextVar[bool] = ContextVar("is_inside", default=False)


class Servers:
    """Every server object that a test of this process calls."""

    def __init__(self, clients: Clients) -> None:
        self.clients = clients
        # By id, since a server need not be hashable. Holding it keeps the id from being used again.
        self.known: dict[int, tuple[object, Connection]] = {}
        for module, name in SERVERS.items():
            after_import(module, functools.partial(self.wrap_class, name))

    def wrap_class(self, name: str, module: object) -> None:
        owner = getattr(module, name, None)
        for method, names in FUNCTIONS.items():
            if inspect.isclass(owner) and (found := next((one for one in names if hasattr(owner, one)), None)):
                self.clients.patches.setattr(owner, found, self.wrapped(method, getattr(owner, found)))

    def wrapped(self, method: str, original: Method) -> Method:
        @functools.wraps(original)
        async def wrapper(server: object, *args: Any, **named: Any) -> object:
            __tracebackhide__ = True
            caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
            if self.clients.in_flight or is_inside.get() or caller in ("mcp", "fastmcp"):
                return await original(server, *args, **named)
            call = self.note(server, method, args, named)
            call.outcome = "tool_error" if method == "tools/call" else "protocol_error"
            token = is_inside.set(True)
            try:
                result = await original(server, *args, **named)
            finally:
                is_inside.reset(token)
            call.answer({"isError": field_of(result, "is_error", "isError")})
            return result

        return wrapper

    def note(self, server: Any, method: str, args: tuple[Any, ...], named: dict[str, Any]) -> Call:
        _, connection = self.known.setdefault(id(server), (server, Connection()))
        subject = str(args[0] if args else named.get("name") or named.get("key") or named.get("uri"))
        call = Call(connection, method, {"uri" if method == "resources/read" else "name": subject}, is_direct=True)
        # Whatever a test passes, noting it must not fail the test.
        with contextlib.suppress(Exception):
            connection.rename(server.name)
            call.arguments = sorted((args[1] if len(args) > 1 else named.get("arguments")) or ())
        self.clients.tests.use(connection, functools.partial(read_list, server, connection), call)
        return call


async def read_list(server: object, connection: Connection, listing: Listing) -> None:
    names = (listing.function, f"_{listing.function}_mcp", f"_mcp_{listing.function}")
    read: Callable[[], Any] = next(getattr(server, name) for name in names if hasattr(server, name))
    connection.learn(listing, await read())
