"""Wraps the official SDK's client session, to note what it calls and what its server lists."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
import weakref
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import anyio
import pytest
from mcp import ClientSession, types

Fields = dict[str, object]
# A protocol message, whose form is the server's to choose.
Json = dict[str, Any]
Method = Callable[..., Awaitable[object]]

SETUP = {"surface": "individual", "mode": "default"}
CALLS = ("tools/call", "resources/read", "prompts/get", "completion/complete", "resources/subscribe")
# Each list's key in a result, with its method, its capability and the key of an entry's name.
LISTS = {
    "tools": ("list_tools", "tools", "name"),
    "prompts": ("list_prompts", "prompts", "name"),
    "resources": ("list_resources", "resources", "uri"),
    "resourceTemplates": ("list_resource_templates", "resources", "uriTemplate"),
}
LISTING_SECONDS = 5
# The SDK raises these itself, for a timeout, a lost connection or an HTTP error, as if the server had.
OWN_ERRORS = ("RequestTimeoutError", "ConnectionClosedError", "SessionNotFoundError")
OWN_MESSAGES = ("Connection closed", "Session terminated", "Not Found", "Server returned an error response")
# A line holds at most 1 MiB, and the audit unites a session's lines.
ENTRIES_PER_LINE = 100


@dataclass
class Connection:
    """What one client session has learnt of its server."""

    name: str = ""
    capabilities: Json | None = None
    lists: dict[str, dict[str, Json]] = field(default_factory=lambda: {key: {} for key in LISTS})
    # The calls that wait for a task, by its id.
    tasks: dict[str, Call] = field(default_factory=dict)
    unanswered: int = 0
    needs_listing: bool = True
    is_listed: bool = False

    def learn(self, result: Json) -> None:
        info = result.get("serverInfo") or result.get("_meta", {}).get("io.modelcontextprotocol/serverInfo")
        if info:
            # FastMCP gives a server with no name a new random one each time.
            self.name = re.sub(r"^FastMCP-[0-9a-f]{4}$", "FastMCP", info["name"])
        # With a pinned protocol version, the SDK has only empty capabilities, which say nothing.
        self.capabilities = result.get("capabilities") or self.capabilities
        for key, (_, _, name) in LISTS.items():
            self.lists[key].update((entry[name], entry) for entry in result.get(key, ()))

    def uri_name(self, uri: str) -> str:
        """Gives `uri` without its secrets. Listed ones are numbered, since they may differ only there."""
        name = redact(uri)
        if name == uri or uri not in self.lists["resources"]:
            return name
        alike = sorted(other for other in self.lists["resources"] if redact(other) == name)
        return f"{name}#{alike.index(uri) + 1}"

    def served(self) -> dict[str, list[Any]]:
        tools, prompts, resources, templates = self.lists.values()
        declared = self.capabilities or {}
        uris, patterns = [self.uri_name(uri) for uri in resources], [hide_password(text) for text in templates]
        completions = [f"{name} {one['name']}" for name in prompts for one in prompts[name].get("arguments", ())]
        completions += [f"{text} {name}" for text in patterns for name in re.findall(r"[{,][+#./;?&]?([\w.%]+)", text)]
        return {
            "tools": list(tools),
            "tool_arguments": [
                {"tool": name, "names": list(tool["inputSchema"].get("properties", ()))} for name, tool in tools.items()
            ],
            "prompts": list(prompts),
            "resources": uris,
            "resource_templates": patterns,
            "completions": completions if "completions" in declared else [],
            "subscribable_kinds": uris + patterns if declared.get("resources", {}).get("subscribe") else [],
        }


class Call:
    """One request. It keeps no argument's value."""

    def __init__(self, connection: Connection, method: str, params: Json) -> None:
        self.connection, self.method, self.outcome = connection, method, "transport_error"
        self.is_cleanup = False
        self.arguments = sorted(params.get("arguments", ()))
        self.uri: str | None = params.get("uri")
        self.name: str = params.get("name", "")
        if reference := params.get("ref"):
            self.name = f"{reference.get('name') or hide_password(reference['uri'])} {params['argument']['name']}"

    def answer(self, result: Json) -> None:
        if task := result.get("task", result).get("taskId"):
            self.outcome, self.connection.tasks[task] = "task", self
        elif result.get("resultType") == "input_required":
            self.outcome = "input_required"
        else:
            self.outcome = "tool_error" if result.get("isError") else "ok"

    def line(self) -> Fields:
        subject = self.name if self.uri is None else self.connection.uri_name(self.uri)
        return {
            **SETUP,
            "session": self.connection.name,
            "purpose": "cleanup" if self.is_cleanup else "test",
            "method": self.method,
            "tool" if self.method == "tools/call" else "target": subject,
            "arguments": self.arguments,
            "outcome": self.outcome,
        }


