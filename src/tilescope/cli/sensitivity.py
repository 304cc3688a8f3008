"""`tilescope sensitivity`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from tilescope import wording
from tilescope.cli import common
from tilescope.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_COSTLIEST = 5


def command(
    run: Annotated[str, typer.Argument(help="A golden run's number, name or folder, or `last`.")] = "last",
    data_format: Annotated[
        str, typer.Option("--format", metavar="NAME", help="The format to try.")
    ] = "Bfp4_b",
    of: Annotated[
        str, typer.Option(metavar="WHAT", help="Round the `weights`, or the `outputs`.")
    ] = "weights",
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write every cell here.")] = None,
    json: common.Json = False,
) -> None:
    """Map layers against kinds of op, by what each would cost the model's output at one format."""
    from rich.progress import MofNCompleteColumn, Progress

    from tilescope.io.export import csv_pieces
    from tilescope.io.files import write_atomic
    from tilescope.runs.opening import require_run
    from tilescope.runs.sensitivity import SensitivityMap

    if csv and (csv.is_dir() or not csv.absolute().parent.is_dir()):
        raise InputError("cannot be written. Give --csv a file name in a folder that exists.", path=csv)
    found = SensitivityMap(require_run(run), data_format, of)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=common.err, transient=True, disable=not common.err.is_terminal) as bar:
        task = bar.add_task("Mapping", total=None)
        try:
            found.compute(lambda done, total: bar.update(task, completed=done, total=total))
        except KeyboardInterrupt:
            common.warn(["Stopped after {:,} of {:,} cells.".format(*found.counts)])
    table = found.table
    if csv:
        write_atomic(csv, csv_pieces(table))
    if json:
        asked = {"run": found.run.id, "format": found.data_format, "of": found.of, "basis": "simulated"}
        common.print_json(asked | {"cells": table.to_dict("records")})
    elif len(table):
        _print_map(table)
        common.out.print(found.basis, style="dim")


def _print_map(table: pd.DataFrame) -> None:
    from tilescope.analysis.sensitivity import arranged

    layout, costliest = arranged(table), table.dropna(subset="rel_rms").nlargest(_COSTLIEST, "rel_rms")

    def cell(row: int | None) -> Text:
        if row is None or math.isnan(table.at[row, "rel_rms"]):
            return Text()
        return Text(
            wording.percent(table.at[row, "rel_rms"]), style="bold red" if row in costliest.index else ""
        )

    # A terminal has room for only some kinds side by side.
    kind_width = max(len(step) for kind in layout.kinds for step in [*kind.split("."), "0.001%"]) + 3
    side_by_side = max((common.out.width - max(map(len, layout.layers))) // kind_width, 1)
    for start in range(0, len(layout.kinds), side_by_side):
        kinds, grid = layout.kinds[start : start + side_by_side], Table("", box=None, pad_edge=False)
        for kind in kinds:
            grid.add_column(Text(kind.replace(".", ".\n")), justify="right")
        for layer in layout.layers:
            if any((layer, kind) in layout.rows for kind in kinds):
                grid.add_row(Text(layer), *(cell(layout.rows.get((layer, kind))) for kind in kinds))
        common.out.print(grid)
        common.out.print()
    for title, rows in (("Outside the layers", layout.others), ("Costliest", costliest.index)):
        lines = Table.grid(padding=(0, 2), pad_edge=True)
        for row in rows:
            name = next(iter(table.loc[row, ["module", "op"]].dropna()))
            lines.add_row(cell(row), Text(name), f"saves {wording.size(table.at[row, 'saved_bytes'])}")
        if len(rows):
            common.out.print(title, style="bold")
            common.out.print(lines)
