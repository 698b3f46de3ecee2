"""The pytest plugin of `e2e-audit record`: gives each MCP call its test and that test's verdict."""

from __future__ import annotations

import contextlib
import json
import os
import unittest
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tidytest_mcp import Call, Fields


class Recorder:
    """Follows the tests of one process, and writes its shard at the end."""

    def __init__(self, directory: Path) -> None:
        # Importing the SDK any earlier could come before a conftest that prepares for it.
        import tidytest_mcp

        self.clients = tidytest_mcp.Clients()
        self.directory = directory
        self.calls: list[tuple[Call, Fields]] = []
        self.skips: list[Fields] = []
        self.status = "passed"
        self.test_calls: list[Call] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        """Tells unittest's teardown from its test, which pytest reports as one."""
        case = getattr(item, "instance", None)
        if not isinstance(case, unittest.TestCase) or not (tear_down := getattr(case, "_callTearDown", None)):
            return

        def marked() -> None:
            self.test_calls += self.clients.take_calls()
            try:
                tear_down()
            finally:
                for call in self.clients.calls:
                    call.is_cleanup = True

        vars(case)["_callTearDown"] = marked

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A subtest's skip applies to its own calls alone.
        if report.skipped and hasattr(report, "context"):
            self.keep(self.clients.take_calls(), report, "skipped")
        elif report.skipped and not hasattr(report, "wasxfail"):
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            self.skips.append({"test": report.nodeid, "reason": reason.removeprefix("Skipped: ")})
            self.status = "failed" if self.status == "failed" else "skipped"
        elif not report.passed:
            self.status = "failed"
        made = self.clients.take_calls()
        if report.when != "teardown":
            self.test_calls += made
            # A plugin that runs a test again may report no teardown in between.
            if str(report.outcome) != "rerun":
                return
            made = []
        for call in made:
            call.is_cleanup = True
        self.keep(self.test_calls + made, report, self.status)
        self.status, self.test_calls = "passed", []

    def keep(self, calls: list[Call], report: pytest.TestReport, status: str) -> None:
        self.calls += [(call, {"test": report.nodeid, "test_status": status}) for call in calls]

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        self.clients.unwrap()
        package = config.rootpath.name
        run: Fields = {
            "package": package,
            "edition": "default",
            "tier": "default",
            "run_id": f"{os.environ.get('TIDYTEST_E2E_RUN_ID', '')}-{package}",
            "commit": os.environ.get("E2E_COMMIT", ""),
            "filter": config.getoption("keyword") or ("--lf" if config.getoption("lf", False) else ""),
            "status": "started",
        }
        lines = [("run", run)]
        lines += [("session", session) for session in self.clients.session_lines()]
        lines += [("call", {**call.line(), **verdict}) for call, verdict in self.calls]
        lines += [("skip", skip) for skip in self.skips]
        text = "".join(json.dumps({"schema": 2, "type": kind, kind: fields}) + "\n" for kind, fields in lines)
        (self.directory / f"calls-{uuid.uuid4().hex}.jsonl").write_text(text)


def pytest_collection_finish(session: pytest.Session) -> None:
    """Starts recording, if this project has the SDK. Under xdist only the workers collect."""
    directory, plugins = os.environ.get("TIDYTEST_E2E_CALLS_DIR"), session.config.pluginmanager
    if directory and not plugins.has_plugin("tidytest-recorder"):
        with contextlib.suppress(ImportError):
            plugins.register(Recorder(Path(directory)), "tidytest-recorder")
