"""`tilescope runs`."""

from __future__ import annotations

from typing import Annotated

import typer
from rich import box
from rich.table import Column, Table

from tilescope import wording
from tilescope.cli import common
from tilescope.errors import InputError


def command(
    last: Annotated[int | None, typer.Option(min=1, help="List only the newest so many.")] = None,
    json: common.Json = False,
) -> None:
    """List the stored runs."""
    from tilescope.runs import Store

    store = Store()
    rows, warnings = [], []
    for run in store.runs()[-(last or 0) :]:
        try:
            rows.append(
                {
                    "run": run.id,
                    "folder": run.folder,
                    "status": run.status,
                    "title": run.request.title,
                    "toolchain": run.request.toolchain,
                    "started": run.record.get("started"),
                    "knobs": dict(run.knobs),
                    "changes": run.changes,
                    "figures": run.figures,
                }
            )
        except InputError as error:
            warnings.append(str(error))
    common.warn(warnings)
    if json:
        common.print_json({"runs": rows, "warnings": warnings})
    elif not rows:
        common.out.print(f"No runs in {store.root} yet. Try: tilescope compile example:encoder")
    else:
        numbers = (Column(title, justify="right", no_wrap=True) for title in ("PCC", "Inputs/s"))
        texts = (Column(title, overflow="fold") for title in ("Model or command", "Knobs"))
        table = Table("Run", Column("Status", no_wrap=True), *numbers, *texts, box=box.SIMPLE_HEAD)
        table.caption = "PCC is simulated and inputs/s estimated."
        for run in (store.get(str(row["run"])) for row in rows):
            figures = run.figures
            shown = (wording.figure(k, figures[k]) if k in figures else "" for k in ("pcc", "inputs_per_s"))
            table.add_row(run.id, common.status_text(run.status_word), *shown, run.request.title, run.changes)
        common.out.print(table, soft_wrap=False)
