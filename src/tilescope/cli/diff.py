"""`tilescope diff`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.table import Column, Table

from tilescope import wording
from tilescope.cli import common
from tilescope.cli.inside_table import print_table, records

if TYPE_CHECKING:
    from tilescope.analysis.comparing import Comparison

_SIDE = "A run's number, `last`, or a file or folder."
_COMPILE = "Where {} holds several compiles, one's number or a part of its test's name."


def command(
    before: Annotated[str, typer.Argument(help=_SIDE)],
    after: Annotated[str, typer.Argument(help=_SIDE)] = "last",
    top: Annotated[int, typer.Option(min=0, help="How many of the most changed ops to print.")] = 15,
    before_compile: Annotated[str | None, typer.Option(metavar="N", help=_COMPILE.format("BEFORE"))] = None,
    after_compile: Annotated[str | None, typer.Option(metavar="N", help=_COMPILE.format("AFTER"))] = None,
    json: common.Json = False,
) -> None:
    """Compare two runs or reports: knobs, headline figures, and each op."""
    from tilescope.runs.comparing import Side, compare

    found = compare(Side.of(before).of_compile(before_compile), Side.of(after).of_compile(after_compile))
    common.warn(found.warnings)
    if json:
        tables = {"knobs": found.knobs, "figures": found.figures, "ops": found.ops}
        tables |= {} if found.zones is None else {"zones": found.zones}
        common.print_json(
            {
                "before": {"title": found.before.title, "status": found.before.status},
                "after": {"title": found.after.title, "status": found.after.status},
                "setup": [dict(zip(("what", "before", "after"), row, strict=True)) for row in found.setup],
                **{key: records(table) for key, table in tables.items()},
                "texts": found.texts,
                "warnings": found.warnings,
            }
        )
        return
    common.out.print("\n".join(found.summary()))
    if top and len(found.changed_ops):
        common.out.print(_table(found, top), soft_wrap=False)
    if top and found.zones is not None:
        print_table(found.zones.drop(columns=["count_before", "count_after"]), top)
    for title, diff in found.texts.items():
        common.out.print(f"\n{title}\n{diff}")


def _table(found: Comparison, top: int) -> Table:
    columns = (Column(field.heading, justify="right") for field in found.numbers)
    ops = found.changed_ops.head(top).to_dict("records")
    names = [[each for each in (op["name"], op.get("module")) if isinstance(each, str)] for op in ops]
    longest = max(len(line) for lines in names for line in lines)
    first = Column("Op", overflow="fold", width=min(longest, common.out.width // 3))
    table = Table(first, *columns, Column("What else", overflow="fold"), box=box.SIMPLE_HEAD)
    for op, lines in zip(ops, names, strict=True):
        moves = (
            wording.transition(field.write_cell, op[f"{field.name}_before"], op[f"{field.name}_after"])
            for field in found.numbers
        )
        words = (op["state"] != "changed" and op["state"], op["note"], op["settings"])
        table.add_row("\n".join(lines), *moves, ": ".join(word for word in words if isinstance(word, str)))
    return table
