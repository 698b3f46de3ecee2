"""What one client has called and has learnt of its server, and the lines that say so."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tidytest_schema import argument_names
from tidytest_secrets import mask_uri

Fields = dict[str, object]
# A protocol message, whose form is the server's to choose.
Json = dict[str, Any]

SETUP = {"surface": "individual", "mode": "default"}
# A line holds at most 1 MiB, and the audit unites a session's lines.
ENTRIES_PER_LINE = 100
# The label of a server that gives no `serverInfo`.
UNNAMED = "(unnamed)"


@dataclass(frozen=True)
class Listing:
    """One of a server's lists. The SDK's two major versions spell a field in different ways."""

    method: str
    function: str
    capability: str
    entries: tuple[str, ...]
    name: tuple[str, ...]


TOOLS = Listing("tools/list", "list_tools", "tools", ("tools",), ("name",))
PROMPTS = Listing("prompts/list", "list_prompts", "prompts", ("prompts",), ("name",))
RESOURCES = Listing("resources/list", "list_resources", "resources", ("resources",), ("uri",))
TEMPLATES = Listing(
    "resources/templates/list",
    "list_resource_templates",
    "resources",
    ("resource_templates", "resourceTemplates"),
    ("uri_template", "uriTemplate"),
)
LISTINGS = (TOOLS, PROMPTS, RESOURCES, TEMPLATES)


def field_of(model: object, *spellings: str) -> Any:
    """The first of these fields that `model` has. Reading one is far cheaper than dumping them all."""
    fields = getattr(model, "__dict__", {})
    return next((fields[name] for name in spellings if name in fields), None)


@dataclass(eq=False)
class Connection:
    """What one client session, or the tests of one server object, have learnt of the server."""

    # Empty where the server gives none.
    name: str = ""
    # Whether the server has answered a handshake, a call or a request for a list.
    is_reached: bool = False
    # `None` where the server has not declared them.
    capabilities: Json | None = None
    # Each entry's name, with the names of its arguments.
    lists: dict[Listing, dict[str, list[str]]] = field(default_factory=lambda: {one: {} for one in LISTINGS})
    # The lists that were read to their ends.
    complete: set[Listing] = field(default_factory=set)
    # Each list and cursor that its first page has led to, through pages that were all noted.
    cursors: set[tuple[Listing, str]] = field(default_factory=set)
    # Whether those lists may have changed: the server has said so, or has a tool that they lack.
    may_have_changed: bool = False
    # Gives a hash of what a server in memory holds, and that hash at the last look.
    contents: Callable[[], int] | None = None
    listed_contents: int = 0
    # The calls that wait for a task, by its id.
    tasks: dict[str, Call] = field(default_factory=dict)
    unanswered: int = 0

    @property
    def label(self) -> str:
        """The name by which calls refer to the session. It is empty until the server is reached."""
        return self.name or (UNNAMED if self.is_reached else "")

    def rename(self, name: str) -> None:
        # FastMCP gives a server with no name a new random one each time.
        self.name = re.sub(r"^FastMCP-[0-9a-f]{4}$", "FastMCP", name)

    def learn(self, listing: Listing, entries: Iterable[object]) -> None:
        for entry in entries:
            schema = field_of(entry, "input_schema", "inputSchema", "parameters")
            arguments = [one.name for one in field_of(entry, "arguments") or ()] or argument_names(schema)
            self.lists[listing][str(field_of(entry, *listing.name))] = arguments

    def turn_page(self, listing: Listing, cursor: str | None, following: str | None) -> None:
        """Notes that the page at `cursor` was read. An empty cursor is a cursor like any other."""
        # A test may ask for the last page alone, which says nothing of those before it.
        if cursor is not None and (listing, cursor) not in self.cursors:
            return
        if following is None:
            self.complete.add(listing)
        else:
            self.cursors.add((listing, following))

    def declared(self) -> list[Listing]:
        return [one for one in LISTINGS if self.capabilities is None or one.capability in self.capabilities]

    def look_for_change(self) -> None:
        if self.contents and (now := self.contents()) != self.listed_contents:
            self.may_have_changed, self.listed_contents = True, now

    def missing(self) -> list[Listing]:
        """The lists that the server declares, and that are not known or may have changed."""
        return [one for one in self.declared() if self.may_have_changed or one not in self.complete]

    def uri_name(self, uri: str) -> str:
        """Gives `uri` without its secrets. Listed ones are numbered, since they may differ only there."""
        name = mask_uri(uri)
        if name == uri or uri not in self.lists[RESOURCES]:
            return name
        alike = sorted(other for other in self.lists[RESOURCES] if mask_uri(other) == name)
        return f"{name}#{alike.index(uri) + 1}"

    def served(self) -> dict[str, list[Any]]:
        tools, prompts, resources, templates = self.lists.values()
        declared = self.capabilities or {}
        uris, patterns = [self.uri_name(uri) for uri in resources], [mask_uri(text) for text in templates]
        completions = [f"{prompt} {name}" for prompt, names in prompts.items() for name in names]
        for text in templates:
            completions += [f"{mask_uri(text)} {name}" for name in re.findall(r"[{,][+#./;?&]?([\w.%]+)", text)]
        return {
            "tools": list(tools),
            "tool_arguments": [{"tool": tool, "names": names} for tool, names in tools.items()],
            "prompts": list(prompts),
            "resources": uris,
            "resource_templates": patterns,
            "completions": completions if "completions" in declared else [],
            "subscribable_kinds": uris + patterns if declared.get("resources", {}).get("subscribe") else [],
        }

    def lines(self) -> Iterator[Fields]:
        session: Fields = {**SETUP, "label": self.label, "server": self.name, "idle": True}
        session["incomplete"] = not self.complete.issuperset(self.declared())
        parts = [
            {key: entries[start : start + ENTRIES_PER_LINE]}
            for key, entries in self.served().items()
            for start in range(0, len(entries), ENTRIES_PER_LINE)
        ]
        return ({**session, **part} for part in parts or [{}] if self.label)


class Call:
    """One request. It keeps no argument's value."""

    def __init__(self, connection: Connection, method: str, params: Json, *, is_direct: bool = False) -> None:
        self.connection, self.method, self.outcome = connection, method, "transport_error"
        self.is_direct = is_direct
        self.arguments = sorted(params.get("arguments") or ())
        self.uri: str | None = params.get("uri")
        self.name: str = params.get("name", "")
        if reference := params.get("ref"):
            self.name = f"{reference.get('name') or mask_uri(reference['uri'])} {params['argument']['name']}"

    def answer(self, result: Json) -> None:
        if task := result.get("task", result).get("taskId"):
            self.outcome, self.connection.tasks[task] = "task", self
        elif result.get("resultType") == "input_required":
            self.outcome = "input_required"
        else:
            self.outcome = "tool_error" if result.get("isError") else "ok"
        if (self.method, self.outcome) == ("tools/call", "ok") and TOOLS in self.connection.complete:
            self.connection.may_have_changed |= self.name not in self.connection.lists[TOOLS]

    def line(self) -> Fields:
        subject = self.name if self.uri is None else self.connection.uri_name(self.uri)
        return {
            **SETUP,
            "session": self.connection.label,
            "method": self.method,
            "tool" if self.method == "tools/call" else "target": subject,
            "arguments": self.arguments,
            "outcome": self.outcome,
            **({"direct": True} if self.is_direct else {}),
        }
