"""Printing the tables of zones and of NoC traffic."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Column, Table

from tilescope.cli import common
from tilescope.model.schema import INSIDE_OPS

if TYPE_CHECKING:
    import pandas as pd


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


def print_table(table: pd.DataFrame, top: int) -> None:
    shown = table.head(top).dropna(axis="columns", how="all")
    fields = [INSIDE_OPS[name] for name in shown]
    columns = (
        Column(each.heading, no_wrap=True)
        if each.type is str
        else Column(each.heading, justify="right", overflow="fold")
        for each in fields
    )
    printed = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 1))
    for row in records(shown):
        printed.add_row(
            *("" if row[each.name] is None else each.write_cell(row[each.name]) for each in fields)
        )
    common.out.print(printed, soft_wrap=False)
    if len(table) > top:
        common.out.print(f"{len(table) - top:,} more rows: raise --top, or use --json.")
