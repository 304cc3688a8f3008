"""Which names a scope may still read after one of its lines.

An exception ends a program where it stands, so what would have come next is read from its source.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_READS_ANY_NAME = {"locals", "globals", "vars", "eval", "exec"}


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
    return [*_uses(function.args), *(each for each in _uses(function) if each.id not in own)]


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
