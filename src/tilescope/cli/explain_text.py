"""An explanation in a terminal."""

from __future__ import annotations

import textwrap
from typing import Any

from rich.text import Text

from tilescope import wording
from tilescope.analysis.memory_maps import HELD, WANTED, memory_map
from tilescope.cli.common import out, status_text, warn
from tilescope.explaining import Explanation, problem_rows
from tilescope.explaining.explanation import once_for_all_chips, title, whereabouts
from tilescope.model.status import Role, Verdict

_MOST_IN_FULL, _MOST_LISTED, _MOST_SUSPECTS = 3, 20, 5
_INDENT = "   "
_MAP_WIDTH = 60
_GLYPHS = {"reserved": "r", "free": ".", "tensors": "#", "unknown": "?", "request": "=", "missing": "!"}


def print_explanation(explanation: Explanation, *, every: bool) -> None:
    problems = problem_rows(explanation.report)
    verdict = (
        Text("UNKNOWN", "bold yellow")
        if explanation.verdict == Verdict.UNKNOWN
        else status_text(explanation.verdict)
    )
    summary = wording.count(len(problems), "problem") if explanation.failed else explanation.headline
    out.print(Text.assemble(verdict, "  ", summary))
    told: set[tuple[str, ...]] = set()
    for number, problem in enumerate(problems, 1) if every else once_for_all_chips(problems)[:_MOST_LISTED]:
        out.print(
            Text.assemble("\n", (f"{number}. {title(problem)}", "bold"), "  ", (whereabouts(problem), "dim"))
        )
        _paragraph(problem["message"])
        remedies = tuple(problem["remedies"])
        if every or number == 1 or (number <= _MOST_IN_FULL and problem["role"] == Role.CAUSE):
            _print_map(problem)
            if remedies and remedies not in told:
                _print_remedies(remedies)
            told.add(remedies)
    for suspect in explanation.suspects[:_MOST_SUSPECTS]:
        out.print(f"Suspect: {_suspect_text(suspect)}")
    if not every and len(problems) > _MOST_IN_FULL:
        out.print("\nAdd --all to see every problem with its remedies.", style="dim")
    for note in explanation.notes:
        out.print(note)
    warn(explanation.report.warnings)


def _paragraph(text: str, first: str = _INDENT, style: str | None = None) -> None:
    options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    width = min(out.width, 110)
    out.print(
        textwrap.fill(text, width, initial_indent=first, subsequent_indent=" " * len(first), **options),
        style=style,
    )


def _print_remedies(remedies: tuple[str, ...]) -> None:
    out.print(f"\n{_INDENT}What to try", style="bold")
    for remedy, basis in map(wording.remedy_and_basis, remedies):
        _paragraph(remedy, f"{_INDENT}- ")
        if basis:
            _paragraph(f"Basis: {basis}.", f"{_INDENT}  ", "dim")


def _print_map(problem: dict[str, Any]) -> None:
    stretches = memory_map(problem).to_dict("records")
    if not stretches:
        return
    scale = _MAP_WIDTH / max(each["end"] for each in stretches)
    out.print()
    for lane in (HELD, WANTED):
        cells = [" "] * (_MAP_WIDTH + 1)
        for each in (each for each in stretches if each["lane"] == lane):
            start = round(each["start"] * scale)
            end = max(start + 1, round(each["end"] * scale))
            cells[start:end] = _GLYPHS[each["role"]] * (end - start)
        out.print(f"{_INDENT}{lane:7}{''.join(cells).rstrip()}")
    keys = (f"{_GLYPHS[e['role']]} {e['label']} {wording.size(e['end'] - e['start'])}" for e in stretches)
    _paragraph(",  ".join(key.replace(" ", "\xa0") for key in keys), _INDENT + " " * 7, "dim")


def _suspect_text(suspect: dict[str, Any]) -> str:
    place = suspect["logical"] or suspect["noc"]
    parts = {
        "device {}": suspect["device"],
        "core {}": place and tuple(place),
        "{}": suspect["processor"],
        "at {}": suspect["waypoint"],
        "in {}": suspect["kernel"],
    }
    return " ".join(form.format(value) for form, value in parts.items() if value is not None)
