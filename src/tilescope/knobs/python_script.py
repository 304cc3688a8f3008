"""The variables that a whole Python script sets, read from its syntax tree and never run."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tilescope.knobs import python_lines

_ONLY_IN_PYTHON = (
    *(ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
    *(ast.If, ast.For, ast.While, ast.With, ast.Try, ast.Match, ast.Call),
)
_FENCE = re.compile(r"^ *```\w*$", re.MULTILINE)


@dataclass(frozen=True)
class ScriptStep:
    """One statement that changes the environment, or a warning about it."""

    line: int
    changes: Sequence[tuple[str, str | None]] = ()
    warning: str = ""
    only_if_unset: bool = False


def read_script(text: str) -> list[ScriptStep] | None:
    """None for text that is not Python, or that a shell could have meant, such as `A=1`."""
    tree = python_lines.parse(textwrap.dedent(_FENCE.sub("", text)))
    if tree is None:
        return None
    others = (node for node in tree.body if not _changes_environment(node))
    if not any(isinstance(inner, _ONLY_IN_PYTHON) for node in others for inner in ast.walk(node)):
        return None
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    has_rivals = sum(_sets_any(function.body) for function in functions) > 1
    steps = list(_steps(tree.body, "", has_rivals))
    if lines := [node.lineno for node in _statements(tree.body) if _sets_compiler_config(node)]:
        steps.append(ScriptStep(min(lines), warning="what the script sets on `compiler_cfg` is not read"))
    return steps or [ScriptStep(1, warning="this Python sets nothing in `os.environ`")]


def _steps(body: Sequence[ast.stmt], condition: str, has_rivals: bool) -> Iterator[ScriptStep]:
    """The statements run under `condition`. With `has_rivals`, several functions set variables."""
    for node in body:
        if _changes_environment(node):
            yield _step(node, condition)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            inside = f"`{node.name}`, one of several functions that set variables" if has_rivals else ""
            yield from _steps(node.body, condition or inside, has_rivals)
        elif isinstance(node, ast.If | ast.Match) and not _is_main_guard(node):
            yield from _one_branch(node, has_rivals)
        else:
            is_loop = isinstance(node, ast.For | ast.While)
            yield from _steps(
                getattr(node, "body", []), condition or ("a loop" if is_loop else ""), has_rivals
            )
            for handler in getattr(node, "handlers", []):
                yield from _steps(handler.body, "an `except`", has_rivals)
            for rest in ("orelse", "finalbody"):
                yield from _steps(getattr(node, rest, []), condition, has_rivals)


def _one_branch(node: ast.If | ast.Match, has_rivals: bool) -> Iterator[ScriptStep]:
    """No run takes two branches, so only the first that sets anything is followed."""
    if isinstance(node, ast.If):
        branches = {f"the branch `if {_shown(node.test)}`": node.body}
        branches[f"the `else` of `if {_shown(node.test)}`"] = node.orelse
    else:
        branches = {f"the branch `case {_shown(case.pattern)}`": case.body for case in node.cases}
    setting = [(name, body) for name, body in branches.items() if _sets_any(body)]
    for name, body in setting[:1]:
        yield from _steps(body, name, has_rivals)
    for _, body in setting[1:]:
        for inner in filter(_changes_environment, _statements(body)):
            reason = f"it is in another branch than line {node.lineno}'s first, which is the one taken"
            yield ScriptStep(inner.lineno, warning=f"skipped `{_shown(inner)}`: {reason}")


def _step(node: ast.stmt, condition: str) -> ScriptStep:
    try:
        changes = python_lines.changes(node)
    except (ValueError, TypeError, RecursionError):
        return ScriptStep(
            node.lineno, warning=f"skipped `{_shown(node)}`: only running it would tell what it sets"
        )
    names = ", ".join(name for name, _ in changes)
    warning = f"{names} is inside {condition}, and is taken as if that ran" if condition else ""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(attr="setdefault"))):
            return ScriptStep(node.lineno, changes, warning, only_if_unset=True)
    return ScriptStep(node.lineno, changes, warning)


def _statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    return (inner for node in body for inner in ast.walk(node) if isinstance(inner, ast.stmt))


def _sets_any(body: Sequence[ast.stmt]) -> bool:
    return any(map(_changes_environment, _statements(body)))


def _changes_environment(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(targets) | ast.Delete(targets):
            return any(isinstance(each, ast.Subscript) and _is_environ(each.value) for each in targets)
        case ast.AugAssign(target):
            return _is_environ(target.value if isinstance(target, ast.Subscript) else target)
        case ast.Expr(ast.Call(ast.Attribute(owner, "setdefault" | "pop" | "update" | "clear"))):
            return _is_environ(owner)
        case ast.Expr(ast.Call(ast.Attribute(attr="putenv" | "unsetenv" | "setenv" | "delenv"))):
            return True
    return False


def _is_environ(node: ast.expr) -> bool:
    return getattr(node, "attr", getattr(node, "id", None)) == "environ"


def _sets_compiler_config(node: ast.AST) -> bool:
    match node:
        case ast.Assign([ast.Attribute(ast.Name("compiler_cfg"))]):
            return True
    return False


def _is_main_guard(node: ast.If | ast.Match) -> bool:
    return isinstance(node, ast.If) and _shown(node.test) == "__name__ == '__main__'"


def _shown(node: ast.AST) -> str:
    try:
        text = ast.unparse(node)
    except RecursionError:
        return "…"
    return text if len(text) <= 60 else f"{text[:60]}…"
