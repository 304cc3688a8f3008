"""`tilescope compile`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from tilescope.cli import answers, common
from tilescope.model.figures import figure_text
from tilescope.model.status import Status
from tilescope.wording import percent

if TYPE_CHECKING:
    from tilescope.runs import Run


def command(
    model: common.Model,
    shape: common.Shape = None,
    inputs: common.Inputs = None,
    text: common.InputText = None,
    images: common.InputImages = None,
    min_pcc: common.MinPcc = 0.99,
    timeout: common.Timeout = None,
    knobs: common.KnobsFile = None,
    set_: common.Set = None,
    unset: common.Unset = None,
    override: common.Override = None,
    json: common.Json = False,
) -> None:
    """Compile a model on the golden device, and compare its output with float32."""
    from tilescope.runs import launch

    settings = common.with_overrides(common.gather_knobs(knobs, set_, unset, for_model=True), override)
    request = common.model_request(
        model,
        shape,
        knobs=settings,
        inputs=inputs,
        text=text,
        images=images,
        min_pcc=min_pcc,
        timeout_s=timeout,
    )
    common.warn_of_traps(request)
    run = common.follow(launch(request))
    if json:
        if run.message:
            common.err.print(run.message)
        always = dict.fromkeys(("pcc", "inputs_per_s", "epochs"))
        verified = run.status_word in (Status.PASSED, Status.MISMATCH)
        common.print_json(always | common.run_json(run) | {"verified": verified})
    else:
        _describe(run)
    raise common.exit_for(run)


def _describe(run: Run) -> None:
    from tilescope.analysis.extremes import most_sensitive

    report = run.report
    common.out.print(
        Text.assemble(common.status_text(run.status_word), f"  run {run.id}, {run.request.title}")
    )
    figures = Table.grid(padding=(0, 2), pad_edge=True)
    for key, figure in report.figures.items():
        value = figure_text(key, figure.value, figure.unit)
        basis = "; ".join(filter(None, (figure.basis, figure.checked)))
        figures.add_row(figure.label, Text(value, style="bold"), Text(basis, style="dim"))
    common.out.print(figures)
    answers.describe(report)
    for finding in dict.fromkeys(filter(None, [run.message, *report.findings])):
        common.out.print(finding)
    if len(sensitive := most_sensitive(report)):
        common.out.print(f"Largest errors of an op alone ({report.basis.get('rel_rms_alone')}):")
        table = Table.grid(padding=(0, 2), pad_edge=True)
        for module, op, error in sensitive.itertuples(index=False):
            table.add_row(percent(error), Text(module, style="bold"), Text(op, style="dim"))
        common.out.print(table)
    for note in report.notes:
        common.out.print(note, style="dim")
    common.warn(report.warnings)
    common.out.print(f"See it on the grid: tilescope serve {common.shown_path(run.folder)}")
