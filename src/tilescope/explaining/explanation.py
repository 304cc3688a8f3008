"""What `explain` gives: a verdict, the suspect cores, and the problems with the first cause first."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tilescope import wording
from tilescope.analysis.memory_maps import memory_map
from tilescope.errors import InputError
from tilescope.model.report import Report
from tilescope.model.status import FAILING_VERDICTS, Role, Verdict
from tilescope.readers.failures.settling import cells
from tilescope.readers.log import LogFile
from tilescope.watcher import Finding
from tilescope.watcher.diagnose.combining import last_print_of_suspect

NOTHING_RECOGNISED = "Nothing here was recognised as a problem. That does not show that the run was healthy."
_TITLES = {
    "cb-clash": "Circular buffers clash with L1 tensors",
    "cb-too-large": "Circular buffers too large for L1",
    "out-of-memory": "Out of memory",
    "trace-region": "Trace region too small",
    "program-size": "Program too large",
    "validation": "Arguments refused",
    "timeout": "Time-out",
    "link": "Link between chips",
    "pcc": "Output does not match",
    "legalize": "Compile failed",
    "overlay-blob": "Overlay blob too large",
    "watcher-fault": "Watcher fault",
    "hang": "Hang",
}
_MOST_PRINTS, _MOST_RANKS = 5, 8
_HINTS = ("The last ", "The log ")
"""How the readers' notes start that say where a log ended, or with what exception."""
_ROLE_WORDS = {
    Role.EFFECT: "follows from a problem above",
    Role.SURVIVED: "only a warning, or the run went on",
}


def problem_rows(report: Report) -> list[dict[str, Any]]:
    """A dictionary for each problem, with every column, and None where there is no value."""
    rows = []
    for row in map(cells, report.problems.to_dict("records")):
        whole = {
            name: int(row[name]) for name in ("short_by_bytes", "device", "line", "count") if name in row
        }
        defaults: dict[str, Any] = {
            **dict.fromkeys(map(str, report.problems.columns)),
            "role": Role.CAUSE,
            "facts": {},
        }
        rows.append(defaults | row | whole | {"remedies": list(row.get("remedies", ()))})
    return rows


def tells_of_failure(report: Report) -> bool:
    """Whether a log or the watcher's output among its files shows that the run failed."""
    return report.verdict in FAILING_VERDICTS and any(
        isinstance(part, LogFile | Finding) for part in report.parts
    )


def title(problem: dict[str, Any]) -> str:
    if problem["facts"].get("only_waits"):
        return "Waiting cores"
    missed = problem["short_by_bytes"] and f", by {wording.size(problem['short_by_bytes'])}"
    return _TITLES.get(problem["kind"], "Error") + (missed or "")


def whereabouts(problem: dict[str, Any]) -> str:
    """Such as `run.log, line 12 · printed 4 times by ranks 0 and 1`."""
    place = ", ".join(filter(None, [problem["source"], problem["line"] and f"line {problem['line']:,}"]))
    ranks = list(map(str, sorted(problem["facts"].get("ranks", ()))))
    count, printed = problem["count"] or 1, []
    if count > 1:
        printed.append("printed twice" if count == 2 else f"printed {count:,} times")
    if ranks:
        named = wording.some_of(ranks, _MOST_RANKS) if len(ranks) > _MOST_RANKS else wording.listing(ranks)
        printed.append(f"by rank{'s' if len(ranks) > 1 else ''} {named}")
    return " · ".join(filter(None, [_ROLE_WORDS.get(problem["role"]), place, " ".join(printed)]))


def once_for_all_chips(problems: list[dict[str, Any]]) -> list[tuple[int, dict[str, Any]]]:
    """The problems with their numbers. An effect that several chips print alike is told once."""

    def apart_from_chip(numbered: tuple[int, dict[str, Any]]) -> object:
        number, problem = numbered
        if problem["role"] != Role.EFFECT or "device" not in problem["facts"]:
            return number
        return {name: value for name, value in problem["facts"].items() if name not in ("device", "ranks")}

    told = []
    for _, alike in itertools.groupby(enumerate(problems, 1), apart_from_chip):
        (number, first), *others = alike
        if others:
            devices = wording.listing(str(each["facts"]["device"]) for _, each in others)
            also = f"The same happened on device{'s' if len(others) > 1 else ''} {devices}."
            first = first | {"message": f"{first['message']} {also}"}
        told.append((number, first))
    return told


