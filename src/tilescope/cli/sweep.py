"""`tilescope sweep`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.table import Column, Table

from tilescope.cli import common, searching
from tilescope.errors import InputError
from tilescope.model.figures import figure_text
from tilescope.model.status import Status

if TYPE_CHECKING:
    from tilescope.search.sweep.search import Sweep

_SHOWN_FIGURES = 3


def command(
    words: searching.Subject,
    vary: Annotated[
        list[str],
        typer.Option(
            metavar="NAME=a,b,c",
            help="A knob, or a {NAME} in the command, and its values: `unset`, `1..8:2` and JSON lists too.",
        ),
    ],
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="Run N points of the grid, not all.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the sample.")] = 0,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the table.")] = None,
    shape: common.Shape = None,
    inputs: common.Inputs = None,
    text: common.InputText = None,
    images: common.InputImages = None,
    min_pcc: common.MinPcc = 0.99,
    timeout: common.Timeout = None,
    python: common.Python = None,
    cwd: common.Cwd = None,
    toolchain: common.ToolchainName = None,
    knobs: common.KnobsFile = None,
    set_: common.Set = None,
    unset: common.Unset = None,
    jobs: searching.Jobs = None,
    scheduler: searching.Scheduler = None,
    between: searching.Between = None,
    fresh: searching.Fresh = False,
    yes: common.Yes = False,
    json: common.Json = False,
) -> None:
    """Run every combination of some knobs' values, or a sample. A killed sweep resumes."""
    from tilescope.runs import toolchains
    from tilescope.search.engine.search import Options
    from tilescope.search.sweep.axes import parse_axes
    from tilescope.search.sweep.search import Sweep

    if csv and (csv.is_dir() or not csv.parent.is_dir()):
        raise InputError("cannot be written. Name a file in a folder that exists.", path=csv)
    request = searching.request_for(
        words,
        shape,
        inputs=inputs,
        text=text,
        images=images,
        timeout_s=timeout,
        python=python,
        cwd=cwd,
        toolchain=toolchain,
    )
    ask = toolchains.choose(request).runs_user_code and not yes
    settings = common.gather_knobs(knobs, set_, unset, ask=ask, request=request)
    request = request.replace(knobs=settings, min_pcc=min_pcc)
    common.warn_of_traps(request)
    options = Options(jobs=jobs, scheduler=scheduler, between=between, fresh=fresh)
    sweep = Sweep(request, parse_axes(vary), sample=sample, seed=seed, **options)
    searching.follow(sweep)
    if json:
        hangs = {finding: [point.number for point in points] for finding, points in sweep.hangs.items()}
        common.print_json(
            {"points": sweep.rows(), "total": sweep.total, "counts": sweep.counts, "hangs": hangs}
            | searching.outcome(sweep)
        )
    else:
        _describe(sweep)
    if csv:
        from tilescope.io.export import to_csv

        csv.write_bytes(to_csv(sweep.table).encode())
    raise searching.exit_status(sweep, found=sweep.counts[Status.PASSED] < sweep.total)


def _describe(sweep: Sweep) -> None:
    from tilescope.search.sweep.axes import heading

    keys = [key for at, key in enumerate(sweep.figures) if at < _SHOWN_FIGURES or key in ("kl", "perplexity")]
    front = sweep.pareto()
    axes = (Column(heading(name), overflow="fold") for name in sweep.axes)
    figures = (Column(key, justify="right", no_wrap=True) for key in keys)
    columns = Column(""), *axes, Column("status", no_wrap=True), *figures, Column("run")
    table = Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for point in sweep.points:
        found = point.run.figures
        table.add_row(
            "*" if point in front else "",
            *("unset" if text is None else text for text in point.values.values()),
            common.status_text(point.run.status),
            *(figure_text(key, found[key]) if key in found else "" for key in keys),
            point.run.id,
        )
    common.out.print(table, soft_wrap=False)
    if front and (pair := sweep.trade_off):
        basis = "" if sweep.toolchain.needs_card else " PCC is simulated and inputs/s estimated."
        common.out.print(f"* No other point is better on both {pair[0]} and {pair[1]}.{basis}", style="dim")
    common.out.print(sweep.summary)
    for finding, points in sweep.hangs.items():
        common.out.print(f"  {len(points)} hung: {finding}")
    common.out.print(f"See one: tilescope serve {common.shown_path(sweep.folder / 'runs')}/RUN")
