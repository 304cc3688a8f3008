"""The op table in a terminal: only the columns that are known, and as many of those as fit."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from rich.text import Text

from tilescope import wording
from tilescope.cli.common import out, status_text
from tilescope.errors import InputError
from tilescope.io.export import cell_texts
from tilescope.model.figures import figure_text
from tilescope.model.report import Report
from tilescope.terminal import with_flags, write

_GAP = "  "
_MIN_TEXT_WIDTH = 24
_MAX_STYLED_ROWS = 2000
_LOW_IS_BAD = ("pcc", "pcc_alone", "flops_pct", "useful_pct")
_TIMES = ("duration_us", "limiter_cycles", "cycles")
_BOUND_STYLES = {"SLOW": "yellow", "HOST": "magenta", "FLOP": "cyan", "DRAM": "cyan", "BOTH": "cyan"}


def _text(value: Any) -> str:
    """One character for each control character, so that a row stays one line and its columns line up."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", str(value))


def _short(value: Any) -> str:
    return _text(value).replace("DeviceOperation", "")


@dataclass(frozen=True)
class _Column:
    key: str
    title: str
    priority: int
    """The lowest are kept when the terminal is narrow."""
    write: Callable[[Any], str] = "{:,.0f}".format
    is_text: bool = False


_COLUMNS = (
    _Column("id", "ID", 6, "{:.0f}".format),
    _Column("name", "Op", 0, _short, is_text=True),
    _Column("type", "Type", 4, _short, is_text=True),
    _Column("sizes", "M x K x N", 5, _text, is_text=True),
    _Column("device", "Chip", 3),
    _Column("epoch", "Epoch", 2),
    _Column("grid", "Grid", 7, _text, is_text=True),
    _Column("cores", "Cores", 2),
    _Column("cycles", "Cycles", 1),
    _Column("limiter_cycles", "Limiter", 4),
    _Column("bottleneck", "Slowest", 2, lambda is_it: "▲" if is_it else "", is_text=True),
    _Column("duration_us", "Time µs", 1, "{:,.1f}".format),
    _Column("spread_us", "Spread µs", 4, "{:,.1f}".format),
    _Column("calls", "Calls", 5),
    _Column("share_pct", "Share %", 2, "{:.1f}".format),
    _Column("gap_us", "Gap µs", 4, "{:,.1f}".format),
    _Column("imbalance_pct", "Uneven %", 3),
    _Column("flops_pct", "FLOPs %", 3),
    _Column("useful_pct", "Useful %", 8),
    _Column("dram_pct", "DRAM %", 3),
    _Column("bound", "Bound", 3, _text, is_text=True),
    _Column("l1_bytes", "L1 KiB", 2, lambda size: f"{size / 1024:,.0f}"),
    _Column("weight_format", "Weights", 7, _text, is_text=True),
    _Column("out_format", "Output", 4, _text, is_text=True),
    _Column("fidelity", "Fidelity", 5, _text, is_text=True),
    _Column("pcc", "PCC", 1, wording.pcc),
    _Column("pcc_alone", "PCC alone", 6, wording.pcc),
)


def worst_first(ops: pd.DataFrame, key: str) -> pd.DataFrame:
    sortable = [
        name for name in ops if ops[name].notna().any() and pd.api.types.is_scalar(ops[name].dropna().iloc[0])
    ]
    if key not in sortable:
        raise InputError(f"These ops cannot be sorted by {key!r}. Choose from: {', '.join(sortable)}.")
    rising = key in (*_LOW_IS_BAD, "id", "epoch", "device") or isinstance(ops[key].dropna().iloc[0], str)
    return ops.sort_values(key, ascending=rising, kind="stable")


def print_report(report: Report, *, top: int, sort: str | None) -> None:
    ops = report.ops
    time = next((name for name in _TIMES if name in ops and ops[name].notna().any()), None)
    _print_headline(report)
    if len(ops):
        cut = 0 < top < len(ops)
        shown = worst_first(ops, time) if cut and time and not sort else ops
        columns = _print_table(shown.head(top) if cut else shown, sort or time)
        if cut:
            order = f"first {top} by {sort}" if sort else f"{top} slowest" if time else f"first {top}"
            _say(
                f"The {order} of {len(ops):,} ops. --top 0 shows all; --csv and --json have every column.",
                "dim",
            )
        bases: dict[str, list[str]] = {}
        for column in columns:
            if column.key in report.basis:
                bases.setdefault(report.basis[column.key], []).append(column.title)
        _say(
            " ".join(f"{basis.capitalize()}: {', '.join(titles)}." for basis, titles in bases.items()), "dim"
        )
    else:
        _say("There is no op to list. `tilescope serve` shows whatever else the files hold.", "dim")
    if time and ops["type"].nunique() > 1:
        _print_shares(ops, time)
    if "advice" in ops and time and ops.advice.notna().any():
        _print_advice(ops, time)
    if report.findings or report.notes:
        out.print()
    for finding in report.findings:
        _say(finding, "bold")
    for note in report.notes:
        _say(note, "dim")


