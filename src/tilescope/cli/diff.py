"""`tilescope diff`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.table import Column, Table

from tilescope import wording
from tilescope.cli import common

if TYPE_CHECKING:
    import pandas as pd

_SIDE = "A run's number, `last`, or a file or folder."


def command(
    before: Annotated[str, typer.Argument(help=_SIDE)],
    after: Annotated[str, typer.Argument(help=_SIDE)] = "last",
    top: Annotated[int, typer.Option(min=0, help="How many of the most changed ops to print.")] = 15,
    json: common.Json = False,
) -> None:
    """Compare two runs or reports: knobs, headline figures, and each op."""
    from tilescope.runs.comparing import compare

    found = compare(before, after)
    common.warn(found.warnings)
    if json:
        tables = {"knobs": found.knobs, "figures": found.figures, "ops": found.ops}
        common.print_json(
            {
                "before": {"title": found.before.title, "status": found.before.status},
                "after": {"title": found.after.title, "status": found.after.status},
                "setup": [dict(zip(("what", "before", "after"), row, strict=True)) for row in found.setup],
                **{
                    key: t.astype(object).where(t.notna(), None).to_dict("records")
                    for key, t in tables.items()
                },
                "texts": found.texts,
                "warnings": found.warnings,
            }
        )
        return
    common.out.print("\n".join(found.summary()))
    if top and len(found.changed_ops):
        common.out.print(_table(found.changed_ops.head(top)), soft_wrap=False)
    for title, diff in found.texts.items():
        common.out.print(f"\n{title}\n{diff}")


def _table(ops: pd.DataFrame) -> Table:
    numbers = [each for each in wording.COMPARED if f"{each[0]}_after" in ops]
    if "limiter_cycles_after" in ops:
        numbers = [each for each in numbers if each[0] != "cycles"]
    columns = (Column(title, justify="right") for _, title, _ in numbers)
    table = Table(Column("Op", overflow="fold"), *columns, "What else", box=box.SIMPLE_HEAD)
    for op in ops.to_dict("records"):
        moves = (
            wording.transition(write, op[f"{key}_before"], op[f"{key}_after"]) for key, _, write in numbers
        )
        words = (op["state"] != "changed" and op["state"], op["note"], op["settings"])
        table.add_row(op["name"], *moves, ": ".join(word for word in words if isinstance(word, str)))
    return table
