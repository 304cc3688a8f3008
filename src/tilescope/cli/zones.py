"""`tilescope zones`."""

from __future__ import annotations

from typing import Annotated

import typer

from tilescope.cli import common
from tilescope.cli.inside_table import print_table, records

_TABLES = {"zones": "zone", "launches": "launch", "cores": "core"}


def command(
    path: Annotated[str, typer.Argument(help="A profile_log_device.csv, or a folder or run that holds one.")],
    by: Annotated[str, typer.Option(metavar="zone|launch|core", help="What each row is.")] = "zone",
    launch: Annotated[
        int | None, typer.Option(metavar="N", help="Only this launch, counting from 1.")
    ] = None,
    zone: Annotated[
        str | None, typer.Option(metavar="NAME", help="The zone to list by core. All kernels if left out.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many rows to print.")] = 30,
    json: common.Json = False,
) -> None:
    """Show where each core's time goes inside an op, from the device profiler's log."""
    from tilescope.inside_ops.zones.cores import conclusions
    from tilescope.runs.inside_ops import check_zone_is_used, log_of, zone_rows

    if not json:
        check_zone_is_used(by, zone)
    log = log_of(path)
    table = zone_rows(log, by, launch, zone)
    sentences = conclusions(log, log.of(launch)) if len(log.zones) else []
    common.warn(log.warnings)
    if json:
        common.print_json(
            {
                **{key: records(zone_rows(log, each, launch, zone)) for key, each in _TABLES.items()},
                **{
                    key: getattr(log, key)
                    for key in ("arch", "clock_mhz", "unpaired_starts", "unpaired_ends")
                },
                "basis": "measured",
                "conclusions": sentences,
                "notes": log.notes,
                "warnings": log.warnings,
            }
        )
    elif len(table):
        common.out.print("\n".join(sentences))
        print_table(table, top)
        common.out.print("\n".join(log.notes), style="dim")
