"""Tells from an in-memory server object which of its lists need to be read."""

from __future__ import annotations

import weakref
from typing import Any

from tidytest_connection import PROMPTS, RESOURCES, TEMPLATES, Connection

# Most servers have only tools, but FastMCP declares these too, and each request is slow.
OTHER_LISTS = frozenset((PROMPTS, RESOURCES, TEMPLATES))
MANAGERS = ("_tool_manager", "_prompt_manager", "_resource_manager")
REGISTRIES = ("_components", "_tools", "_prompts", "_resources", "_templates")


class ToolServers:
    """The server object that last listed nothing but tools."""

    def __init__(self) -> None:
        # Only the latest is held, so that a suite with a server for each test does not grow.
        self.latest: object = None

    def recall(self, client: object, connection: Connection) -> None:
        """Marks the other lists as read, if `client` has that server, and the server still has only tools."""
        if (server := tool_server_of(client)) is not None and server is self.latest:
            connection.complete |= OTHER_LISTS

    def remember(self, client: object, connection: Connection) -> None:
        """Notes the server of `client`, if the other lists were read and are empty."""
        are_empty = connection.complete >= OTHER_LISTS and not any(connection.lists[one] for one in OTHER_LISTS)
        if are_empty and (server := tool_server_of(client)) is not None:
            self.latest = server


def watch_contents(client: Any, connection: Connection) -> None:
    """Lets `connection` see a change to the server object of `client`. A server does not announce a new tool."""
    server = weakref.ref(getattr(client, "transport", client).server)
    # A client may be entered again while it is open.
    if connection.contents is None:
        connection.contents = lambda: contents_of(server())
        connection.listed_contents = connection.contents()


def contents_of(server: object) -> int:
    """A hash of the names that are registered on `server`, wherever its version keeps them."""
    holders = [*getattr(server, "providers", ()), *(getattr(server, name, None) for name in MANAGERS)]
    names = (tuple(getattr(holder, name, ())) for holder in holders for name in REGISTRIES)
    return hash((*names, *(len(getattr(server, name, ())) for name in ("_mounted_servers", "transforms"))))


def tool_server_of(client: Any) -> object:
    """The server object of `client`, if it holds only tools and has no code of the user's that could list more."""
    try:
        server = client.transport.server
        (provider,) = server.providers
        inner = server._mcp_server
        handlers = (inner._request_handlers[one.method].handler for one in OTHER_LISTS)
        methods = (getattr(server, prefix + one.function) for one in OTHER_LISTS for prefix in ("", "_"))
        parts = (server, provider, *server.middleware, *inner.middleware, *handlers, *methods)
        is_stock = all(one.__module__.startswith(("fastmcp.", "mcp.")) for one in parts)
        is_stock &= not any(callable(value) for name, value in vars(server).items() if "list_" in name)
        has_only_tools = all(key.startswith("tool:") for key in provider._components)
        return server if is_stock and has_only_tools and not server.transforms and not provider.transforms else None
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
