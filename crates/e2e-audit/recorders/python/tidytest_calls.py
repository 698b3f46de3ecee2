"""Gives each call its test, and lists each server while that test's mocks are in force."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

import pytest
from tidytest_connection import Call, Connection, Fields, Listing
from tidytest_isolation import Isolation
from tidytest_secrets import mask_text

LISTING_SECONDS = 5


@dataclass(eq=False)
class Attempt:
    """One try at one test."""

    name: str
    status: str = "passed"
    is_cleaning_up: bool = False
    has_ended: bool = False


@dataclass
class OwnedCall:
    call: Call
    attempt: Attempt
    purpose: str


# The test from whose body the running code descends.
origin: ContextVar[Attempt | None] = ContextVar("origin", default=None)


class Calls:
    """The calls and the connections of one process."""

    def __init__(self, patches: pytest.MonkeyPatch) -> None:
        self.isolation = Isolation(patches, self.is_in_handshake)
        self.attempt = Attempt("", "failed")
        self.calls: list[OwnedCall] = []
        self.connections: dict[Connection, None] = {}
        # The open connections that the running test has used, each with the way to read a list.
        self.used: dict[Connection, Callable[[Listing], Awaitable[None]]] = {}

    def begin(self, name: str) -> None:
        self.attempt.has_ended, self.attempt = True, Attempt(name)
        self.used.clear()
        self.isolation.ended = None

    def is_in_handshake(self) -> bool:
        return any(one.unanswered and not one.label for one in tuple(self.used))

    def owner(self) -> Attempt:
        # A task of a test that timed out is still that test's. One of a passing test may serve later ones.
        own = origin.get()
        return own if own and own.has_ended and own.status == "failed" else self.attempt

    def use(self, connection: Connection, read: Callable[[Listing], Awaitable[None]], call: Call | None) -> None:
        self.connections[connection] = None
        owner = self.owner()
        is_cleanup = owner.is_cleaning_up and not owner.has_ended
        if owner is self.attempt and not self.isolation.is_fenced:
            self.used[connection] = read
        if call:
            self.calls.append(OwnedCall(call, owner, "cleanup" if is_cleanup else "test"))
            self.isolation.ended = []

    async def before_close(self, connection: Connection) -> None:
        if (read := self.used.pop(connection, None)) and not self.attempt.is_cleaning_up:
            connection.look_for_change()
            await self.list(connection, read)

    def has_lists_to_read(self) -> bool:
        for connection in self.used:
            connection.look_for_change()
        return any(connection.missing() for connection in self.used)

    async def list_used(self) -> None:
        """Called at the end of a test's body, when its assertions are over."""
        for connection, read in tuple(self.used.items()):
            await self.list(connection, read)
        self.used.clear()

    async def list(self, connection: Connection, read: Callable[[Listing], Awaitable[None]]) -> None:
        import anyio

        missing = connection.missing()
        # A server that left a call unanswered may not answer now, so it is asked only if it must be.
        alike = (other for other in self.connections if other.label == connection.label)
        if not connection.label or not missing or (connection.unanswered and not all(map(Connection.missing, alike))):
            return
        known, connection.may_have_changed = set(connection.complete), False
        with self.isolation.as_at_last_call(), anyio.move_on_after(LISTING_SECONDS):
            for listing in missing:
                with contextlib.suppress(Exception):
                    await read(listing)
                    connection.complete.add(listing)
        if self.isolation.was_breached:
            connection.complete = known

    def lines(self) -> Iterator[tuple[str, Fields]]:
        # Most connections of a suite have learnt the same.
        distinct = {
            repr((one.label, one.capabilities, one.lists.values(), one.missing())): one for one in self.connections
        }
        yield from (("session", line) for connection in distinct.values() for line in connection.lines())
        for owned in self.calls:
            verdict = {"test": mask_text(owned.attempt.name), "test_status": owned.attempt.status}
            yield "call", {**owned.call.line(), "purpose": owned.purpose, **verdict}
