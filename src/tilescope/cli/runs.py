"""`tilescope runs`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.table import Column, Table

from tilescope import wording
from tilescope.cli import common
from tilescope.errors import InputError
from tilescope.model.figures import SHORT_LABELS
from tilescope.model.schema import FIGURES

if TYPE_CHECKING:
    from tilescope.runs import Store, Summary


def command(
    last: Annotated[int | None, typer.Option(min=1, help="List only the newest so many.")] = None,
    json: common.Json = False,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[WORD]...",
            help="List only runs with all of these in their name, model or command, toolchain, status or "
            "knobs. `starred` and a date such as 2026-03 work too.",
        ),
    ] = None,
) -> None:
    """List the stored runs, or search them."""
    from tilescope.runs import Store

    store, query = Store(), " ".join(words or ())
    summaries = store.summaries()
    found = [summary for summary in summaries if summary.matches(query)][-(last or 0) :]
    warnings = [summary.problem for summary in found if summary.problem]
    common.warn(warnings)
    if json:
        common.print_json({"runs": list(_rows(store, found)), "warnings": warnings})
    elif not summaries:
        common.out.print(f"No runs in {store.root} yet. Try: tilescope compile example:encoder")
    elif not found:
        common.out.print(f"No run matches, of {len(summaries):,}. Try fewer or shorter words.")
    else:
        common.out.print(_table(found), soft_wrap=False)


def _rows(store: Store, summaries: Sequence[Summary]) -> Iterator[dict[str, Any]]:
    runs = {run.id: run for run in store.runs()}
    for summary in summaries:
        with contextlib.suppress(InputError, KeyError):  # It is damaged, or has just been deleted.
            run = runs[summary.id]
            yield {
                "run": run.id,
                "folder": run.folder,
                "name": summary.name,
                "starred": summary.starred,
                "status": run.status,
                "title": summary.title,
                "toolchain": run.request.toolchain,
                "started": run.record.get("started"),
                "knobs": dict(run.knobs),
                "changes": summary.changes,
                "figures": run.figures,
            }


def _table(summaries: Sequence[Summary]) -> Table:
    has_names = any(summary.name for summary in summaries)
    figures = FIGURES["pcc"].title, SHORT_LABELS["inputs_per_s"].capitalize()
    table = Table(
        Column("Run", no_wrap=True),
        *([Column("Name", overflow="fold")] if has_names else []),
        Column("Status", no_wrap=True),
        *(Column(title, justify="right", no_wrap=True) for title in figures),
        *(Column(title, overflow="fold") for title in ("Model or command", "Knobs")),
        box=box.SIMPLE_HEAD,
        collapse_padding=has_names,
        caption="PCC is simulated and inputs/s estimated.",
    )
    for run in summaries:
        table.add_row(
            f"{run.id} ★" if run.starred else run.id,
            *([run.name] if has_names else []),
            common.status_text(run.status),
            "" if run.pcc is None else wording.pcc(run.pcc),
            "" if run.inputs_per_s is None else wording.number(run.inputs_per_s),
            run.title,
            run.changes,
        )
    return table
