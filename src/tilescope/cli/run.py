"""`tilescope run`."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from tilescope.cli import common
from tilescope.errors import InputError
from tilescope.model.figures import figure_text

if TYPE_CHECKING:
    from tilescope.runs import Request, Run


def command(
    words: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="Such as: -- pytest tests/test_bert.py")
    ],
    timeout: common.Timeout = None,
    python: common.Python = None,
    cwd: common.Cwd = None,
    toolchain: common.ToolchainName = None,
    min_pcc: Annotated[
        float | None, typer.Option(help="With no card: also fail the run if a result's PCC is below this.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Start from a preset of the knob editor, such as `dumps`."),
    ] = None,
    knobs: common.KnobsFile = None,
    set_: common.Set = None,
    unset: common.Unset = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Show progress in place of the output.")
    ] = False,
    yes: common.Yes = False,
    json: common.Json = False,
) -> None:
    """Run your own command under knobs, and keep what PyBuda or tt-metal leaves behind.

    With --toolchain ttnn-golden, a TT-NN program runs with no card.
    """
    from tilescope.explaining import problem_rows
    from tilescope.runs import Request, launch

    request = Request(command=tuple(words), toolchain=toolchain, timeout_s=timeout, python=python, cwd=cwd)
    request = request.replace(knobs=common.gather_knobs(knobs, set_, unset, ask=not yes, request=request))
    if preset is not None:
        request = _with_preset(request, preset)
    if min_pcc is not None:
        request = _with_floor(request, min_pcc)
    common.warn_of_traps(request)
    job = launch(request, on_output=None if quiet else _echo)
    try:
        run = common.follow(job) if quiet else job.result()
    except KeyboardInterrupt:
        job.cancel()
        run = job.result()

    if json:
        asked = {"toolchain": run.request.toolchain, "knobs": run.knobs, "inherited": run.inherited}
        found = {"warnings": run.report.warnings, "problems": problem_rows(run.report)}
        common.print_json(common.run_json(run) | asked | found)
    else:
        _describe(run)
    raise common.exit_for(run)


def _with_preset(request: Request, name: str) -> Request:
    """The start of a name will do. What the preset unsets keeps any value that the shell gives it."""
    from tilescope.knobs import Settings, combine
    from tilescope.runs import toolchains

    toolchain = toolchains.choose(request)
    catalogues = toolchain.catalogues(request.interpreter)
    presets = [preset for catalogue in catalogues for preset in catalogue.presets]
    found = [preset for preset in presets if preset.name.lower().startswith(name.lower().replace("-", " "))]
    found = [preset for preset in presets if preset.name.lower() == name.lower()] or found
    if len(found) != 1:
        known = ", ".join(preset.name for preset in presets) or "none. Is --toolchain right?"
        raise InputError(f"{name!r} does not name one preset. The presets of {toolchain.name} are: {known}")
    of_shell = {
        knob: os.environ.get(knob)
        for knob, text in found[0].settings.items()
        if text is None and toolchain.preset.get(knob)
    }
    knobs = combine(Settings({**found[0].settings, **of_shell}), request.knobs, catalogues)
    return request.replace(toolchain=toolchain.name, knobs=knobs)


def _with_floor(request: Request, min_pcc: float) -> Request:
    from tilescope.knobs import Settings
    from tilescope.runs import toolchains

    toolchain = toolchains.choose(request)
    if not toolchain.checks_accuracy:
        raise InputError(f"--min-pcc needs a toolchain that checks accuracy, and {toolchain.name} does not.")
    checking = Settings(toolchain.tunable.exact if toolchain.tunable else {})
    return request.replace(min_pcc=min_pcc, knobs=checking.changed(request.knobs))


def _echo(text: str) -> None:
    """The run goes on, and its log is kept, even if nobody reads the output any more."""
    with contextlib.suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()


def _describe(run: Run) -> None:
    report, request = run.report, run.request
    common.out.print(Text.assemble(common.status_text(run.status_word), f"  run {run.id}, {request.title}"))
    gathered = dict.fromkeys(path.name for path in sorted(run.files.rglob("*")) if path.is_file())
    rows = {
        "Toolchain": request.toolchain,
        "Knobs": " ".join(f"{name}={text}" for name, text in run.knobs.items() if text is not None),
        "Unset": " ".join(name for name, text in run.knobs.items() if text is None),
        "Inherited": " ".join(f"{name}={text}" for name, text in run.inherited.items()),
        "No effect": " ".join(run.ignored_knobs),
        "Gathered": ", ".join(gathered),
    }
    for key, figure in report.figures.items():
        rows[figure.label] = f"{figure_text(key, figure.value, figure.unit)}, {figure.basis}"
    width = max(map(len, rows))
    for label, text in rows.items():
        if text:
            common.out.print(Text.assemble((f"  {label:{width}}  ", "dim"), text))
    message = run.message or ""
    for finding in filter(None, [message, *(text for text in report.findings if text not in message)]):
        common.out.print(finding)
    common.warn(report.warnings)
    if report.findings and report.problems["remedies"].notna().any():
        common.out.print(f"What to try: tilescope explain {common.shown_path(run.folder)}")
    common.out.print(f"See it: tilescope serve {common.shown_path(run.folder)}")