@dataclass(eq=False, repr=False)
class Explanation:
    """In a notebook it shows as text. `tilescope.show(explanation.report)` draws it."""

    report: Report

    @property
    def verdict(self) -> str:
        """`unknown` where nothing was recognised, which does not mean healthy."""
        if self.failed and self.report.verdict not in FAILING_VERDICTS:
            return Verdict.FAILED
        return self.report.verdict or Verdict.UNKNOWN

    @property
    def failed(self) -> bool:
        """Whether there is a problem that the run did not survive. Cores that only wait are none."""
        return bool(self.report.findings) and self.report.verdict != Verdict.WAITING

    @property
    def problems(self) -> pd.DataFrame:
        """The first cause first."""
        return pd.DataFrame(problem_rows(self.report), columns=self.report.problems.columns, dtype=object)

    @property
    def suspects(self) -> list[dict[str, Any]]:
        """The cores that the watcher or tt-triage points to, the likeliest first."""
        finding = self.report.part(Finding)
        return finding.to_json()["suspects"] if finding else []

    @property
    def headline(self) -> str:
        if self.verdict == Verdict.WAITING:
            return "Cores are waiting, which does not yet show a hang."
        if self.report.findings:
            return self.report.findings[0]
        if len(self.report.problems):
            return "Each error was only a warning, or the run went on after it. The text shows no failure."
        if finding := self.report.part(Finding):
            return finding.headline.replace("`", "")
        if self.verdict != Verdict.UNKNOWN:
            return "No problem was recognised, and the checks that the files tell of have passed."
        return NOTHING_RECOGNISED

    @property
    def notes(self) -> list[str]:
        """What kernels last printed and, where nothing was recognised, such things as the last exception."""
        finding = self.report.part(Finding)
        hints = [] if self.failed else [note for note in self.report.notes if note.startswith(_HINTS)]
        return hints + (_last_prints(finding) if finding else [])

    def memory_map(self, problem: int = 0) -> pd.DataFrame:
        """What lay where in L1 or in the bank, for the `problem` in this row. Empty for other kinds."""
        rows = problem_rows(self.report)
        if not 0 <= problem < len(rows):
            raise InputError(f"There is no problem {problem}. They count from 0, and there are {len(rows)}.")
        return memory_map(rows[problem])

    def to_json(self) -> dict[str, Any]:
        """What `tilescope explain --json` prints."""
        return {
            "verdict": self.verdict,
            "headline": self.headline,
            "suspects": self.suspects,
            "problems": problem_rows(self.report),
            "notes": self.notes,
            "warnings": self.report.warnings,
        }

    def to_markdown(self) -> str:
        """For a bug report."""
        parts = [f"### {self.verdict.replace('-', ' ').capitalize()}"]
        parts += [] if self.failed else [_plain(self.headline)]
        for number, problem in once_for_all_chips(problem_rows(self.report)):
            place = whereabouts(problem)
            parts.append(f"**{number}. {title(problem)}**" + (place and f" ({_plain(place)})"))
            parts.append(_plain(problem["message"]))
            parts.append("\n".join(f"- {_plain(remedy, code=True)}" for remedy in problem["remedies"]))
        parts += [f"> {_plain(text)}" for text in (*self.notes, *self.report.warnings)]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def __repr__(self) -> str:
        return f"<Explanation {self.verdict}: {self.headline}>"


def _last_prints(finding: Finding) -> list[str]:
    groups = [each for each in finding.paragraphs if each.role == "printed"]
    notes = [last_print_of_suspect(finding)]
    notes += [f"DPRINT of {each.where}. {each.text}" for each in groups[:_MOST_PRINTS]]
    if groups[_MOST_PRINTS:]:
        notes.append("Other cores ended on other lines. `tilescope watcher` and the Watcher tab have more.")
    return list(filter(None, notes))


def _plain(text: str, *, code: bool = False) -> str:
    """Text from a log stays text in Markdown. With `code`, what is in backticks is left as code."""
    pieces = re.split(r"(`[^`\n]+`)", text) if code else [text]
    return "".join(
        piece if at % 2 else re.sub(r"[\\`*<>\[\]$]", r"\\\g<0>", piece) for at, piece in enumerate(pieces)
    )
