"""Make one list of all readers' problems: each told once, with the first cause before its effects."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pandas as pd

from tilescope.model.report import Report
from tilescope.model.schema import PROBLEMS
from tilescope.model.status import FAILING_VERDICTS, ProblemKind, Role
from tilescope.readers.failures import tensors
from tilescope.readers.failures.folding import DistinctFailure
from tilescope.readers.failures.matching import VAGUE
from tilescope.readers.failures.quoted import Row, worked_out
from tilescope.readers.failures.reader import PrintedFailures
from tilescope.readers.failures.telling import told
from tilescope.readers.golden_file import GoldenSummary
from tilescope.readers.l1 import L1Timeline
from tilescope.readers.log_search import RUN_OUTPUT
from tilescope.readers.program.calls import ProgramRun
from tilescope.watcher import Finding

_DEVICE_TIMEOUTS = ("device-timeout", "fetch-timeout", "timeout-detected", "cores-timeout", "test-timeout")
_OF_THE_WATCHER = (ProblemKind.WATCHER_FAULT, ProblemKind.HANG)
_PRINTED_WITH_FIGURES = (ProblemKind.CB_CLASH, ProblemKind.CB_TOO_LARGE, ProblemKind.OUT_OF_MEMORY)


def settled(report: Report) -> Report:
    """The joined report of all readers, with the errors that its logs printed among its `problems`."""
    printed = report.part(PrintedFailures)
    has_timeline = report.part(L1Timeline) is not None
    failures = list(printed.failures) if printed else []
    if report.part(ProgramRun) is not None or report.part(GoldenSummary) is not None:
        # A golden device's own records say how its run ended, and which of the logged errors were caught.
        failures = [failure for failure in failures if failure.source != RUN_OUTPUT]
    if not failures and not (has_timeline and report.findings):
        return report
    others = [cells(row) for row in report.problems.to_dict("records")]
    if has_timeline:
        others = [worked_out(row, report) for row in others]

    warnings = list(report.warnings)
    failures = _without_titles(failures, warnings)
    rows = [told(failure, _known(failure, failures, report, warnings)) for failure in failures]
    rows = _in_order(_without_repeats(rows, failures, others, report))
    verdicts = {report.verdict, *(failure.message.verdict for failure in failures if failure.fatal_line)}
    return replace(
        report,
        problems=problem_table(rows),
        findings=list(dict.fromkeys(row["message"] for row in rows if row.get("role") != Role.SURVIVED)),
        verdict=next((verdict for verdict in FAILING_VERDICTS if verdict in verdicts), report.verdict),
        warnings=list(dict.fromkeys(warnings)),
    )


def problem_table(rows: list[Row]) -> pd.DataFrame:
    """Cells stay as they are, so that a count of bytes beside a null is still a whole number."""
    names = dict.fromkeys([*PROBLEMS, *(name for row in rows for name in row)])
    return pd.DataFrame(
        [[row.get(name) for name in names] for row in rows], columns=list(names), dtype=object
    )


def cells(row: dict[Any, Any]) -> Row:
    """Those of a row that are not null."""
    return {
        name: cell for name, cell in row.items() if isinstance(cell, tuple | list | dict) or pd.notna(cell)
    }


def _is_title(failure: DistinctFailure) -> bool:
    """Whether a memory error is only named, in a text's first line, with no sign of tt-metal's printing."""
    has_figures = any(isinstance(value, int | list) for value in failure.facts.values())
    is_raised = "raised_at" in failure.facts or "TT_" in failure.quote
    is_first_line_alone = failure.lines == [1] and failure.count == 1
    return (
        failure.message.kind in _PRINTED_WITH_FIGURES
        and is_first_line_alone
        and not (has_figures or is_raised)
    )


def _without_titles(failures: list[DistinctFailure], warnings: list[str]) -> list[DistinctFailure]:
    """A bug report's title is its author's guess, so it gives way to an error that was printed."""
    printed = [failure for failure in failures if not _is_title(failure)]
    if not any(failure.fatal_line for failure in printed):
        return failures
    warnings += [
        f"The first line of {failure.source} names an error without its figures. It is taken for a title, "
        f"and is not counted: {failure.quote}"
        for failure in filter(_is_title, failures)
    ]
    return printed


def _known(
    failure: DistinctFailure, failures: list[DistinctFailure], report: Report, warnings: list[str]
) -> Row:
    if failure.message.kind == ProblemKind.OVERLAY_BLOB:
        alike = (each for each in failures if each.message is failure.message)
        return {"most_needed": max(each.facts.get("needed", 0) for each in alike)}
    if not tensors.could_name(failure.facts, report):
        return {}
    found = tensors.in_the_way(failure.facts, report)
    if not found:
        warnings.append(
            "No op's L1 tensors agree with the figures of the memory error, so none is named. "
            "The capture may be of another run, or may lack the moment of the failure."
        )
    return found


def _without_repeats(
    rows: list[Row], failures: list[DistinctFailure], others: list[Row], report: Report
) -> list[Row]:
    """Other readers tell of some of the same things."""
    by_line = {
        (each.source, line): row
        for row, failure in zip(rows, failures, strict=True)
        for each in (failure, *failure.restated_by)
        for line in each.lines
    }
    finding = report.part(Finding)
    errors = {row["facts"]["error"] for row in rows}
    only_timed_out = finding and not finding.suspects and all(f.kind == "timeout" for f in finding.faults)
    if only_timed_out and finding and finding.faults and not errors.isdisjoint(_DEVICE_TIMEOUTS):
        others = [row for row in others if row["message"] != finding.headline.replace("`", "")]
    if any(row["kind"] in _OF_THE_WATCHER for row in others):
        rows = [row for row in rows if row["kind"] not in _OF_THE_WATCHER]
    if any("line" not in row for row in others):
        rows = [row for row in rows if not row["facts"].get("is_summary")]
    told_of = {(row["facts"]["error"], row["short_by_bytes"]) for row in rows}
    others = [
        row for row in others if (row.get("facts", {}).get("error"), row.get("short_by_bytes")) not in told_of
    ]
    # A capture may know only that its op was aborted, where the console says why.
    explained_ops = {row["op"] for row in rows if "in_the_way" in row["facts"]}
    others = [row for row in others if "op" not in row or row["op"] not in explained_ops]

    for other in others:
        row = by_line.get((other.get("source", ""), other.get("line", 0)))
        if row is None:
            rows.append(other)
            continue
        if row["role"] == Role.SURVIVED:
            row["role"] = Role.CAUSE
        if row["line"] == other["line"] and (row["kind"] in (ProblemKind.PCC, ProblemKind.OTHER)):
            row |= other
    return rows


def _in_order(rows: list[Row]) -> list[Row]:
    """A fault stops the device, so it explains all else. A hang explains a time-out, and nothing more."""
    is_stuck = any(row["kind"] in _OF_THE_WATCHER for row in rows)
    has_fault = any(row["kind"] == ProblemKind.WATCHER_FAULT for row in rows)
    for row in rows:
        error = row.get("facts", {}).get("error")
        follows = (is_stuck and error in _DEVICE_TIMEOUTS) or (has_fault and error in VAGUE)
        row.setdefault("role", Role.CAUSE)
        if row["role"] == Role.CAUSE and (follows or (has_fault and row["kind"] == ProblemKind.HANG)):
            row["role"] = Role.EFFECT
    sources = list(dict.fromkeys(row.get("source") for row in rows))

    def place(row: Row) -> tuple[int, bool, bool, int, float]:
        facts = row.get("facts", {})
        # A report's title may name an error, and a test's last line may sum one up.
        says_little = facts.get("is_only_named", False) or facts.get("error") in ("test-failed", "no-text")
        is_fault = row["kind"] == ProblemKind.WATCHER_FAULT
        in_files = sources.index(row.get("source")), row.get("line") or 0
        return list(Role).index(row["role"]), not is_fault, says_little, *in_files

    return sorted(rows, key=place)
