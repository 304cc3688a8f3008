"""`tilescope noc`."""

from __future__ import annotations

from typing import Annotated

import typer

from tilescope.cli import common
from tilescope.cli.inside_table import print_table, records


def command(
    path: Annotated[
        str, typer.Argument(help="A NoC trace or a netlist, or a folder or run that holds them.")
    ],
    by: Annotated[str, typer.Option(metavar="link|tile|transfer|floor", help="What each row is.")] = "link",
    trace: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Of several traces, a part of one's file name.")
    ] = None,
    epoch: Annotated[int | None, typer.Option(metavar="N", help="Of a netlist, the epoch.")] = None,
    device: Annotated[int | None, typer.Option(metavar="N", help="The chip, of several.")] = None,
    arch: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="wormhole_b0 or blackhole, if the trace leaves it open."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many rows to print.")] = 15,
    json: common.Json = False,
) -> None:
    """Show the load on each link of the NoC, from a trace or estimated for an epoch of a netlist."""
    from tilescope.runs.inside_ops import traffic_of, traffic_rows

    traffic = traffic_of(path, trace, epoch, device, arch)
    table = traffic_rows(traffic, by)
    common.warn(traffic.warnings)
    if json:
        kinds = dict.fromkeys(("link", "tile", "floor", by))
        common.print_json(
            {
                **{f"{each}s": records(traffic_rows(traffic, each)) for each in kinds},
                "arch": traffic.plan.arch,
                **{
                    key: getattr(traffic, key)
                    for key in ("title", "basis", "span_cycles", "notes", "warnings")
                },
                "conclusions": traffic.conclusions(),
            }
        )
        return
    common.out.print("\n".join([f"{traffic.title}, on {traffic.plan.title}", *traffic.conclusions()]))
    print_table(table, top)
    common.out.print("\n".join(traffic.notes), style="dim")
