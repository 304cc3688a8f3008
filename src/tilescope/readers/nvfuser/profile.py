"""The table that `NVFUSER_PROF` prints: a row for each segment, each time that a fusion runs."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from tilescope.model.report import Report
from tilescope.model.status import Basis

LINES = r"Fus# +NSegs|(^|[ :])(\d+ +\d+ +\d+\.\d{3}( +\d|$)|- +- +- +- +- +- )"
"""Finds the lines that `ProfileReader` wants."""
ROW = re.compile(r"^ *\d+ +\d+(?: +\d+\.\d{3}){4} .*\].* nvfuser_\w+ *$", re.MULTILINE)
"""A whole row, by which an excerpt with no header is known."""

_NAME, _DEVICE, _SCHEDULER, _TIME = "S-KerName", "S-DeviceName", "S-Sched", "S-KerTm(ms)"
_VERBOSE = (
    "Fus# NSegs CuEvtTm(ms) HstTm(ms) CmpTm(ms) KerTm(ms) EffBw(GB/s) %PkBw *In(MB) *Out(MB) S-Seg# "
    "S-KerTm(ms) *S-CmpTm(ms) S-EffBw(GB/s) S-%PkBw S-In(MB) S-Out(MB) S-Smem[Dyn,Stat] S-Regs S-Grid "
    "S-Block *S-Cluster *S-Sched *S-Dev *S-Stm *S-PkBw(GB/s) *S-DeviceName S-KerName"
)
_PLAIN_LAYOUT = [heading for heading in _VERBOSE.split() if not heading.startswith("*")]
_VERBOSE_LAYOUT = _VERBOSE.replace("*", "").split()
_HOST_LAYOUT = _PLAIN_LAYOUT[:5]
_HOST_WIDTHS = (5, 5, 11, 9, 9)
_LISTS = ("S-Smem[Dyn,Stat]", "S-Grid", "S-Block", "S-Cluster")
_CELL = re.compile(r"\[[^\]]*\]|\S+")
_PREFIX = re.compile(r"^\[[^\]]*\](<\w+>)?:|^\S+Z ")
_NUMBER = re.compile(r"-?(\d+(\.\d+)?|nan|inf)")
_KERNEL = re.compile(r"nvfuser_(?:(\w+?)_)?f\d+_c\d+_r\d+_g\d+|(?:nvfuser_|kernel)\d+")
_NOTE = "A kernel's time is the median of its launches in all the logs, and spread their interquartile range."


@dataclass
class ProfileReader:
    rows: list[dict[str, Any]] = field(default_factory=list)
    unread: list[int] = field(default_factory=list)
    _headings: Sequence[str] = ()
    _execution: object = None

    def take(self, number: int, line: str) -> None:
        line = _PREFIX.sub("", line)
        if "Fus#" in line:
            self._headings = line[line.index("Fus#") :].replace("PeakBw", "PkBw").split()
            return
        cells = _CELL.findall(line)
        # Five numbers could be anyone's, so with no header they need nvFuser's exact widths.
        is_host = line.rstrip() == " ".join(map(str.rjust, cells, _HOST_WIDTHS)) and len(cells) == 5
        layouts: list[Sequence[str]] = [_PLAIN_LAYOUT, _VERBOSE_LAYOUT]
        layouts[:0] = [self._headings] if self._headings else []
        # An execution with no kernel records prints five columns, whatever the header says.
        layouts += [_HOST_LAYOUT] if is_host or self._headings else []
        row = next(filter(None, (_row(cells, layout) for layout in layouts)), None)
        if row is None:
            if self._headings or "nvfuser_" in line or self.rows:
                self.unread.append(number)
                self._execution = self._execution if cells[:1] == ["-"] else None
            return
        self._execution = row["Fus#"] = self._execution if row["Fus#"] is None else row["Fus#"]
        self.rows.append(row)


def _row(cells: Sequence[str], layout: Sequence[str]) -> dict[str, Any] | None:
    """Widths are only minimums, so cells are told by their form. Text cells may be blank."""
    left, row = list(cells), dict[str, Any]()
    for heading in layout:
        cell = left[0] if left else ""
        if heading == _DEVICE:
            count = len(left) - bool(left and re.search(r"_|^kernel", left[-1]))
            row[heading], left = " ".join(left[:count]) or None, left[count:]
        elif heading in (_NAME, _SCHEDULER):
            row[heading] = left.pop(0) if cell and not _NUMBER.fullmatch(cell) else None
        elif heading in _LISTS and re.fullmatch(r"\[[\d, ]+\]", cell):
            row[heading] = tuple(map(int, re.findall(r"\d+", left.pop(0))))
        elif heading not in _LISTS and (cell == "-" or _NUMBER.fullmatch(cell)):
            left.pop(0)
            row[heading] = None if cell == "-" else int(cell) if cell.isdecimal() else float(cell)
        else:
            return None
    is_cut = row.get(_NAME) and not _KERNEL.fullmatch(row[_NAME])
    return None if left or is_cut else row


def profile_report(rows: Sequence[dict[str, Any]]) -> Report:
    table = pd.DataFrame(rows)
    report = Report(tables={"nvFuser profile": table})
    columns = table.reindex(columns=_VERBOSE_LAYOUT)
    kernels = columns[columns[_TIME].notna()]
    if len(kernels):
        report.ops = _kernel_ops(kernels)
        report.notes.append(_NOTE)
        total_us = float(report.ops["total_us"].sum())
        report.add_figure("device_time_us", total_us, Basis.MEASURED, "Kernel time")
    else:
        report.ops = pd.DataFrame(
            {
                "name": [f"execution {index}" for index in range(len(table))],
                "type": "whole fusion",
                "duration_us": 1000 * columns["CuEvtTm(ms)"].astype(float),
            }
        )
        report.notes.append(
            "No kernel was timed. Each row is a whole call by CUDA events, compiling included."
        )
    report.basis = dict.fromkeys(("duration_us", "spread_us", "share_pct", "dram_pct"), Basis.MEASURED)
    # Only the first row of an execution holds these, so a sum counts each once.
    for key, heading in (("host_time_ms", "HstTm(ms)"), ("compile_time_ms", "CmpTm(ms)")):
        report.add_figure(key, float(columns[heading].astype(float).sum()), Basis.MEASURED)
    return report


def _kernel_ops(kernels: pd.DataFrame) -> pd.DataFrame:
    """`Fus#` counts executions, so it is the kernel's name that says which rows belong together."""
    unnamed = "segment " + kernels["S-Seg#"].astype(str) + " with no kernel"
    launches = pd.DataFrame(
        {
            "name": kernels[_NAME].astype(object).where(kernels[_NAME].notna(), unnamed),
            "type": kernels[_SCHEDULER],
            "us": (1000 * kernels[_TIME].astype(float)).round(3),
            "bandwidth": kernels["S-%PkBw"].astype(float),
        }
    )
    ops = launches.groupby("name", sort=False, as_index=False).agg(
        type=("type", "first"),
        duration_us=("us", "median"),
        spread_us=("us", lambda us: us.quantile(0.75) - us.quantile(0.25) if len(us) > 1 else math.nan),
        calls=("us", "size"),
        total_us=("us", "sum"),
        dram_pct=("bandwidth", "median"),
    )
    named = [found[1] if (found := _KERNEL.fullmatch(name)) else None for name in ops["name"]]
    ops["type"] = ops["type"].astype(object).where(ops["type"].notna(), named)
    return ops.assign(share_pct=100 * ops["total_us"] / ops["total_us"].sum())
