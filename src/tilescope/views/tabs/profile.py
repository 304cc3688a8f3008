"""The strip above the op table for a TT-NN profile: where the time goes, and how the capture is read."""

from __future__ import annotations

import dataclasses
from typing import Any

import pandas as pd
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.model.report import Report
from tilescope.readers.profiler import GROUPINGS, PEAKS, Profile, ProfileOptions
from tilescope.runs import open_paths
from tilescope.views.kit import markup, theme
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.view import View

_GROUPING_LABELS = dict(zip(GROUPINGS, ("Op type", "Type and memory", "Category"), strict=True))
_REST = "All others"


class ProfileStrip(View):
    """Hidden unless the report has a profile."""

    def build(self) -> Viewable:
        self._by = GROUPINGS[0]
        self._asked: ProfileOptions | None = None
        self._drawn: Profile | None = None
        handlers = {
            "group": self._group,
            "start": lambda label: self._reread(start_signpost=label or None, ignore_signposts=False),
            "end": lambda label: self._reread(end_signpost=label or None, ignore_signposts=False),
            "arch": lambda name: self._reread(arch=name or None),
            "merge": lambda on: self._reread(merge_devices=bool(on)),
            "like": lambda on: self._reread(like_tt_perf_report=bool(on)),
        }
        self.pane = Html(self.bench, handlers, css="profile.css")
        return self.pane

    def update(self) -> None:
        profile, by = self.bench.report.part(Profile), self._by
        self.pane.visible = profile is not None
        if profile is None:
            return

        def draw(chart: Markup) -> None:
            self._drawn = profile
            self.mark_stale(False)
            self.pane.set(h("div.stack.tight", self._controls(profile), chart))

        self.mark_stale(profile is not self._drawn)
        self.background(lambda: _chart(profile.stacked(by)), draw)

    def failed(self, error: Exception) -> None:
        super().failed(error)
        if self._asked is not None:
            self._asked = None
            self.update()

    def _group(self, by: str) -> None:
        self._by = by
        self.update()

    def _reread(self, **changes: Any) -> None:
        bench, before = self.bench, self.bench.report
        if before.part(Profile) is not self._drawn:
            return
        options = self._asked = dataclasses.replace(self._asked or before.part(Profile).options, **changes)
        paths = list(bench.paths) or ([bench.current.folder] if bench.current else before.sources)
        choices = {**bench.choices, **dataclasses.asdict(options)}

        def show(report: Report) -> None:
            self._asked = None
            self.refresh()
            if bench.report is before:
                bench.show_report(report, paths, choices)

        self.update()
        self.background(lambda: open_paths(*paths, **choices), show, key="read")

    def _controls(self, profile: Profile) -> Markup:
        options = self._asked or profile.options
        labels = {label: label for label in profile.signposts}
        inferred = "Inferred" if options.arch else f"{profile.peaks.title} (auto)"
        chips = {"": inferred} | {name: peaks.title for name, peaks in PEAKS.items()}
        start = (
            "Last signpost"
            if options.like_tt_perf_report and not (options.ignore_signposts or options.end_signpost)
            else "The start"
        )
        return h(
            "div.row.wrap",
            markup.field("Time by", markup.select("Group by", _GROUPING_LABELS, self._by, "group")),
            bool(labels)
            and markup.field(
                "From",
                markup.select("Start signpost", {"": start} | labels, options.start_signpost or "", "start"),
            ),
            bool(labels)
            and markup.field(
                "to",
                markup.select("End signpost", {"": "The end"} | labels, options.end_signpost or "", "end"),
            ),
            markup.select(
                "Peaks of",
                chips,
                profile.peaks.name if profile.options.arch else "",
                "arch",
                title="The chip whose peaks utilisation is measured against",
            ),
            profile.chips > 1
            and markup.checkbox(f"Merge {profile.chips} chips", options.merge_devices, "merge"),
            markup.checkbox("Like tt-perf-report", options.like_tt_perf_report, "like"),
            self._asked is not None and h("span.muted", "Reading…"),
            style="gap: 4px 10px; margin-bottom: 3px",
        )


def _chart(stacked: pd.DataFrame) -> Markup:
    """One bar, or one for each chip on a common scale. Only the leading groups have colours."""
    stacked = stacked[stacked.duration_us > 0]
    if stacked.empty:
        return h("p.muted", "No op here has a device time.")
    totals = stacked.groupby("group").duration_us.sum().sort_values(ascending=False)
    colours = dict(zip(totals.index, theme.CATEGORIES, strict=False))
    bars = (
        list(stacked.groupby("device"))
        if "device" in stacked and stacked.device.nunique() > 1
        else [(None, stacked)]
    )
    longest_us = max(bar.duration_us.sum() for _, bar in bars)
    rows = []
    for chip, bar in bars:
        ordered = bar.set_index("group").reindex(totals.index).dropna(subset="duration_us")
        parts = (
            (_tip(group, row), row.duration_us / longest_us, colours.get(group, theme.UNKNOWN))
            for group, row in ordered.iterrows()
        )
        rows += [h("span.muted", "" if chip is None else f"Chip {chip}"), markup.stacked_bar(parts)]

    shares = totals / totals.sum()
    keys = {
        f"{wording.op_type(group)} {wording.percent(shares[group])}": colour
        for group, colour in colours.items()
    }
    if len(totals) > len(colours):
        keys[f"{_REST} {wording.percent(shares.iloc[len(colours) :].sum())}"] = theme.UNKNOWN
    return markup.join([h("div.bars.thin" if len(bars) > 1 else "div.bars", rows), markup.legend(keys)])


def _tip(group: str, row: pd.Series) -> str:
    time = f"{wording.number(row.duration_us)} µs measured, {row.share_pct:.1f}% of the total"
    lines = [group, time, wording.count(int(row.calls), "op")]
    if pd.notna(row.flops_weighted_pct):
        lines.append(f"{wording.percent(row.flops_weighted_pct / 100)} of peak FLOPs, weighted by time")
    return "\n".join(lines)
