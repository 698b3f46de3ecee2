"""Acts on a module once the suite has imported it. Importing it any earlier could change the suite."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType


def after_import(name: str, act: Callable[[ModuleType], None]) -> None:
    """Calls `act` with the module `name`: now if it is loaded, and otherwise just after it is."""
    if name in sys.modules:
        act(sys.modules[name])
    else:
        sys.meta_path.insert(0, Watcher(name, act))


class Watcher:
    """A finder that waits for one module."""

    def __init__(self, name: str, act: Callable[[ModuleType], None]) -> None:
        self.name, self.act, self.is_searching = name, act, False

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        if name != self.name or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self.is_searching = False
        if spec is None or (loader := spec.loader) is None:
            return spec
        execute = loader.exec_module

        # One loader may serve many modules, as pytest's own does.
        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                self.act(module)

        vars(loader)["exec_module"] = execute_and_act
        return spec
