"""Printing the tables of zones and of NoC traffic."""

from __future__ import annotations

import sys
import textwrap
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Column, Table

from tilescope.cli import common
from tilescope.model.schema import INSIDE_OPS

if TYPE_CHECKING:
    import pandas as pd

    from tilescope.model.schema import Field


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


def print_table(table: pd.DataFrame, top: int) -> None:
    shown = table.head(top).dropna(axis="columns", how="all")
    fields = [INSIDE_OPS[name] for name in shown]
    rows = [
        ["" if row[each.name] is None else each.write_cell(row[each.name]) for each in fields]
        for row in records(shown)
    ]
    columns = (_column(each, [row[at] for row in rows]) for at, each in enumerate(fields))
    printed = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for row in rows:
        printed.add_row(*row)
    # A line that is too long for the terminal is better than a number that is broken in two.
    printed.width = common.out.measure(printed, options=common.out.options.update_width(sys.maxsize)).maximum
    common.out.print()
    common.out.print(printed, soft_wrap=False, crop=False)
    common.out.print()
    if len(table) > top:
        common.out.print(f"{len(table) - top:,} more rows: raise --top, or use --json.")


def _column(field: Field, cells: list[str]) -> Column:
    """Its heading is broken between words where it is wider than the cells."""
    heading = textwrap.fill(field.heading, max(map(len, ["-", *cells])), break_long_words=False)
    return Column(heading, justify="left" if field.type is str else "right", no_wrap=True)
