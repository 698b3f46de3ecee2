"""The pytest plugin of `e2e-audit record`: tells the recorder what pytest is running."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import json
import os
import unittest
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
from tidytest_calls import Attempt, Calls, origin
from tidytest_clients import Clients
from tidytest_connection import Fields
from tidytest_direct import Servers
from tidytest_narrowing import filter_of, selection_of
from tidytest_secrets import mask_text


class Recorder:
    """Follows the tests of one process, and writes its shard at the end."""

    # A test may run pytest itself, in this process.
    is_active = False

    def __init__(self, directory: Path) -> None:
        self.directory, self.patches = directory, pytest.MonkeyPatch()
        self.patches.setattr(Recorder, "is_active", True)
        self.calls = Calls(self.patches)
        Servers(Clients(self.calls, self.patches))
        self.skips: list[Fields] = []
        self.deselected = 0
        # How many calls there were at the last report.
        self.reported = 0

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self.deselected += len(items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.calls.begin(item.nodeid)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        attempt = self.calls.attempt
        with pytest.MonkeyPatch.context() as patches:
            # hypothesis finds a test's own function through this attribute.
            if isinstance(item, pytest.Function) and not hasattr(item.obj, "hypothesis"):
                patches.setattr(item, "obj", self.followed(item.obj, attempt))
                # unittest finds an async test on its own instance.
                if isinstance(case := item.instance, unittest.TestCase):
                    patches.setitem(vars(case), item.name, item.obj)
            yield
        attempt.is_cleaning_up = True

    def followed(self, body: Callable[..., Any], attempt: Attempt) -> Callable[..., Any]:
        """`body`, followed at once by the listing of the servers that it used."""

        @functools.wraps(body)
        async def run_async(*args: object, **named: object) -> object:
            __tracebackhide__ = True
            token = origin.set(attempt)
            try:
                return await body(*args, **named)
            finally:
                origin.reset(token)
                if not attempt.is_cleaning_up and self.calls.has_lists_to_read():
                    await self.calls.list_used()
                attempt.is_cleaning_up = True

        @functools.wraps(body)
        def run(*args: object, **named: object) -> object:
            __tracebackhide__ = True
            try:
                return body(*args, **named)
            finally:
                self.list_without_loop()
                attempt.is_cleaning_up = True

        return run_async if inspect.iscoroutinefunction(body) else run

    def list_without_loop(self) -> None:
        """Lists the server objects that a test called. A client session needs its own event loop."""
        direct = {owned.call.connection for owned in self.calls.calls[self.reported :] if owned.call.is_direct}
        self.calls.used = {one: read for one, read in self.calls.used.items() if one in direct}
        if self.calls.has_lists_to_read():
            # `asyncio.run` would unset the event loop that the suite may have set.
            with contextlib.closing(asyncio.new_event_loop()) as loop, contextlib.suppress(RuntimeError):
                loop.run_until_complete(self.calls.list_used())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self.calls.attempt.is_cleaning_up = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        attempt, made = self.calls.attempt, self.calls.calls[self.reported :]
        self.reported += len(made)
        # Under xdist the controller gets each report too.
        if report.nodeid != attempt.name:
            return
        # A subtest's skip applies to its own calls alone.
        if report.skipped and hasattr(report, "context"):
            for owned in made:
                owned.attempt = Attempt(attempt.name, "skipped")
        elif report.skipped and not hasattr(report, "wasxfail"):
            reason = report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else ""
            self.skips.append({"test": mask_text(report.nodeid), "reason": mask_text(reason)})
            attempt.status = "failed" if attempt.status == "failed" else "skipped"
        elif not report.passed:
            attempt.status = "failed"

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        package = session.config.rootpath.name
        was_stopped = session.shouldstop or session.shouldfail or exitstatus == pytest.ExitCode.INTERRUPTED
        selection = [selection_of(session, self.deselected), "stopped early" if was_stopped else ""]
        run: Fields = {
            "package": package,
            "edition": "default",
            "tier": "default",
            "run_id": f"{RUN_ID}-{package}",
            "commit": COMMIT,
            "filter": mask_text(filter_of(session.config)),
            "selection": mask_text(", ".join(filter(None, selection))),
            "status": "started",
        }
        lines = [("run", run), *self.calls.lines(), *(("skip", skip) for skip in self.skips)]
        records = ({"schema": 2, "type": kind, kind: fields} for kind, fields in lines)
        text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        # A skip's reason may hold a lone surrogate, which is not Unicode.
        (self.directory / f"calls-{uuid.uuid4().hex}.jsonl").write_text(text, "utf-8", errors="replace")

    def pytest_unconfigure(self) -> None:
        self.patches.undo()


# Taken now, since a test may replace them.
DIRECTORY, RUN_ID, COMMIT = (
    os.environ.get(name, "") for name in ("TIDYTEST_E2E_CALLS_DIR", "TIDYTEST_E2E_RUN_ID", "E2E_COMMIT")
)


def pytest_configure(config: pytest.Config) -> None:
    if DIRECTORY and not Recorder.is_active:
        config.pluginmanager.register(Recorder(Path(DIRECTORY)), "tidytest-recorder")
