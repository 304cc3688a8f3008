"""One self-contained HTML page, to attach to a bug report. It needs no Python and no network."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from tilescope import __version__
from tilescope.errors import InputError
from tilescope.io.files import write_atomic
from tilescope.model.report import Report
from tilescope.model.schema import UNITS
from tilescope.netlist import Deadlock, Simulation
from tilescope.runs import Run
from tilescope.runs.archives import without_homes
from tilescope.runs.request import DEFAULT_MIN_PCC
from tilescope.sharing.outgoing import secret_warnings, secrets_in_report
from tilescope.views.export.boards import MAX_BOARDS, placement_boards, watcher_boards
from tilescope.views.kit import markup, theme
from tilescope.views.kit.columns import Column, every_column, filled, known
from tilescope.views.kit.filtering import HINT, RowFilter
from tilescope.views.kit.markup import h
from tilescope.views.shell.headline import figure_tiles
from tilescope.views.tabs import op_perf, precision
from tilescope.views.tabs.op_table import ALL_COLUMNS, op_columns
from tilescope.views.tabs.watcher import panels
from tilescope.watcher import Finding
from tilescope.workbench import Workbench

MAX_ROWS = 3000
_LOG_BYTES = 20_000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


def save_report(subject: Workbench | Run | Report, path: str | os.PathLike[str]) -> None:
    """Write `subject` to `path` as one HTML file: findings, a grid and the tables. Warns of secrets in it."""
    page = report_html(bench := Workbench.showing(subject))
    for warning in secret_warnings(secrets_in_report(page, bench.runs_on_show)):
        warnings.warn(warning, stacklevel=2)
    write_atomic(Path(path).expanduser(), page)


def report_html(bench: Workbench, *, with_baseline: bool = True) -> bytes:
    report, run = bench.report, bench.current
    if run is None and not (report.sources or report.parts):
        raise InputError("There is nothing to report. Run something, or open a file.")
    title = run.request.title if run else ", ".join(path.name for path in report.sources[:4])
    status = run.status_word if run else report.verdict
    before = bench.baseline.figures if with_baseline and bench.has_baseline else {}
    finding, simulation = report.part(Finding), report.part(Simulation)
    tables: dict[str, Sequence[Column]] = {"Op perf": op_perf.COLUMNS}
    if report.fills("out_format", "pcc"):
        tables["Precision"] = _precision_columns(run.request.min_pcc if run else DEFAULT_MIN_PCC)

    boards, details, start = watcher_boards(finding) if finding else ([], {}, None)
    boards += placement_boards(report)
    drawn = report.ops[report.ops["name"].isin({cell["key"] for board in boards for cell in board["cells"]})]
    described = {each.name: each for columns in tables.values() for each in filled(report.ops, columns)}
    for _, op in drawn.astype(object).iterrows():
        rows = ((c.title, c.write(op[c.name])) for c in described.values() if known(op[c.name]))
        details[op["name"]] = str(markup.facts(rows))

    frames = {"Cores to look at": finding.table()} if finding and finding.suspects else {}
    frames |= report.tables | ({"Events": report.events} if len(report.events) else {})
    messages = dict.fromkeys(filter(None, [run and run.message, *report.findings]))
    body = h(
        "div.stack",
        h("div.row", h("h1", title), status and markup.status_badge(status)),
        h("div.figures", figure_tiles(report.figures, before, status)),
        run and h("p.muted", f"Run {_named(run)}", before and f", against run {_named(bench.baseline, run)}"),
        [markup.banner(markup.status_tone(status or "unknown"), markup.prose(text)) for text in messages],
        [markup.banner("warn", markup.prose(text)) for text in report.warnings],
        boards and _map(boards, bench.colour_by),
        finding and h("div.stack", panels.finding_panel(finding, [], with_headline=not messages)),
        simulation and simulation.deadlock and _waits(simulation.deadlock),
        [_table(name, report.ops, columns, report) for name, columns in tables.items() if len(report.ops)],
        [_table(name, frame, every_column(frame), report) for name, frame in frames.items()],
        run and _run_facts(run),
        report.notes and h("h3", "About these numbers"),
        [h("p.muted", markup.prose(note)) for note in report.notes],
        h("p.muted", f"Written by Tilescope {__version__}. Home folders are shown as ~."),
        style="gap: 12px",
    )
    css = (
        theme.asset("tokens.css").replace(":host", ":root")
        + theme.asset("html.css")
        + theme.asset("report.css")
    )
    head = (
        h("meta", charset="utf-8"),
        h("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        h("title", f"Tilescope: {title}"),
        h("style", Markup(css)),
    )
    scripts = (
        _json_script({"boards": boards, "details": details, "start": bench.op or start}, id="data"),
        h("script", Markup(theme.asset("filter.js") + theme.asset("report.js"))),
    )
    page = h("html", h("head", head), h("body.root", body, scripts), lang="en")
    return without_homes(f"<!doctype html>\n{page}".encode(errors="replace"))


def _json_script(data: object, **attributes: str) -> Markup:
    # With every < escaped, no text in the data can close the script element.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return h("script", Markup(text), type="application/json", **attributes)


def _precision_columns(floor: float) -> list[Column]:
    """The app has a switch for the error that an op makes alone. Here it is one more column."""
    columns = list(precision.columns("", floor, True))
    after_error = [each.name for each in columns].index("gain")
    return [*columns[:after_error], *op_columns("rel_rms_alone"), *columns[after_error:]]


def _waits(deadlock: Deadlock) -> list[Markup]:
    return [
        h("h2", "The cycle of waits (simulated)"),
        h("ol", (h("li", wait.reason) for wait in deadlock.cycle)),
    ]


def _named(run: Run, beside: Run | None = None) -> str:
    other = f"{run.request.title}, " if beside and beside.request.title != run.request.title else ""
    return f"{run.id} ({other}{run.changes or 'default knobs'})"


def _map(boards: list[dict[str, Any]], colour_by: str) -> list[Any]:
    modes = dict.fromkeys(mode for board in boards for mode in board["legends"])
    titles = dict(enumerate(board["title"] for board in boards))
    controls = h(
        "div.row",
        markup.select("Grid", titles, 0, id="board"),
        markup.field("Colour by", markup.select("Colour by", list(modes), colour_by, id="mode")),
        len(boards) >= MAX_BOARDS and h("span.muted", f"Only the first {MAX_BOARDS} grids are included."),
    )
    grid = h("div.stack", h("div", id="cells"), h("div", id="legend"))
    return [controls, h("div.map", grid, h("div.card.stack", id="details"))]


def _table(title: str, frame: pd.DataFrame, columns: Sequence[Column], report: Report) -> Markup:
    columns, is_ops = filled(frame, columns), frame is report.ops
    kept, cut = frame, None
    if len(frame) > MAX_ROWS:
        timed = is_ops and frame["duration_us"].notna().any()
        kept = frame.nlargest(MAX_ROWS, "duration_us").sort_index() if timed else frame.head(MAX_ROWS)
        cut = f"The {'slowest' if timed else 'first'} {MAX_ROWS:,} of {len(frame):,} rows."

    # Columns that are not on show can be filtered too, but lists of shapes and grids would swell the file.
    on_show = {each.name for each in columns}
    filtered = [name for name in kept if name in on_show or kept[name].map(pd.api.types.is_scalar).all()]

    def cell(column: Column, value: Any) -> Markup:
        if not known(value):
            return h("td")
        return h("td", column.write(value), data_number=str(value) if pd.api.types.is_number(value) else None)

    def heading(column: Column) -> Markup:
        basis = is_ops and report.basis.get(column.name)
        return h(
            "th",
            column.title,
            basis and h("div.small", basis, style="pointer-events: none"),
            title=column.tip,
            style="text-align: right" if pd.api.types.is_numeric_dtype(frame[column.name]) else None,
        )

    rows = (
        h("tr", (cell(each, row[each.name]) for each in columns), data_key=is_ops and row["name"])
        for row in kept.astype(object).to_dict("records")
    )
    return h(
        "section.table.stack",
        h(
            "div.row",
            h("h2", title),
            markup.text_input("Filter", placeholder="Filter rows", title=HINT),
            h("span.muted", role="status"),
            h("span.muted", cut),
        ),
        h("div.rows", h("table", h("thead", h("tr", map(heading, columns))), h("tbody", rows))),
        _json_script(RowFilter(kept[filtered], columns, UNITS, ALL_COLUMNS).plain_data()),
    )


def _run_facts(run: Run) -> list[Any]:
    log = b""
    if run.log_path.is_file():
        with run.log_path.open("rb") as stream:
            stream.seek(max(run.log_path.stat().st_size - _LOG_BYTES, 0))
            log = stream.read()
    versions = ", ".join(f"{name} {number}" for name, number in run.record.get("versions", {}).items())
    inherited = " ".join(f"{name}={text}" for name, text in run.inherited.items())
    return [
        h("h2", "Knobs"),
        h("pre", run.knobs.to_shell() or "None."),
        inherited and h("p", "Inherited from the shell: ", h("code", inherited)),
        h("p.muted", f"{run.request.toolchain}; {versions}; started {run.record.get('started')}"),
        (log and h("details", h("summary", "The end of the log"), h("pre", log.decode(errors="replace"))))
        or None,
    ]
