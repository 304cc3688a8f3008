"""`tilescope tune`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from tilescope.cli import common, searching


def _bound(help_text: str) -> Any:
    return typer.Option(help=help_text, rich_help_panel="Bounds on the model's task")


def command(
    words: searching.Subject,
    min_pcc: common.MinPcc = 0.99,
    max_gain_error: Annotated[
        float, typer.Option(help="How far the output's scale may be from 1. PCC cannot see it.")
    ] = 0.05,
    min_agreement: Annotated[
        float | None, _bound("The lowest share of answers that agree, such as 0.95.")
    ] = None,
    max_kl: Annotated[float | None, _bound("The highest KL divergence from float32, in nats.")] = None,
    max_perplexity_rise: Annotated[float | None, _bound("How far perplexity may rise: 0.02 is 2%.")] = None,
    min_cosine: Annotated[float | None, _bound("The lowest mean cosine of embeddings.")] = None,
    samples: Annotated[int, typer.Option(help="Placements to try. More may find more speed.")] = 80,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The knobs file. By default, in the search's folder.")
    ] = None,
    netlist: common.RealNetlist = None,
    shape: common.Shape = None,
    inputs: common.Inputs = None,
    text: common.InputText = None,
    images: common.InputImages = None,
    unseen_inputs: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Arrays, text or pictures to check the result on.")
    ] = None,
    timeout: common.Timeout = None,
    python: common.Python = None,
    cwd: common.Cwd = None,
    toolchain: common.ToolchainName = None,
    knobs: common.KnobsFile = None,
    set_: common.Set = None,
    unset: common.Unset = None,
    scheduler: searching.Scheduler = None,
    fresh: searching.Fresh = False,
    yes: common.Yes = False,
    json: common.Json = False,
) -> None:
    """Find the fastest per-op formats and fidelity that hold a PCC floor on the golden device.

    For a TT-NN program on ttnn-golden, find the cheapest, by source line.
    """
    from tilescope.runs import toolchains
    from tilescope.search.tune.bounds import TaskBounds
    from tilescope.search.tune.by_line import LineTuning
    from tilescope.search.tune.starting import tuning_for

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
    common.warn_of_traps(request)
    tuning = tuning_for(
        request,
        min_pcc,
        max_gain_error=max_gain_error,
        task_bounds=TaskBounds(min_agreement, max_kl, max_perplexity_rise, min_cosine),
        samples=samples,
        unseen_inputs=unseen_inputs,
        out=out,
        netlist=netlist,
        scheduler=scheduler,
        fresh=fresh,
    )
    searching.follow(tuning)
    run = tuning.run
    if json:
        if not tuning.reached:
            common.err.print(tuning.summary)
        presets = tuning.presets.items()
        common.print_json(
            {
                "reached": tuning.reached,
                "pcc": tuning.pcc,
                "inputs_per_s": tuning.inputs_per_s,
                "gain": run and run.figures.get("gain"),
                "judged_pcc": run and run.judged_pcc,
                "task": run and run.task,
                "unseen_pcc": tuning.unseen_pcc,
                "knobs_file": run and tuning.knobs_file,
                "snippet_file": run and tuning.snippet_file,
                "unmapped": [row._asdict() for row in tuning.hand_off().unmapped] if run else [],
                "command": run and tuning.command,
                "run_folder": run and run.folder,
                "best_preset": tuning.best_preset,
                "speedup": tuning.speedup,
                "presets": {name: {**its.figures, "holds": tuning.holds(its)} for name, its in presets},
                **({"lines": tuning.table.to_dict("records")} if isinstance(tuning, LineTuning) else {}),
                **searching.outcome(tuning),
            }
        )
    else:
        common.out.print(repr(tuning))
        if run:
            common.out.print(f"Knobs file: {common.shown_path(tuning.knobs_file)}")
            common.out.print(f"For {tuning.tunable.snippet_for}: {common.shown_path(tuning.snippet_file)}")
            if tuning.tunable.hand_off:
                common.out.print(f"  {tuning.hand_off().summary}")
            common.out.print(f"Repeat it: {tuning.command}")
            common.out.print(f"See it: tilescope serve {common.shown_path(run.folder)}")
    if run:
        common.warn(tuning.hand_off().warnings)
    raise searching.exit_status(tuning, found=not tuning.reached)