def _say(text: str, style: str = "", indent: str = "") -> None:
    for line in textwrap.wrap(
        _text(with_flags(text)), out.width, initial_indent=indent, subsequent_indent=" " * len(indent)
    ):
        out.print(line, style=style)


def _print_headline(report: Report) -> None:
    verdict = [status_text(report.verdict), Text(_GAP)] if report.verdict else []
    out.print(Text.assemble(*verdict, (wording.count(len(report.ops), "op"), "bold")))
    width = max((len(figure.label) for figure in report.figures.values()), default=0)
    for key, figure in report.figures.items():
        value = figure_text(key, figure.value, figure.unit)
        out.print(Text.assemble(f"  {figure.label:{width}}  ", (value, "bold"), (f"  {figure.basis}", "dim")))


def _print_table(ops: pd.DataFrame, sort: str | None) -> list[_Column]:
    if "label" in ops:  # A profile's names already hold the type.
        sizes = ops.label.str.extract(r" ((?:b=\S+ x )?\d+ x \d+ x \d+)")[0]
        ops = ops.assign(sizes=sizes).drop(columns="type")
    if ops.device.nunique() < 2:
        ops = ops.drop(columns="device")
    columns = list(_COLUMNS)
    if sort and all(column.key != sort for column in columns):
        columns.append(
            _Column(sort, sort, 0, lambda v: wording.number(v) if isinstance(v, float) else _text(v))
        )
    cells = {
        column: [column.title, *cell_texts(ops[column.key], column.write, "").to_pylist()]
        for column in columns
        if column.key in ops and ops[column.key].notna().any()
    }
    widths = _fit({column: max(map(len, texts)) for column, texts in cells.items()}, sort)
    padded = [[_pad(text, width, column) for text in cells[column]] for column, width in widths.items()]
    header, *rows = zip(*padded, strict=True)
    out.print()
    out.print(_GAP.join(header), style="bold")
    out.print("─" * len(_GAP.join(header)), style="dim")
    if out.is_terminal and len(rows) <= _MAX_STYLED_ROWS:
        for row in rows:
            styles = (
                _BOUND_STYLES.get(t.strip(), "") if c.key == "bound" else ""
                for c, t in zip(widths, row, strict=True)
            )
            out.print(Text(_GAP).join(map(Text, row, styles)))
    else:
        write("".join(f"{_GAP.join(row).rstrip()}\n" for row in rows))
    return list(widths)


def _fit(natural: dict[_Column, int], sort: str | None) -> dict[_Column, int]:
    """The columns that fit, in their order. Names are shortened before a leading column is dropped."""
    widths: dict[_Column, int] = {}
    room = out.width + len(_GAP)
    for column in sorted(natural, key=lambda column: 0 if column.key == sort else column.priority):
        width = (
            min(natural[column], max(_MIN_TEXT_WIDTH, out.width // 4)) if column.is_text else natural[column]
        )
        if width + len(_GAP) <= room or column.key == "name":
            widths[column] = width
            room -= width + len(_GAP)
    name = next(column for column in widths if column.key == "name")
    widths[name] = min(natural[name], widths[name] + max(room, 0))
    return {column: widths[column] for column in natural if column in widths}


def _pad(text: str, width: int, column: _Column) -> str:
    if len(text) > width:  # Names differ most at their ends.
        text = f"{text[: width // 2]}…{text[width // 2 - width + 1 :]}"
    return text.ljust(width) if column.is_text else text.rjust(width)


def _print_shares(ops: pd.DataFrame, time: str) -> None:
    # Where a row is the median of many calls, or holds other rows, its time cannot be added up.
    amounts = ops["total_us" if time == "duration_us" and "total_us" in ops else time]
    totals = amounts.astype(float).groupby(ops["type"]).agg(["sum", "size"])
    if not (total := totals["sum"].sum()):
        return
    totals = totals[totals["sum"] > 0].nlargest(8, "sum")
    names = [_short(name)[:32] for name in totals.index]
    width = max(map(len, names))
    out.print(f"\n{'Time' if time == 'duration_us' else 'Cycles'} by op type", style="bold")
    for name, (amount, calls) in zip(names, totals.to_numpy(), strict=True):
        label = f"  {name:{width}}  {amount / total:6.1%}  {wording.count(int(calls), 'op'):>11}  "
        bar = "█" * round(min(out.width - len(label), 40) * amount / totals["sum"].max())
        out.print(Text.assemble(label, (bar or "▏", "blue")))


def _print_advice(ops: pd.DataFrame, time: str) -> None:
    advised = ops[ops.advice.notna()].sort_values(time, ascending=False)
    groups = advised.groupby("advice").agg(
        time=(time, "sum"), calls=("name", "size"), slowest=("name", "first")
    )
    out.print("\nAdvice, by the time at stake", style="bold")
    for advice, group in groups.nlargest(4, "time").iterrows():
        others = f" and {group.calls - 1:,} more" if group.calls > 1 else ""
        _say(
            f"{_short(group.slowest)}{others}, {group.time / (ops[time].sum() or 1):.1%} of the time",
            indent="  ",
        )
        for item in advice.split(" • "):
            _say(item, indent="    • ")
