"""The op table in a terminal: only the columns that are known, and as many of those as fit."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from typing import Any

import pandas as pd
from rich.text import Text

from tilescope import wording
from tilescope.analysis.extremes import worst_first
from tilescope.analysis.shares import shares_by_advice, shares_by_type, time_column
from tilescope.cli.common import out, status_text
from tilescope.inside_ops.zones.log import ZoneFile
from tilescope.io.export import cell_texts
from tilescope.model.figures import figure_text
from tilescope.model.report import Report
from tilescope.model.schema import BASIS_SUFFIX, Field, op_field, with_bases
from tilescope.readers.inside_ops import NocTraces
from tilescope.terminal import with_flags, write

_GAP = "  "
_MIN_TEXT_WIDTH = 24
_MAX_STYLED_ROWS = 2000
_BOUND_STYLES = {"SLOW": "yellow", "HOST": "magenta", "FLOP": "cyan", "DRAM": "cyan", "BOTH": "cyan"}


def _text(value: Any) -> str:
    """One character for each control character, so that a row stays one line and its columns line up."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", str(value))


# The columns in their order, each with its priority. The lowest are kept when the terminal is narrow.
_PRIORITIES = {
    **{
        "id": 6,
        "name": 0,
        "module": 5,
        "type": 4,
        "sizes": 5,
        "device": 3,
        "epoch": 2,
        "grid": 7,
        "cores": 2,
    },
    **{"cycles": 1, "limiter_cycles": 4, "bottleneck": 2, "duration_us": 1, "spread_us": 4, "calls": 5},
    **{"share_pct": 2, "gap_us": 4, "imbalance_pct": 3, "flops_pct": 3, "useful_pct": 8, "dram_pct": 3},
    **{"bound": 3, "l1_bytes": 2, "weight_format": 7, "out_format": 4, "fidelity": 5},
    **{"pcc": 1, "pcc_alone": 6, "error_share": 3, "arithmetic": 6},
}
# To line up, a column has one unit and one number of decimals. The first of its name and unit decides.
_WRITERS: dict[str, Callable[[Any], str]] = {
    "name": wording.op_type,
    "bottleneck": lambda is_it: "▲" if is_it else "",
    "share_pct": "{:.1f}".format,
    "%": "{:,.0f}".format,
    "µs": "{:,.1f}".format,
    "B": lambda size: f"{size / 1024:,.0f}",
}


def _heading(field: Field) -> str:
    unit = {"B": "KiB", "%": "%", "µs": "µs"}.get(field.unit, "")
    return f"{field.short_title or field.title} {unit}".strip()


def _cells(ops: pd.DataFrame, field: Field) -> list[str]:
    writer = _WRITERS.get(field.name) or _WRITERS.get(field.unit) or field.write
    return [_heading(field), *cell_texts(ops[field.name], lambda cell: _text(writer(cell)), "").to_pylist()]


def _is_text(field: Field) -> bool:
    return field.type in (str, bool)


def print_report(report: Report, *, top: int, sort: str | None, unverified: bool = False) -> None:
    ops, time = report.ops, time_column(report)
    _print_headline(report, "unverified" if unverified else report.verdict)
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
        bases = report.bases_in_words({field.name: _heading(field) for field in columns})
        _say(bases and f"{bases}.", "dim")
    else:
        command = "zones" if report.part(ZoneFile) else "noc" if report.part(NocTraces) else "serve"
        _say(f"There is no op to list. `tilescope {command}` shows whatever else the files hold.", "dim")
    if time and ops["type"].nunique() > 1:
        _print_shares(ops, time)
    if time and report.fills("advice"):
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


def _print_headline(report: Report, status: str | None) -> None:
    verdict = [status_text(status), Text(_GAP)] if status else []
    out.print(Text.assemble(*verdict, (wording.count(len(report.ops), "op"), "bold")))
    width = max((len(figure.label) for figure in report.figures.values()), default=0)
    for key, figure in report.figures.items():
        value = figure_text(key, figure.value, figure.unit)
        out.print(Text.assemble(f"  {figure.label:{width}}  ", (value, "bold"), (f"  {figure.basis}", "dim")))


