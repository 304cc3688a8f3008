"""Which lines of the user's own code a call comes from."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import NamedTuple

_DEEPEST = 12
_LARGEST_SOURCE_BYTES = 1_000_000
_INSTALLED = {"site-packages", "dist-packages"}
_FRAMEWORKS = {"_pytest", "pytest", "pluggy", "xdist", "execnet", "torch", "IPython", "ipykernel"}


class Line(NamedTuple):
    file: str
    line: int
    function: str

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"


Stack = tuple[Line, ...]
NOWHERE = Line("<unknown>", 0, "")


@functools.cache
def _user_file(name: str) -> str | None:
    """The absolute path of a code object's file, or None if that is Python's, ttnn's or a test runner's."""
    if name.startswith("<"):
        return None if name.startswith("<frozen") else name
    path = Path(os.path.normpath(Path(name).absolute()))
    ttnn_folder = Path(str(sys.modules["ttnn"].__file__)).parent
    if path.is_relative_to(ttnn_folder) or path.is_relative_to(Path(__file__).parent):
        return None
    packages = [
        inner for outer, inner in zip(path.parts, path.parts[1:], strict=False) if outer in _INSTALLED
    ]
    if packages:
        return None if packages[-1] in _FRAMEWORKS or packages[-1].startswith("pytest_") else str(path)
    is_launcher = path.parent == Path(sysconfig.get_path("scripts"))
    return None if is_launcher or path.is_relative_to(sysconfig.get_path("stdlib")) else str(path)


def user_frames() -> Iterator[tuple[str, FrameType]]:
    """The frames of the user's code with their files, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if file := _user_file(frame.f_code.co_filename):
            yield file, frame
        frame = frame.f_back


def current_stack() -> Stack:
    lines = [Line(file, frame.f_lineno or 0, frame.f_code.co_name) for file, frame in user_frames()]
    return tuple(lines[:_DEEPEST]) or (NOWHERE,)


def text_of(file: str) -> str | None:
    text = "".join(linecache.getlines(file))
    return text if 0 < len(text) <= _LARGEST_SOURCE_BYTES else None


def parsed(file: str) -> ast.Module | None:
    try:
        return ast.parse(text_of(file) or "?")
    except (SyntaxError, ValueError):
        return None


@functools.cache
def _call_ends(file: str) -> dict[int, int]:
    ends: dict[int, int] = {}
    tree = parsed(file)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Call):
            ends[node.lineno] = max(ends.get(node.lineno, 0), node.end_lineno or 0)
    return ends


def end_line(line: Line) -> int:
    """The last line of the call that begins on this one."""
    return _call_ends(line.file).get(line.line, line.line)