class Clients:
    """Every client session of this process, from now until `unwrap`."""

    def __init__(self) -> None:
        self.open: weakref.WeakKeyDictionary[ClientSession, Connection] = weakref.WeakKeyDictionary()
        self.connections: list[Connection] = []
        self.calls: list[Call] = []
        self.patches = pytest.MonkeyPatch()
        self.unwrap = self.patches.undo
        self.wrap(ClientSession, "send_request", self.send_request)
        self.wrap(ClientSession, "__aexit__", self.close)
        # FastMCP keeps a stdio session open after its client's block.
        if fastmcp := sys.modules.get("fastmcp.client.client"):
            self.wrap(fastmcp.Client, "__aexit__", self.close)

    def take_calls(self) -> list[Call]:
        calls, self.calls = self.calls, []
        return calls

    def session_lines(self) -> Iterator[Fields]:
        seen = set()
        for connection in self.connections:
            if not connection.name:
                continue
            session: Fields = {**SETUP, "label": connection.name, "server": connection.name, "idle": True}
            session["incomplete"] = not connection.is_listed
            parts = [
                {key: entries[start : start + ENTRIES_PER_LINE]}
                for key, entries in connection.served().items()
                for start in range(0, len(entries), ENTRIES_PER_LINE)
            ]
            for line in ({**session, **part} for part in parts or [{}]):
                if repr(line) not in seen:
                    seen.add(repr(line))
                    yield line

    def wrap(self, owner: type, name: str, around: Method) -> None:
        original: Method = getattr(owner, name)

        @functools.wraps(original)
        async def wrapper(this: object, *args: object, **named: object) -> object:
            __tracebackhide__ = True
            return await around(functools.partial(original, this, *args, **named), this, *args, *named.values())

        self.patches.setattr(owner, name, wrapper)

    def connection(self, session: ClientSession) -> Connection:
        if session not in self.open:
            self.connections.append(self.open.setdefault(session, Connection()))
        connection = self.open[session]
        # From protocol 2026-07-28 on, no handshake passes through `send_request`.
        if connection.capabilities is None and (declared := getattr(session, "server_capabilities", None)):
            info = getattr(session, "server_info", None)
            connection.learn({"capabilities": dump(declared), "serverInfo": info and dump(info)})
        return connection

    async def send_request(self, send: Method, session: ClientSession, request: object, *_: object) -> object:
        __tracebackhide__ = True
        connection, call, message = Connection(), None, {}
        # Whatever a test sends or a server answers, noting it must not fail the test.
        with contextlib.suppress(Exception):
            connection, message = self.connection(session), dump(request)
            if message["method"] in CALLS:
                call = Call(connection, message["method"], message["params"])
                self.calls.append(call)
                connection.needs_listing = True
        connection.unanswered += 1
        try:
            result = await send()
        except Exception as error:
            if is_answer(error):
                connection.unanswered -= 1
                if call:
                    call.outcome = "protocol_error"
            raise
        connection.unanswered -= 1
        with contextlib.suppress(Exception):
            answer = dump(result)
            if call:
                call.answer(answer)
                connection.learn({"_meta": answer.get("_meta", {})})
            elif message["method"].startswith("tasks/"):
                final = answer if message["method"] == "tasks/result" else answer["result"]
                connection.tasks.pop(message["params"]["taskId"]).answer(final)
            elif message["method"] == "initialize" or message["method"].endswith("/list"):
                connection.learn(answer)
        return result

    async def close(self, close: Method, client: object, *_: object) -> object:
        """Lists what the server has at the last moment, when a test can least be disturbed by it."""
        __tracebackhide__ = True
        try:
            with contextlib.suppress(Exception), anyio.move_on_after(LISTING_SECONDS):
                await self.list_all(getattr(client, "session", client))
        finally:
            result = await close()
        return result

    async def list_all(self, session: Any) -> None:
        connection = self.connection(session)
        if not connection.name or not connection.needs_listing:
            return
        # A server that left a call unanswered may not answer now, so it is asked only if it must be.
        if connection.unanswered and any(one.is_listed and one.name == connection.name for one in self.connections):
            return
        connection.needs_listing = False
        for method, capability, _ in LISTS.values():
            if connection.capabilities is None or capability in connection.capabilities:
                try:
                    await read_pages(getattr(session, method))
                except Exception as error:
                    # One capability covers resources and templates, and a server may have one list.
                    if getattr(getattr(error, "error", None), "code", None) != types.METHOD_NOT_FOUND:
                        raise
        connection.is_listed = True


async def read_pages(read: Method) -> None:
    page, takes_params = await read(), "params" in inspect.signature(read).parameters
    while cursor := dump(page).get("nextCursor"):
        page = await (read(params=types.PaginatedRequestParams(cursor=cursor)) if takes_params else read(cursor))


def dump(model: Any) -> Json:
    fields: Json = model.model_dump(by_alias=True, mode="json", exclude_none=True, warnings=False)
    return fields


def is_answer(error: Exception) -> bool:
    """Whether the server sent `error`."""
    data = getattr(error, "error", None)
    if not isinstance(data, types.ErrorData) or type(error).__name__ in OWN_ERRORS:
        return False
    return data.code != 408 and data.message not in OWN_MESSAGES


def hide_password(uri: str) -> str:
    return re.sub(r"^([^/]*//[^/?#:]*):(?!\{)[^/?#]*@", r"\1:*@", uri)


def redact(uri: str) -> str:
    return re.sub(r"(?s)[?#].*", lambda query: re.sub(r"=[^&]*", "=*", query[0]), hide_password(uri))