def _print_table(ops: pd.DataFrame, sort: str | None) -> list[Field]:
    if "label" in ops or "arithmetic" in ops:  # A profile's or a program's names already hold the type.
        ops = ops.drop(columns="type")
    if ops.device.nunique() < 2:
        ops = ops.drop(columns="device")
    names = with_bases(dict.fromkeys([*_PRIORITIES, sort or "name"]))
    fields = [op_field(name) for name in names if name in ops and ops[name].notna().any()]
    cells = {field: _cells(ops, field) for field in fields}
    widths = _fit({column: max(map(len, texts)) for column, texts in cells.items()}, sort)
    padded = [[_pad(text, width, column) for text in cells[column]] for column, width in widths.items()]
    header, *rows = zip(*padded, strict=True)
    out.print()
    out.print(_GAP.join(header), style="bold")
    out.print("─" * len(_GAP.join(header)), style="dim")
    if out.is_terminal and len(rows) <= _MAX_STYLED_ROWS:
        for row in rows:
            styles = (
                _BOUND_STYLES.get(t.strip(), "") if c.name == "bound" else ""
                for c, t in zip(widths, row, strict=True)
            )
            out.print(Text(_GAP).join(map(Text, row, styles)))
    else:
        write("".join(f"{_GAP.join(row).rstrip()}\n" for row in rows))
    return list(widths)


def _fit(natural: dict[Field, int], sort: str | None) -> dict[Field, int]:
    """The columns that fit, in their order. Names are shortened before a leading column is dropped."""
    widths: dict[Field, int] = {}
    room = out.width + len(_GAP)
    priorities = _PRIORITIES | {sort or "name": 0}
    if sort and sort.startswith(("pcc", "rel_rms")):  # An op that errs is looked for by its module.
        priorities["module"] = 0
    for column in sorted(
        natural, key=lambda column: priorities.get(column.name.removesuffix(BASIS_SUFFIX), 0)
    ):
        widest = max(_MIN_TEXT_WIDTH, out.width // 4) if _is_text(column) else natural[column]
        width = min(natural[column], widest)
        if width + len(_GAP) <= room or column.name == "name":
            widths[column] = width
            room -= width + len(_GAP)
    name = op_field("name")
    widths[name] = min(natural[name], widths[name] + max(room, 0))
    return {column: widths[column] for column in natural if column in widths}


def _pad(text: str, width: int, column: Field) -> str:
    if len(text) > width:  # Names differ most at their ends.
        text = f"{text[: width // 2]}…{text[width // 2 - width + 1 :]}"
    return text.ljust(width) if _is_text(column) else text.rjust(width)


def _print_shares(ops: pd.DataFrame, time: str) -> None:
    shares = shares_by_type(ops, time).head(8)
    if shares.empty:
        return
    names = [_text(wording.op_type(name))[:32] for name in shares["type"]]
    width = max(map(len, names))
    out.print(f"\n{op_field('cycles' if time == 'limiter_cycles' else time).title} by op type", style="bold")
    for name, row in zip(names, shares.itertuples(), strict=True):
        label = f"  {name:{width}}  {row.share:6.1%}  {wording.count(row.ops, 'op'):>11}  "
        bar = "█" * round(min(out.width - len(label), 40) * row.time / shares["time"].max())
        out.print(Text.assemble(label, (bar or "▏", "blue")))


def _print_advice(ops: pd.DataFrame, time: str) -> None:
    out.print("\nAdvice, by the time at stake", style="bold")
    for row in shares_by_advice(ops, time).head(4).itertuples():
        others = f" and {row.ops - 1:,} more" if row.ops > 1 else ""
        _say(f"{wording.op_type(row.slowest)}{others}, {row.share:.1%} of the time", indent="  ")
        for item in row.items if isinstance(row.items, tuple) else [row.advice]:
            _say(item, indent="    • ")
