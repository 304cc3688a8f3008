"""Figures that a program of any kind reports by printing `tilescope figure: NAME = VALUE`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from tilescope.model.report import Figure, Reader, ReadOptions, Report
from tilescope.model.schema import Better
from tilescope.model.status import Basis
from tilescope.readers.log_search import is_log_with, matching_lines, unread_lines

_MARK = "tilescope figure:"
_FIGURE = re.compile(
    r" *(?P<name>[a-z_][\w.-]{0,63}) *= *"
    r"(?P<value>[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?))"
    r"(?: *(?P<percent>%)| +(?P<unit>[^\s\d(),=][^\s(),=]{0,19}))?"
    r"(?: *\((?P<better>lower|higher) is better\))? *",
    re.IGNORECASE,
)
_BETTER: dict[str, Better] = {"lower": "lower", "higher": "higher"}
_ADVICE = f"Print `{_MARK} NAME = NUMBER`, then if you like a unit and `(lower is better)`."


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    report = Report()
    for path in paths:
        unread = []
        for number, line in matching_lines(path, _MARK, report.warnings):
            before, _, text = line.partition(_MARK)
            if before.endswith(("'", '"', "`")):
                continue  # The program's own source, as a traceback or `set -x` shows it.
            if found := _FIGURE.fullmatch(text):
                unit, better = found["percent"] or found["unit"] or "", (found["better"] or "").lower()
                figure = Figure(found["name"], float(found["value"]), Basis.STATED, unit, _BETTER.get(better))
                report.figures[found["name"]] = figure
            else:
                unread.append(number)
        report.warnings += unread_lines(path, unread, "figure line", _ADVICE)
    return report


READER = Reader("a program's own figures", lambda head, path: is_log_with(head, path, _MARK), _read)
