"""Tells from an in-memory FastMCP server object which of its lists need to be read."""

from __future__ import annotations

from typing import Any

from tidytest_connection import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Connection

# Most servers have only tools, but FastMCP declares these too, and each request is slow.
OTHER_LISTS = frozenset((PROMPTS, RESOURCES, TEMPLATES))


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


def has_unlisted_tool(client: Any, connection: Connection) -> bool:
    """Whether the server object of `client` holds a tool that its list lacked. FastMCP does not announce a new one."""
    try:
        keys = client.transport.server.providers[0]._components
        names = {key.removeprefix("tool:").rpartition("@")[0] for key in keys if key.startswith("tool:")}
    except (AttributeError, IndexError, TypeError):
        return False
    return TOOLS in connection.complete and not names.issubset(connection.lists[TOOLS])


def tool_server_of(client: Any) -> object:
    """The server object of `client`, if it holds only tools and has no code of the user's that could list more."""
    try:
        server = client.transport.server
        (provider,) = server.providers
        is_stock = all(type(one).__module__.startswith("fastmcp.") for one in (server, provider, *server.middleware))
        has_only_tools = all(key.startswith("tool:") for key in provider._components)
        return server if is_stock and has_only_tools and not server.transforms and not provider.transforms else None
    except (AttributeError, TypeError, ValueError):
        return None
