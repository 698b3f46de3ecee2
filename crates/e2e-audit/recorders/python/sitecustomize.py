"""Adds the recorder to pytest's own plugins, in any Python that has this directory on its path.

An entry point would be lost under `--disable-plugin-autoload`, and `-p` or `PYTEST_PLUGINS` would
break a run whose script replaces `PYTHONPATH`.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from types import ModuleType

from tidytest_imports import after_import


def add_plugin(config: ModuleType) -> None:
    vars(config)["default_plugins"] += ("tidytest_pytest",)


def run_shadowed_module() -> None:
    """Runs the `sitecustomize` that Python would have found without this one."""
    own = os.path.dirname(__file__)  # noqa: PTH120, since pathlib would slow the start of each Python
    spec = PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != own])
    if spec and spec.loader:
        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


after_import("_pytest.config", add_plugin)
run_shadowed_module()
