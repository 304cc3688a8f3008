"""The top of the page: what is on show, its verdict, and its figures against the baseline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope.model.figures import change_text, figure_text
from tilescope.model.report import Figure
from tilescope.model.status import Basis, Status
from tilescope.readers.pybuda.compiles import Compiles
from tilescope.runs import Run
from tilescope.runs.summary import summarise
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.shell.launcher import progress_text
from tilescope.views.shell.run_names import run_label
from tilescope.views.view import View
from tilescope.workbench import Workbench
from tilescope.workbench.display import Opened
from tilescope.workbench.sidebar import OPTIONS

_LISTED_RUNS = 40
"""Beside the starred and named ones. The Runs tab has them all."""
_RANKS = {
    **{"pcc": -6, "rel_rms": -5, "gain": -4, "inputs_per_s": -3, "epochs": -2, "peak_l1_pct": -1},
    **{"tokens_per_s": -3.5, "microbatch": 1, "dram_used_pct": 1.5, "balancer_score": 2},
    **{"agreement": -10, "cosine": -10, "perplexity": -9, "reference_perplexity": -8, "kl": -7},
    **{"judged_pcc": -6.5},
}
_NOTABLE_DRAM_PCT = 25
"""Less than this is not worth a second line in a narrow headline."""
_PREVIOUS, _ALL_RUNS, _FILES = "previous", "all", "files "


def is_folded(bench: Workbench) -> bool:
    """Until the user chooses, the sidebar is away while files are on show, since they cannot be run."""
    if bench.filling or bench.folded is not None:
        return bool(bench.filling or bench.folded)
    return isinstance(bench.subject, Opened) and bench.awaited is None


class Headline(View):
    watches = (
        *("report", "baseline", "pinned", "job", "summaries", "opened", "folded", "filling", "reading"),
        *("toolchain", "target", "knobs", *OPTIONS),
    )

    has_sidebar = param.Boolean(True, doc="False above a view that has a cell to itself.")

    def build(self) -> Viewable:
        bench = self.bench
        self._listed_files: dict[str, Opened] = {}
        handlers = {
            "show": self._show,
            "baseline": self._set_baseline,
            "adopt": self._adopt,
            "compile": lambda number: bench.start_showing_compile(int(number)),
            "fold": lambda _: bench.param.update(folded=not is_folded(bench), filling=""),
            "cancel": lambda _: bench.cancel(),
        }
        self.pane = Html(bench, handlers, css="headline.css", css_classes=["headline"])
        return self.pane

    def update(self) -> None:
        bench, report, run = self.bench, self.bench.report, self.bench.current
        status = summarise(run).status if run else report.verdict
        several = report.part(Compiles)
        # A run's stored figures are those of one compile, which may not be the one on show.
        before = bench.baseline.figures if bench.has_baseline and not several else {}
        figures = figure_tiles(report.figures, before, status)
        is_reading = bench.reading is not None
        sidebar_in_sight = self.has_sidebar and not is_folded(bench)
        top = h(
            "div.row.top",
            self.has_sidebar and _fold_button(is_open=sidebar_in_sight),
            self._pickers(),
            status and not is_reading and markup.status_badge(status),
            not sidebar_in_sight and self._progress(),
        )
        if several:
            picker = markup.select(
                "Compile", several.labels, several.shown, "compile", style="max-width: 320px"
            )
            figures.insert(0, markup.field("Compile", picker, above=True))
        # Their line is kept free while the knobs are in sight, so that none moves from under the pointer.
        below = (figures or sidebar_in_sight) and h("div.figures", figures, aria_busy=is_reading and "true")
        self.pane.set(h("div.stack", top, below, style="gap: 5px"))

    def _progress(self) -> list[Any] | None:
        if (job := self.bench.job) is None:
            return None
        self.later(0.5, self.refresh)
        text = f"Run {job.run.id}: {progress_text(job)}"
        return [h("span.small.muted.clip", text, role="status"), markup.button("Cancel", "cancel")]

    def _pickers(self) -> list[Any]:
        bench, runs = self.bench, self._run_labels()
        self._listed_files = {f"{_FILES}{hash(each)}": each for each in bench.opened}
        files = _told_apart({key: each.title for key, each in self._listed_files.items()})
        shown = next((key for key, each in self._listed_files.items() if each == bench.subject), "")
        all_runs = (
            {_ALL_RUNS: f"All {len(bench.summaries):,} runs…"} if len(bench.summaries) > len(runs) else {}
        )
        shown = self._key(bench.current) if bench.current else shown
        options = {**files, **runs, **all_runs}
        if bench.reading or not bench.has_subject:
            shown = ""
            options = {
                shown: f"Reading {bench.reading.title}…" if bench.reading else "Nothing on show",
                **options,
            }
        following = f"run {bench.baseline.id} (previous)" if bench.has_baseline else "nothing"
        against = {_PREVIOUS: "the previous run" if bench.pinned else following, **runs, **all_runs}
        pinned = self._key(bench.baseline) if bench.pinned and bench.baseline else _PREVIOUS
        can_adopt = self.has_sidebar and bench.current and bench.job is None and self._differs()
        return [
            markup.select(
                "Run on show",
                options,
                shown,
                "show",
                style="flex: 0 1 auto; width: clamp(300px, 34vw, 620px); min-width: 130px; font-weight: 600",
            ),
            len(runs) > 1
            and markup.field(
                "against",
                markup.select("Baseline", against, pinned, "baseline", style="width: 136px"),
                style="flex: none",
            ),
            can_adopt
            and markup.button(
                "Use its knobs", "adopt", title="Load this run's model or command and its knobs"
            ),
        ]

    def _differs(self) -> bool:
        return bool(self.bench.current.exists and self.bench.differs_from(self.bench.current))

    def _key(self, run: Run) -> str:
        """A run that is not of this store may share its number with one that is."""
        return run.id if run.folder.parent == self.bench.store.root / "runs" else str(run.folder)

    def _run_labels(self) -> dict[str, str]:
        bench = self.bench
        listed = (
            each for at, each in enumerate(bench.summaries) if at < _LISTED_RUNS or each.starred or each.name
        )
        summaries = {each.id: each for each in listed}
        summaries |= {self._key(run): summarise(run) for run in (bench.current, bench.baseline) if run}
        newest_first = sorted(summaries, key=lambda key: (len(key), key), reverse=True)
        return {key: run_label(summaries[key]) for key in newest_first}

    def _show(self, key: str) -> None:
        bench = self.bench
        if key == _ALL_RUNS:
            bench.tab = "Runs"
        elif key in self._listed_files:
            bench.go_back_to(self._listed_files[key])
        elif key:
            bench.start_showing(lambda: bench.store.get(key))

    def _set_baseline(self, key: str) -> None:
        if key == _ALL_RUNS:
            self.bench.tab = "Runs"
        elif key == _PREVIOUS:
            self.bench.pinned = False
        else:
            self.bench.param.update(baseline=self.bench.store.get(key), pinned=True)

    def _adopt(self, _: str) -> None:
        self.bench.adopt(self.bench.current)
        self.bench.param.update(folded=self.bench.folded and None, filling="")


def _fold_button(*, is_open: bool) -> Markup:
    label = "Fold the sidebar away" if is_open else "Show the sidebar"
    return markup.button("«" if is_open else "☰", "fold", kind="fold", title=label, aria_label=label)


def _told_apart(titles: Mapping[str, str]) -> dict[str, str]:
    """Number the titles that repeat, as those of pasted logs do."""
    counts: dict[str, int] = {}
    numbered = {}
    for key, title in reversed(list(titles.items())):
        counts[title] = counts.get(title, 0) + 1
        numbered[key] = title if counts[title] == 1 else f"{title} ({counts[title]})"
    return dict(reversed(numbered.items()))


def figure_tiles(
    figures: Mapping[str, Figure], before: Mapping[str, float], status: str | None
) -> list[Markup]:
    """Those that matter most go first."""
    shown = dict(figures)
    if status == Status.HUNG and (rate := shown.get("inputs_per_s")) and rate.basis != Basis.MEASURED:
        shown["inputs_per_s"] = replace(rate, label=f"{rate.label} without the hang")
    tiles = []
    for key in sorted(shown, key=lambda key: _RANKS.get(key, 0)):
        tiles.append(_tile(key, shown[key], before.get(key)))
        if checked := shown[key].checked:
            tiles.append(h("div.checked.muted", checked))
    return tiles


def _tile(key: str, figure: Figure, before: float | None) -> Markup:
    change = None
    if before is not None and (text := change_text(key, before, figure.value, figure.unit)):
        improved = (figure.value > before) == (figure.better == "higher")
        tone = "muted" if figure.better is None else "good" if improved else "bad"
        change = h(f"span.small.{tone}", f"{'▲' if figure.value > before else '▼'} {text}")
    return h(
        "div.figure",
        h(
            "div.small.muted",
            figure.label,
            " ",
            h("span.basis", f"({figure.basis})", data_basis=figure.basis),
        ),
        h("b", figure_text(key, figure.value, figure.unit)),
        change,
        data_figure=key,
        data_minor=_is_minor(key, figure, change is not None),
    )


def _is_minor(key: str, figure: Figure, has_changed: bool) -> bool:
    """A narrow headline leaves these out, to keep to one line."""
    if key == "dram_used_pct":
        return figure.value < _NOTABLE_DRAM_PCT
    return key == "microbatch" and not has_changed
