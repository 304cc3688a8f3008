"""Which of the program's variables hold a tensor, and whether any code still to run reads them."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import FrameType, ModuleType
from typing import Any

import ttnn

from tilescope.shadow import describe, source_lines
from tilescope.shadow.later_reads import read_later
from tilescope.shadow.source_lines import Line

_DEEPEST = 5
_MOST_ITEMS = 1000


@dataclass(frozen=True)
class TensorVariable:
    name: str
    line: Line
    used_again: str


def verdict(holders: Sequence[TensorVariable]) -> str:
    answers = {each.used_again for each in holders}
    return "yes" if "yes" in answers else "no" if answers == {"no"} else "unknown"


def _tensors_under(name: str, value: Any, seen: set[int], depth: int = 0) -> Iterator[tuple[str, Any]]:
    if type(value) is ttnn.Tensor:
        yield name, value
        return
    if depth == _DEEPEST or id(value) in seen or issubclass(type(value), ModuleType | type):
        return
    seen.add(id(value))
    children: Iterator[tuple[str, Any]]
    if issubclass(type(value), dict):
        children = ((f"{name}[{key!r}]", each) for key, each in dict.items(value))
    elif issubclass(type(value), list | tuple):
        children = ((f"{name}[{position}]", each) for position, each in enumerate(value))
    elif type(value).__dictoffset__:
        children = ((f"{name}.{key}", each) for key, each in vars(value).items())
    else:
        return
    for child_name, child in itertools.islice(children, _MOST_ITEMS):
        yield from _tensors_under(child_name, child, seen, depth + 1)


def _variables(frame: FrameType) -> dict[str, Any]:
    snapshot = frame.f_locals
    variables = dict(snapshot)
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED and isinstance(snapshot, dict):
        # The frame keeps this snapshot, which would hold tensors that the program later lets go.
        snapshot.clear()
    return variables


def by_buffer() -> dict[int, list[TensorVariable]]:
    """The holders of each device buffer, by its unique id."""
    found: dict[int, list[TensorVariable]] = {}
    seen: set[int] = set()
    frames = list(source_lines.user_frames())
    scopes = [(file, frame, _variables(frame), True) for file, frame in frames]
    modules = {id(frame.f_globals) for _, frame in frames if frame.f_code.co_name == "<module>"}
    for file, frame in frames:
        if id(frame.f_globals) not in modules:
            modules.add(id(frame.f_globals))
            scopes.append((file, frame, dict(frame.f_globals), False))
    trees = {file: source_lines.parsed(file) for file, _ in frames}
    for file, frame, variables, is_running in scopes:
        line, tree = Line(file, frame.f_lineno, frame.f_code.co_name), trees[file]
        # Another module may read the variables of one that is being imported.
        is_private = line.function != "<module>" or frame.f_globals.get("__name__") == "__main__"
        later = read_later(tree, line.function, line.line) if tree and is_running and is_private else None
        for variable, value in variables.items():
            for name, tensor in _tensors_under(variable, value, seen):
                if describe.is_live(tensor):
                    is_plain = (
                        name == variable and name.isidentifier() and name not in frame.f_code.co_freevars
                    )
                    answer = later.get(name, "no") if is_plain and later is not None else "unknown"
                    found.setdefault(tensor.buffer_unique_id(), []).append(TensorVariable(name, line, answer))
    return found
