"""`tilescope bisect`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from tilescope.cli import common, searching
from tilescope.errors import InputError

_FAILING = "What counts as failing (by default, not passing)"


def _sign(metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=_FAILING)


def command(
    words: searching.Subject,
    good: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Knobs that pass. By default, none.")
    ] = None,
    bad: Annotated[Path | None, typer.Option(metavar="FILE", help="Knobs that fail.")] = None,
    fusing: Annotated[
        bool, typer.Option("--fusing", help="Narrow the fusing window, not the knobs.")
    ] = False,
    nodes: Annotated[
        int | None, typer.Option(metavar="N", help="With --fusing and a command: its graph's nodes, or more.")
    ] = None,
    exit_status: Annotated[int | None, _sign("N", "This exit status.")] = None,
    pattern: Annotated[str | None, _sign("REGEX", "A line of the output that matches.")] = None,
    min_pcc: Annotated[float | None, _sign("P", "A PCC below this.")] = None,
    hang: Annotated[bool, _sign(None, "A hang, or meeting the time limit.", "--hang")] = False,
    fails_if: Annotated[list[str] | None, _sign("FIGURE>X", "A bound on any figure. Repeatable.")] = None,
    repeats: Annotated[int, _sign("N", "For a flaky failure: pass only after N runs in a row.")] = 1,
    shape: common.Shape = None,
    inputs: common.Inputs = None,
    text: common.InputText = None,
    images: common.InputImages = None,
    timeout: common.Timeout = None,
    python: common.Python = None,
    cwd: common.Cwd = None,
    toolchain: common.ToolchainName = None,
    knobs: common.KnobsFile = None,
    set_: common.Set = None,
    unset: common.Unset = None,
    scheduler: searching.Scheduler = None,
    between: searching.Between = None,
    fresh: searching.Fresh = False,
    yes: common.Yes = False,
    json: common.Json = False,
) -> None:
    """Find the smallest set of knob changes that still fails. Exit status 1 means that it was found."""
    from tilescope.runs import toolchains
    from tilescope.search.bisect.failures import Failure
    from tilescope.search.bisect.fusing_window import FusingBisection
    from tilescope.search.bisect.knobs import KnobBisection, bisection
    from tilescope.search.engine.search import Options

    if bad is None and not fusing:
        raise InputError("Give the knobs that fail as --bad FILE, or ask for --fusing.")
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
    request = request.replace(knobs=common.gather_knobs(knobs, set_, unset, ask=ask, request=request))
    ends = [common.gather_knobs(file, None, None, ask=ask) if file else None for file in (good, bad)]
    failure = Failure(
        exit_status=exit_status, pattern=pattern, min_pcc=min_pcc, hang=hang, fails_if=fails_if or ()
    )
    options = Options(scheduler=scheduler, between=between, fresh=fresh)
    search = bisection(request, ends[0], ends[1], failure, repeats, fusing, nodes, **options)
    searching.follow(search)
    if json:
        found: dict[str, Any] = {"knobs": search.knobs, "failing": search.failing and search.failing.folder}
        if isinstance(search, KnobBisection):
            found |= {"changes": list(map(vars, search.changes)), "differences": len(search.differences)}
        elif isinstance(search, FusingBisection):
            found |= {"window": search.window, "ops": search.ops, "op": search.op}
        common.print_json(found | searching.outcome(search))
    else:
        common.out.print(search.summary)
        if search.failing:
            common.out.print(f"See it fail: tilescope serve {common.shown_path(search.failing.folder)}")
    raise searching.exit_status(search, found=True)
