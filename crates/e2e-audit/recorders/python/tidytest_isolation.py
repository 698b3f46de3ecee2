"""Keeps the recorder's own requests inside the test's mocks."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import pytest

LOCAL = ("localhost", "127.", "::1", "0.0.0.0", "/", "\0")


class Isolation:
    """Knows the addresses that a listing may use, and the patches that the running test has ended.

    Those are the server under test, which a handshake reaches, and local servers that the suite has used.
    """

    def __init__(self, patches: pytest.MonkeyPatch, is_in_handshake: Callable[[], bool]) -> None:
        self.allowed: set[object] = set()
        self.is_in_handshake = is_in_handshake
        self.is_fenced, self.was_breached = False, False
        # Each target and attribute, with the mock that it had. The list is kept only after a call.
        self.ended: list[tuple[object, str, object]] | None = None
        sys.addaudithook(self.audit)
        patch_class: Any = type(mock.patch.object(self, "ended"))
        end = patch_class.__exit__

        def note_end(patch: Any, *error: object) -> object:
            if self.ended is not None and hasattr(patch, "target"):
                with contextlib.suppress(TypeError, KeyError):
                    self.ended.append((patch.target, patch.attribute, vars(patch.target)[patch.attribute]))
            return end(patch, *error)

        patches.setattr(patch_class, "__exit__", note_end)

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo":
            address = host = args[0]
        elif event == "socket.connect":
            address, host = str(args[1]), args[1][0] if isinstance(args[1], tuple) else args[1]
        else:
            return
        if self.is_fenced and address not in self.allowed:
            self.was_breached = True
            raise ConnectionRefusedError(f"e2e-audit keeps its listing from reaching {address}")
        if (os.fsdecode(host) if isinstance(host, bytes) else str(host)).startswith(LOCAL) or self.is_in_handshake():
            self.allowed.add(address)

    @contextlib.contextmanager
    def as_at_last_call(self) -> Iterator[None]:
        """Puts back the patches that have ended since the last call, and refuses each other address."""
        with pytest.MonkeyPatch.context() as patches:
            # The innermost patch ended first, and must win.
            for target, attribute, value in reversed(self.ended or []):
                patches.setattr(target, attribute, value, raising=False)
            self.is_fenced, self.was_breached = True, False
            try:
                yield
            finally:
                self.is_fenced = False
