"""The changes that a Python statement makes to `os.environ`, read from its syntax tree and never run."""

from __future__ import annotations

import ast
import contextlib
import re
import warnings

_MOST_LINES = 200
STARTS_STATEMENT = re.compile(r"(?:del\s+)?(?:os\.)?(?:environ\s*[\[.]|putenv\(|unsetenv\()")
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u00a0", "''\"\" ")


def read_statement(text: str, start: int) -> tuple[dict[str, str | None] | None, int]:
    """The changes, or None if they cannot be told without running the code, and where the statement ends."""
    source, open_brackets = "", 0
    for line in text[start : start + 20_000].split("\n", _MOST_LINES)[:_MOST_LINES]:
        # A second statement means that the first was never finished.
        if source and STARTS_STATEMENT.match(line.strip()):
            break
        source += line + "\n"
        open_brackets += sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
        tree = parse(source)
        if tree:
            try:
                return dict(pair for node in tree.body for pair in changes(node)), start + len(source)
            except (ValueError, TypeError):
                return None, start + len(source)
        if open_brackets <= 0 and not line.endswith("\\"):
            break
    return None, start + source.index("\n") + 1


def parse(source: str) -> ast.Module | None:
    """The tree of the text, or else of it with the quotes that a chat has curled made straight."""
    for text in (source, source.translate(_STRAIGHT)):
        with (
            contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            return ast.parse(text)
    return None


def changes(node: ast.stmt) -> list[tuple[str, str | None]]:
    match node:
        case ast.Assign(targets=[ast.Subscript(slice=name)], value=value):
            return [(_constant(name), _constant(value))]
        case ast.Delete(targets=[ast.Subscript(slice=name)]):
            return [(_constant(name), None)]
        case ast.Expr(ast.Call(ast.Attribute(attr="setdefault" | "putenv" | "setenv"), [name, value])):
            return [(_constant(name), _constant(value))]
        case ast.Expr(ast.Call(ast.Attribute(attr="pop" | "unsetenv" | "delenv"), [name, *_])):
            return [(_constant(name), None)]
        case ast.Expr(ast.Call(ast.Attribute(attr="update"), [ast.Dict(names, values)], [])):
            return [(_constant(name), _constant(value)) for name, value in zip(names, values, strict=True)]
        case ast.Expr(ast.Call(ast.Attribute(attr="update"), [], keywords)):
            return [(keyword.arg or "", _constant(keyword.value)) for keyword in keywords]
    raise ValueError


def _constant(node: ast.expr | None) -> str:
    """A literal, or the `f"{64*1024}"` and `str(64*1024)` in which PyBuda's demos write sizes."""
    match node:
        case ast.Constant(str() | int() as value):
            return str(value)
        case ast.JoinedStr(parts):
            return "".join(map(_constant, parts))
        case ast.FormattedValue(inner, -1, None) | ast.Call(ast.Name("str"), [inner], []):
            return _constant(inner)
        case ast.BinOp(ast.Constant(int()) | ast.BinOp() as left, ast.Mult(), ast.Constant(int() as right)):
            return str(int(_constant(left)) * right)
    raise ValueError
