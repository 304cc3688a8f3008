"""The top of the page: which run is on show, its verdict, its figures against the baseline, and warnings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.errors import InputError
from tilescope.reports.model import Figure
from tilescope.views import markup
from tilescope.views.base import View
from tilescope.views.html import Html
from tilescope.views.markup import h

_LISTED_RUNS = 60
_RANKS = {
    **{"pcc": -6, "rel_rms": -5, "gain": -4, "inputs_per_s": -3, "epochs": -2, "peak_l1_pct": -1},
    **{"microbatch": 1, "balancer_score": 2},
}
_PREVIOUS = "previous"
_PREFIX = re.compile(r"(?<![^ -])(PYBUDA|TILESCOPE|TT_METAL)_")
_CSS = """
.figures { display: flex; gap: 4px 18px; flex-wrap: wrap; max-height: 43px; overflow: hidden auto; }
.figure { white-space: nowrap; }
.figure b { font-size: 18px; font-weight: 600; font-variant-numeric: tabular-nums; margin-right: 6px; }
.basis { font-size: 10.5px; opacity: .85; }
.banner > div { font-size: 12.5px; max-height: 76px; overflow: auto; }
.banner > div:has(details[open]) { max-height: 30vh; }
.banner button.link { float: right; margin-left: 14px; font-weight: 600; }
"""


class Headline(View):
    watches = ("report", "current", "baseline", "pinned", "job", "error", "tab", "knobs", "target")

    def build(self) -> Viewable:
        bench = self.bench
        self._labels: dict[str, str] = {}
        self.pane = Html(
            bench,
            {
                "run": self._show_run,
                "baseline": self._set_baseline,
                "adopt": lambda _: bench.adopt(bench.current),
                "watcher": lambda _: bench.param.update(tab="Watcher"),
                "dismiss": lambda _: bench.param.update(error=""),
            },
            css=_CSS,
            css_classes=["headline"],
        )
        return self.pane

    def update(self) -> None:
        report, run = self.bench.report, self.bench.current
        status = run.status_word if run else report.verdict
        before = self.bench.baseline.figures if self.bench.has_baseline else {}
        figures = figure_tiles(report.figures, before, status)
        self.pane.set(
            h(
                "div.stack",
                h(
                    "div.row",
                    self._pickers(),
                    status and markup.status_badge(status),
                    style="margin-right: 250px",
                ),
                figures and h("div.figures", figures),
                self._messages(),
                style="gap: 6px",
            )
        )

    def _pickers(self) -> list[Any]:
        bench = self.bench
        ids = {
            *bench.store.ids()[-_LISTED_RUNS:],
            *(run.id for run in (bench.current, bench.baseline) if run),
        }
        runs = {
            name: self._label(name) for name in sorted(ids, key=lambda name: (len(name), name), reverse=True)
        }
        opened = ", ".join(Path(path).name for path in bench.paths or bench.report.sources)
        shown = {**({} if bench.current else {"": opened or "Nothing on show"}), **runs}
        following = f"run {bench.baseline.id} (previous)" if bench.has_baseline else "nothing"
        against = {_PREVIOUS: "the previous run" if bench.pinned else following, **runs}
        pinned = bench.baseline.id if bench.pinned and bench.baseline else _PREVIOUS
        return [
            markup.select(
                "Run on show",
                shown,
                (bench.current and bench.current.id) or "",
                "run",
                style="flex: 0 1 clamp(330px, 28vw, 560px); font-weight: 600",
            ),
            len(runs) > 1
            and markup.field(
                "against",
                markup.select("Baseline", against, pinned, "baseline", style="width: 140px"),
                style="flex: none",
            ),
            self._differs()
            and markup.button(
                "Use its knobs", "adopt", title="Load this run's model or command and its knobs"
            ),
        ]

    def _differs(self) -> bool:
        bench, run = self.bench, self.bench.current
        if run is None or bench.job is not None:
            return False
        # The newest run is usually the sidebar's own, unless it was made on the command line.
        is_older, name = [run.id] != bench.store.ids()[-1:], Path(run.request.model or "").name
        if not is_older:
            return run.request.toolchain != bench.toolchain or name not in bench.target
        return bool(run.knobs != bench.knobs or run.request.title != bench.target)

    def _label(self, name: str) -> str:
        if name not in self._labels:
            outside = (run for run in (self.bench.current, self.bench.baseline) if run and run.id == name)
            run = next(outside, None) or self.bench.store.get(name)
            try:
                first, *rest = run.request.command or [run.request.model or ""]
                title = " ".join([Path(first).name, *rest])
                changes = _PREFIX.sub("", run.changes)
                self._labels[name] = " · ".join(filter(None, [f"Run {name}", title[:50], changes[:80]]))
            except InputError:
                self._labels[name] = f"Run {name} · unreadable"
        return self._labels[name]

    def _messages(self) -> list[Any]:
        bench, run = self.bench, self.bench.current
        findings = list(dict.fromkeys(filter(None, [run and run.message, *bench.report.findings])))
        warnings = bench.report.warnings
        dismiss = markup.button("✕", "dismiss", kind="link", aria_label="Dismiss")
        status = run.status if run else bench.report.verdict
        tone = "bad" if markup.status_tone(status or "unknown") == "bad" else "muted"
        stuck = bench.report.verdict in ("hung", "probably-hung", "fault") and bench.tab != "Watcher"
        to_watcher = markup.button("See it on the chip", "watcher", kind="link")
        return [
            bench.error and markup.banner("bad", dismiss, markup.prose(bench.error)),
            findings and markup.banner(tone, stuck and to_watcher, _folded(findings)),
            warnings and markup.banner("warn", _folded(warnings)),
        ]

    def _show_run(self, name: str) -> None:
        if name:
            run = self.bench.store.get(name)
            self.background(lambda: run.report, lambda _: self.bench.show_run(run))

    def _set_baseline(self, name: str) -> None:
        if name == _PREVIOUS:
            self.bench.pinned = False
        else:
            self.bench.param.update(baseline=self.bench.store.get(name), pinned=True)


def figure_tiles(
    figures: Mapping[str, Figure], before: Mapping[str, float], status: str | None
) -> list[Markup]:
    """The line has room for about seven, so those that matter most go first."""
    shown = dict(figures)
    if status == "hung" and (rate := shown.get("inputs_per_s")) and rate.basis != "measured":
        shown["inputs_per_s"] = replace(rate, label=f"{rate.label} without the hang")
    return [
        _tile(key, shown[key], before.get(key)) for key in sorted(shown, key=lambda key: _RANKS.get(key, 0))
    ]


def _folded(messages: list[str]) -> Markup:
    first, *rest = map(markup.prose, messages)
    if not rest:
        return first
    return h(
        "details",
        h("summary", first, " ", h("span.muted.nowrap", f"({len(rest)} more)")),
        h("ul", (h("li", r) for r in rest)),
    )


def _tile(key: str, figure: Figure, before: float | None) -> Markup:
    change = None
    if before is not None and (text := wording.change(key, before, figure.value, figure.unit)):
        improved = (figure.value > before) == (figure.better == "higher")
        tone = "muted" if figure.better is None else "good" if improved else "bad"
        change = h(f"span.small.{tone}", f"{'▲' if figure.value > before else '▼'} {text}")
    return h(
        "div.figure",
        h("div.small.muted", figure.label, " ", h("span.basis", f"({figure.basis})")),
        h("b", wording.figure(key, figure.value, figure.unit)),
        change,
        data_figure=key,
    )
