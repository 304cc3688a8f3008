"""Read golden.json: a golden compile's verdict, its host ops, and each op's origin and legal overrides."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tilescope.model.report import Reader, ReadOptions, Report
from tilescope.model.status import Basis, Status
from tilescope.readers.accuracy import BLIND, HEADLINES, headlines, left_out
from tilescope.readers.golden_file import FORMAT, VERSION_KEY, GoldenSummary

_HEADLINES = HEADLINES | {
    "inputs_per_s": Basis.ESTIMATED,
    "epochs": Basis.STATED,
    "peak_l1_pct": Basis.ESTIMATED,
    "dram_used_pct": Basis.ESTIMATED,
    "tokens_per_s": Basis.ESTIMATED,
}
_NOT_PYBUDA = (
    "The golden device is an independent model of PyBuda's compile. It is not PyBuda, and no card ran."
)


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    summary = FORMAT.read(paths[0])
    report = Report(
        figures=headlines(summary, _HEADLINES),
        verdict=None if summary.status == Status.RUNNING else summary.status,
        findings=[text for text in (summary.error, *summary.findings) if text],
        warnings=[*summary.warnings, *_knob_warnings(summary), *left_out(paths[1:])],
        notes=[*summary.notes, _NOT_PYBUDA],
        parts=[summary],
        basis={"bound": Basis.ESTIMATED},
    )
    if "judged_pcc" in summary.accuracy and "pcc" in report.figures:
        report.figures["pcc"] = replace(report.figures["pcc"], checked=BLIND)
    if throughput := report.figures.get("inputs_per_s"):
        report.figures["inputs_per_s"] = replace(throughput, checked=summary.throughput_agreement)
    if summary.ops:
        rows = [{**row, "bound": "host"} if row.get("host") else row for row in summary.ops]
        added = [{"name": name, "module": module} for name, module in summary.modules_of_added_ops.items()]
        report.ops = pd.DataFrame([*rows, *added])
    return report


def _knob_warnings(summary: GoldenSummary) -> list[str]:
    by_reason = defaultdict(list)
    for name, reason in summary.ignored_because.items():
        by_reason[reason].append(name)
    if summary.idle_knobs:
        by_reason["this model compiles to the same netlist without it"] = summary.idle_knobs
    return [f"No effect from {' or '.join(names)}: {reason}." for reason, names in by_reason.items()]


READER = Reader("a golden compile's golden.json", lambda head, _: f'"{VERSION_KEY}"' in head[:200], _read)
