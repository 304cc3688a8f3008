"""A TT-NN program's own text on the page: the lines around a call, and its overrides as code."""

from __future__ import annotations

import textwrap

from markupsafe import Markup

from tilescope.model.report import Report
from tilescope.readers.program.calls import ProgramRun
from tilescope.runs.hand_off import hand_off
from tilescope.views.kit import markup
from tilescope.views.kit.markup import h
from tilescope.workbench import Workbench

_REACH = 2
_MOST_LINES = 30


def lines_around(report: Report, op: str) -> Markup | None:
    program = report.part(ProgramRun)
    call = program.by_name.get(op) if program else None
    if program is None or call is None or call.form.line is None:
        return None
    if not (lines := program.lines_around(call, _REACH)[:_MOST_LINES]):
        return h("p.muted.small", f"The text of {call.source} is not with this run.")
    texts = textwrap.dedent("\n".join(text for _, text in lines)).split("\n")
    own = range(call.form.line, (call.form.end_line or call.form.line) + 1)
    rows = (
        h("div.call" if number in own else "div", h("span.muted", number), text)
        for (number, _), text in zip(lines, texts, strict=True)
    )
    return h("div.source.mono", h("div", rows))


def changes_as_code(bench: Workbench) -> Markup | None:
    """What the overrides changed in the run on show, to copy into the program."""
    run = bench.current
    if run is None or not run.exists or run.toolchain.tunable is None or not bench.report.fills("overridden"):
        return None
    text = hand_off(run).text
    return h(
        "div.row.changes",
        h(
            "details.grow",
            h("summary", "Overrides changed this run. To keep that, edit the program."),
            h("pre", text, style="max-height: 160px"),
            style="padding-top: 4px",
        ),
        markup.copy_button(f"Copy as {run.toolchain.tunable.snippet_for} code", text),
        style="align-items: start",
    )
