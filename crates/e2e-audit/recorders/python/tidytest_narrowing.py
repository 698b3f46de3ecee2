"""Finds what left tests out of a pytest run."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import pytest


def filter_of(config: pytest.Config) -> str:
    """The filters on tests' names, marks and earlier results."""
    words = [config.getoption("keyword"), config.getoption("lf", False) and "--lf"]
    if (marks := config.getoption("markexpr")) and "-m" not in configured_options(config):
        words.append(f"-m {marks}")
    return " ".join(filter(None, words))


def selection_of(session: pytest.Session, deselected: int) -> str:
    """The other ways in which tests were left out, such as a choice of files."""
    config = session.config
    words = [arg for arg in config.args if "::" in arg]
    if left_out := sorted(files_left_out(config)):
        more = f" and {len(left_out) - 1} more" if left_out[1:] else ""
        words.append(f"without {os.path.relpath(left_out[0], config.rootpath)}{more}")
    if deselected and not filter_of(config):
        words.append(f"{deselected} deselected")
    return ", ".join(words)


def configured_options(config: pytest.Config) -> set[str]:
    """The short options that the project's configuration gives, and the command line does not."""
    given = {str(arg)[:2] for arg in config.invocation_params.args}
    return {word[:2] for word in config.getini("addopts")} - given


def files_left_out(config: pytest.Config) -> Iterator[Path]:
    """The test files that pytest would collect with no arguments, and that these leave out."""
    start = config.invocation_params.dir
    chosen = [(start / arg.partition("::")[0]).resolve() for arg in config.args]
    ignored = [(start / path).resolve() for path in config.getoption("ignore") or ()]
    globs = [str(start / text) for text in config.getoption("ignore_glob") or ()]
    root = config.rootpath.resolve()
    tops = [Path(path) for text in config.getini("testpaths") for path in glob.glob(str(root / text))]  # noqa: PTH207
    tops = tops or [root]
    if not ignored and not globs and all(any(top.is_relative_to(path) for path in chosen) for top in tops):
        return
    for file in (file for top in tops for file in files_under(config, top)):
        is_ignored = any(map(file.is_relative_to, ignored)) or any(fnmatch(str(file), text) for text in globs)
        if is_ignored or not any(map(file.is_relative_to, chosen)):
            yield file


def files_under(config: pytest.Config, top: Path) -> Iterator[Path]:
    skipped, patterns = config.getini("norecursedirs"), config.getini("python_files")
    for directory, inner, files in os.walk(top):
        inner[:] = [name for name in inner if not any(fnmatch(name, text) for text in skipped)]
        if "pyvenv.cfg" in files:
            inner.clear()
        yield from (Path(directory, name) for name in files if any(fnmatch(name, text) for text in patterns))
