"""Read golden.json: a golden compile's verdict, its host ops, and each op's origin and legal overrides."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from tilescope.errors import InputError
from tilescope.io.structured import load_json
from tilescope.io.text import read_text
from tilescope.model.report import Figure, Reader, ReadOptions, Report
from tilescope.readers.golden_file import MARK, VERSION, GoldenSummary

__all__ = ["READER", "GoldenSummary"]

_MAX_BYTES = 2**28
_HEADLINES = {
    "pcc": Figure("PCC", 0, "simulated", better="higher"),
    "rel_rms": Figure("Relative RMS error", 0, "simulated", better="lower"),
    "gain": Figure("Gain", 0, "simulated"),
    "inputs_per_s": Figure("Throughput", 0, "estimated", "inputs/s", "higher"),
    "epochs": Figure("Epochs", 0, "stated", better="lower"),
    "peak_l1_pct": Figure("Peak L1", 0, "estimated", "%", "lower"),
}
_NOT_PYBUDA = (
    "The golden device is an independent model of PyBuda's compile. It is not PyBuda, and no card ran."
)


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    path = paths[0]
    stored = load_json(read_text(path, max_bytes=_MAX_BYTES), path)
    if not isinstance(stored, dict) or stored.get(MARK) != VERSION:
        raise InputError(
            f"is not version {VERSION} of golden.json. Upgrade Tilescope, or run again.", path=path
        )
    try:
        report = _report(
            GoldenSummary(
                **{item.name: stored[item.name] for item in fields(GoldenSummary) if item.name in stored}
            )
        )
    except (TypeError, ValueError, KeyError, AttributeError):
        raise InputError(
            "does not hold what the golden device writes. Run the compile again.", path=path
        ) from None
    report.warnings += [
        f"{other} is of another compile and was left out. Open it on its own." for other in paths[1:]
    ]
    return report


def _report(summary: GoldenSummary) -> Report:
    report = Report(
        verdict=None if summary.status == "running" else str(summary.status),
        findings=[str(text) for text in (summary.error, *summary.findings) if text],
        warnings=[*map(str, summary.warnings), *_knob_warnings(summary)],
        notes=[*map(str, summary.notes), _NOT_PYBUDA],
        parts=[summary],
    )
    for key, figure in _HEADLINES.items():
        if (value := getattr(summary, key)) is not None:
            report.figures[key] = replace(figure, value=float(value))
    if summary.ops:
        rows = [
            {key: _frozen(value) for key, value in row.items()} | {"name": str(row["name"])}
            for row in summary.ops
        ]
        report.ops = pd.DataFrame([{**row, "bound": "host"} if row.get("host") else row for row in rows])
    return report


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _knob_warnings(summary: GoldenSummary) -> list[str]:
    by_reason = defaultdict(list)
    for name, reason in summary.ignored_because.items():
        by_reason[reason].append(name)
    if summary.idle_knobs:
        by_reason["this model compiles to the same netlist without it"] = summary.idle_knobs
    return [f"No effect from {' or '.join(names)}: {reason}." for reason, names in by_reason.items()]


READER = Reader("a golden compile's golden.json", lambda head, path: f'"{MARK}"' in head[:200], _read)
