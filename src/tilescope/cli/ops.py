"""`tilescope ops`."""

from __future__ import annotations

import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tilescope.cli import common
from tilescope.errors import InputError
from tilescope.terminal import with_flags, write

if TYPE_CHECKING:
    from tilescope.model.report import Report


def _for_profiles(name: str, description: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=description, metavar=metavar, rich_help_panel="TT-NN profiles")


def command(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="Netlists, reports, profiles, logs, their folders, or a run's number."
        ),
    ],
    top: Annotated[int, typer.Option(min=0, metavar="N", help="Show the N slowest ops; 0 shows all.")] = 40,
    sort: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Order by a JSON key, such as pcc, worst first.")
    ] = None,
    module: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="Keep the ops of these modules, such as `'*.mlp.*'`."),
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write every row and column here.")] = None,
    compile_: common.WhichCompile = None,
    json: common.Json = False,
    arch: Annotated[
        str | None,
        _for_profiles("--arch", "wormhole, blackhole, p100, bh20 or n1. Inferred if left out.", "NAME"),
    ] = None,
    start_signpost: Annotated[
        str | None, _for_profiles("--start-signpost", "Start after this one.", "LABEL")
    ] = None,
    end_signpost: Annotated[
        str | None, _for_profiles("--end-signpost", "End before this one.", "LABEL")
    ] = None,
    ignore_signposts: Annotated[bool, _for_profiles("--ignore-signposts", "Take the whole capture.")] = False,
    no_merge_devices: Annotated[
        bool, _for_profiles("--no-merge-devices", "A row for each op and chip.")
    ] = False,
    like_tt_perf_report: Annotated[
        bool, _for_profiles("--like-tt-perf-report", "Use tt-perf-report's defaults and arithmetic.")
    ] = False,
) -> None:
    """List the ops of a compile or a profile: time, cores, memory, formats and accuracy.

    Exits with 1 if a log among the files tells of a failure.
    """
    from tilescope.analysis.extremes import worst_first
    from tilescope.analysis.modules import ops_within
    from tilescope.cli.ops_table import print_report
    from tilescope.explaining import tells_of_failure
    from tilescope.io.export import csv_pieces
    from tilescope.io.files import write_atomic
    from tilescope.readers.profiler import Profile, ProfileOptions
    from tilescope.readers.pybuda.compiles import Compiles
    from tilescope.runs import Store, open_paths
    from tilescope.runs.opening import find_run

    options = ProfileOptions(
        arch, ignore_signposts, start_signpost, end_signpost, not no_merge_devices, like_tt_perf_report
    )
    choices = {} if options == ProfileOptions() else dataclasses.asdict(options)
    chosen: dict[str, Any] = {} if compile_ is None else {"compile": compile_}
    run = find_run(paths[0], Store()) if len(paths) == 1 else None
    report = open_paths(*([run.folder] if run else paths), **choices, **chosen)
    warnings = list(report.warnings)
    if choices and report.part(Profile) is None:
        warnings.append(
            "The options for TT-NN profiles did nothing, since there is no profile among the files."
        )
    if module is not None:
        report = dataclasses.replace(report, ops=ops_within(report.ops, module))
    if sort is not None:
        report = dataclasses.replace(report, ops=worst_first(report.ops, sort))
    if csv is not None:
        if csv.resolve() in {source.resolve() for source in report.sources}:
            raise InputError("is one of the files being read. Give --csv another name.", path=csv)
        if csv.is_dir() or not csv.absolute().parent.is_dir():
            raise InputError("cannot be written. Give --csv a file name in a folder that exists.", path=csv)
        write_atomic(csv, csv_pieces(report.ops))
    if json:
        _print_json(report, warnings)
    else:
        if several := report.part(Compiles):
            write(f"Compile {several.label(several.shown)}\n")
        print_report(report, top=top, sort=sort, unverified=bool(run and run.is_unverified))
    common.warn(warnings)
    # A model's run on a golden device has its own status, and its ops are listed whatever that is.
    if tells_of_failure(report) and not (run and not run.toolchain.runs_user_code):
        raise typer.Exit(common.FINDING)


def _print_json(report: Report, warnings: list[str]) -> None:
    """An op a line, written as it is encoded, since there may be a million."""
    import pandas as pd

    from tilescope.io.export import json_rows
    from tilescope.readers.pybuda.compiles import Compiles

    several = report.part(Compiles)
    figures = {key: dataclasses.asdict(figure) for key, figure in report.figures.items()}
    rest: dict[str, Any] = {
        "warnings": warnings,
        "verdict": report.verdict,
        "findings": report.findings,
        "notes": report.notes,
        "figures": figures,
        "basis": report.basis,
        "compiles": [] if several is None else several.rows(),
    }
    for opening, table in (("{", "ops"), (", ", "edges"), (", ", "events"), (", ", "problems")):
        rows = json_rows(getattr(report, table))
        rows = map(with_flags, rows) if table == "problems" else rows
        sys.stdout.write(f'{opening}"{table}": [')
        sys.stdout.writelines(f"{',' if at else ''}\n {row}" for at, row in enumerate(rows))
        sys.stdout.write("\n]")
    sys.stdout.write(f", {with_flags(next(json_rows(pd.DataFrame([rest])))[1:])}\n")
