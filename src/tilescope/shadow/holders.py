"""Which of the program's variables hold a tensor, and whether any code still to run reads them.

An exception ends the program where it stands, so what would have come next is read from its source.
"""

from __future__ import annotations

import ast
import inspect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import FrameType, ModuleType
from typing import Any

import ttnn

from tilescope.shadow import describe, source_lines
from tilescope.shadow.source_lines import Line

_DEEPEST = 5
_MOST_ITEMS = 1000
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_READS_ANY_NAME = {"locals", "globals", "vars", "eval", "exec"}


@dataclass(frozen=True)
class Holder:
    name: str
    line: Line
    used_again: str


def verdict(holders: Sequence[Holder]) -> str:
    answers = {each.used_again for each in holders}
    return "yes" if "yes" in answers else "no" if answers == {"no"} else "unknown"


def _spans(node: Any, line: int) -> bool:
    return bool(node.lineno <= line <= node.end_lineno)


def _names_read(node: ast.AST) -> Iterator[ast.Name]:
    for each in ast.walk(node):
        if isinstance(each, ast.AugAssign) and isinstance(each.target, ast.Name):
            yield each.target
        elif isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load):
            yield each


def _frees(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "deallocate"
    )


def _uses(node: ast.AST) -> list[ast.Name]:
    """The names that are read, other than to be deallocated."""
    freeing = [each for each in ast.walk(node) if isinstance(each, ast.Call) and _frees(each)]
    freed = {id(part) for call in freeing for part in (*call.args[:1], getattr(call.func, "value", None))}
    return [each for each in _names_read(node) if id(each) not in freed]


def _own_reads(function: Any) -> list[ast.Name]:
    """What a function reads from the scopes around it."""
    own = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    return [each for each in _uses(function) if each.id not in own]


def read_later(tree: ast.Module, function: str, line: int) -> dict[str, str] | None:
    """For the names that a scope may read after `line`: "yes", or "unknown". None if that cannot be told."""
    scope: Any = tree
    if function != "<module>":
        candidates = [each for each in ast.walk(tree) if getattr(each, "name", None) == function]
        around = [each for each in candidates if isinstance(each, _FUNCTIONS) and _spans(each, line)]
        if not around:
            return None
        scope = around[-1]
    uses = _uses(scope)
    statements = [each for each in ast.walk(scope) if isinstance(each, ast.stmt) and each is not scope]
    enclosing = [each for each in statements if _spans(each, line)]
    if not enclosing or any(each.id in _READS_ANY_NAME for each in uses):
        return None
    current = max(enclosing, key=lambda each: each.lineno)
    is_compound = hasattr(current, "body")
    end = line if is_compound else current.end_lineno or line
    # A name in the running statement may have been read already, and one in a function may never be.
    maybe = [each for each in uses if current.lineno <= each.lineno <= end]
    inner = [each for each in ast.walk(scope) if isinstance(each, _FUNCTIONS) and each is not scope]
    in_functions = {id(name) for each in inner for name in _uses(each)}
    maybe += [name for each in inner for name in _own_reads(each)]
    for loop in enclosing:
        if isinstance(loop, ast.For | ast.While):
            maybe += _uses(loop)
    later = [each for each in uses if each.lineno > end and id(each) not in in_functions]
    return {**{each.id: "unknown" for each in maybe}, **{each.id: "yes" for each in later}}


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


def by_buffer() -> dict[int, list[Holder]]:
    """The holders of each device buffer, by its unique id."""
    found: dict[int, list[Holder]] = {}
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
                if describe.is_on_device(tensor) and tensor.is_allocated():
                    is_plain = (
                        name == variable and name.isidentifier() and name not in frame.f_code.co_freevars
                    )
                    answer = later.get(name, "no") if is_plain and later is not None else "unknown"
                    found.setdefault(tensor.buffer_unique_id(), []).append(Holder(name, line, answer))
    return found
