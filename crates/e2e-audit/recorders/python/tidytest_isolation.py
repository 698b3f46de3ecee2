"""Keeps the recorder's own requests inside the test's mocks."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import pytest


class Isolation:
    """Knows the addresses that the suite has reached for, and the patches that its test has ended."""

    def __init__(self, patches: pytest.MonkeyPatch) -> None:
        self.reached: set[object] = set()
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
            address = args[0]
        elif event == "socket.connect":
            address = str(args[1])
        else:
            return
        if self.is_fenced and address not in self.reached:
            self.was_breached = True
            raise ConnectionRefusedError(f"e2e-audit keeps its listing from reaching {address}")
        self.reached.add(address)

    @contextlib.contextmanager
    def as_at_last_call(self) -> Iterator[None]:
        """Puts back the patches that have ended since the last call, and refuses each new address."""
        with pytest.MonkeyPatch.context() as patches:
            # The innermost patch ended first, and must win.
            for target, attribute, value in reversed(self.ended or []):
                patches.setattr(target, attribute, value, raising=False)
            self.is_fenced, self.was_breached = True, False
            try:
                yield
            finally:
                self.is_fenced = False
