"""Where a command under Tilescope's knobs is not the test that its script describes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from tilescope import wording
from tilescope.runs.request import Request
from tilescope.toolchains.shared.evidence import named_scripts

DUMPS_ONLY = "Dumps only"
_DEFAULT_DF, _QUANTIZE = "PYBUDA_DEFAULT_DF", "TT_BACKEND_GOLDEN_QUANTIZE"
_ADVICE = f'To run it as it is written, choose "{DUMPS_ONLY}" as the preset.'
_ALREADY_OFF_THE_CARD = ("--no-silicon", "--silicon-only", "--devtype")


def cautions(request: Request) -> list[str]:
    """Read from the Python files that the command names, and not from what those import."""
    scripts = dict(_parsed(request))
    found = []
    if default := request.knobs.get(_DEFAULT_DF):
        asked = [each for each in _asked(scripts, "default_df_override") if each[1].split(".")[-1] != default]
        found += _overridden(f"{_DEFAULT_DF}={default}", "default_df_override", asked)
    if request.knobs.get(_QUANTIZE) is not None:
        asked = [each for each in _asked(scripts, "golden_ignore_df_precision") if each[1] != "False"]
        found += _overridden(_QUANTIZE, "golden_ignore_df_precision", asked)
    if found:
        found.append(_ADVICE)
    if request.knobs.get("PYBUDA_DEVMODE") is not None and _may_take_a_card(request, scripts):
        found.append(
            "Tests that take test_device also run on any card that they find, whatever PYBUDA_DEVMODE says. "
            "Give pytest --no-silicon to stay off it."
        )
    return found


def changed_numerics(request: Request) -> str | None:
    """For a run that went wrong: the knobs that the command alone would not have had."""
    knobs = [f"{name}={text}" for name in (_DEFAULT_DF, _QUANTIZE) if (text := request.knobs.get(name))]
    return f"It ran with {' and '.join(knobs)}, whatever the script sets. {_ADVICE}" if knobs else None


def _overridden(knob: str, option: str, asked: list[tuple[str, str]]) -> list[str]:
    places = wording.some_of([f"{value} ({place})" for place, value in asked])
    return [f"{knob} overrides the script, which sets {option} to {places}."] if asked else []


def _parsed(request: Request) -> Iterator[tuple[Path, list[ast.AST]]]:
    """Each script's nodes, without the tests that `file.py::test` passes over."""
    for path, text in named_scripts(request):
        try:
            tree = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError):
            continue  # A shell script, or Python that will fail with a message of its own.
        words = [word.split("[")[0].split("::") for word in request.command]
        named = [names[1:] for names in words if Path(names[0]).name == path.name]
        chosen = {name for names in named for name in names} if named and all(named) else None
        kept = [node for node in tree.body if chosen is None or not _is_another_test(node, chosen)]
        yield path, [each for node in kept for each in ast.walk(node)]


def _is_another_test(node: ast.AST, chosen: set[str]) -> bool:
    is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
    name = getattr(node, "name", "")
    return is_definition and name.lower().startswith("test") and name not in chosen


def _asked(scripts: dict[Path, list[ast.AST]], option: str) -> Iterator[tuple[str, str]]:
    """The place and the value of each argument or attribute of this name that is given one."""
    for path, nodes in scripts.items():
        for node in nodes:
            is_argument = isinstance(node, ast.keyword) and node.arg == option
            is_assigned = isinstance(node, ast.Assign) and any(
                isinstance(target, ast.Attribute) and target.attr == option for target in node.targets
            )
            if isinstance(node, ast.keyword | ast.Assign) and (is_argument or is_assigned):
                yield f"{path.name}:{node.lineno}", ast.unparse(node.value)[:80]


def _may_take_a_card(request: Request, scripts: dict[Path, list[ast.AST]]) -> bool:
    line = " ".join(request.command)
    if "pytest" not in line or any(flag in line for flag in _ALREADY_OFF_THE_CARD) or "[Golden" in line:
        return False
    nodes = (node for path, nodes in scripts.items() if path.name != "conftest.py" for node in nodes)
    return any(isinstance(node, ast.arg) and node.arg == "test_device" for node in nodes)
