"""The Watcher tab: the chip on the left, and on the right what it means."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import param
from panel.viewable import Viewable

from tilescope.errors import InputError
from tilescope.reports.model import Report
from tilescope.reports.opening import is_example
from tilescope.runs import open_paths
from tilescope.views import markup
from tilescope.views.base import View, column, row
from tilescope.views.html import Html
from tilescope.views.markup import h
from tilescope.views.watcher import controls, feed, panels, paste
from tilescope.views.watcher.chip import ChipView
from tilescope.views.watcher.feed import Growth, Scene
from tilescope.views.watcher.simulated import Simulated
from tilescope.watcher import Thresholds, WatcherLog
from tilescope.watcher.parse.status import Core

_POLL_S = 1.0
_PAGES = ("Finding", "Core", "Log", "Paste")
_EXAMPLE = "example:wormhole-hang"


class Watcher(View):
    watches = ("report", "job", "core", "device", "dump")

    page = param.String(_PAGES[0])
    thresholds = param.Parameter(Thresholds())
    run = param.Integer(None, allow_None=True, doc="Which of several appended runs to judge, from 1.")

    def build(self) -> Viewable:
        self.chips: ChipView = ChipView(self.bench)
        handlers = {
            "page": lambda page: self.param.update(page=page),
            "paragraph": lambda at: self.chips.pick(self.scene.finding.shown_paragraphs[int(at)].cores[0]),
            "dump": lambda at: self.chips.go_to(at),
            "limits": self._set_limits,
            "run": self._set_run,
            "paste": self._paste,
            "example": lambda _: self._open(lambda: (open_paths(_EXAMPLE), [_EXAMPLE])),
        }
        self.invitation = Html(self.bench, handlers, sizing_mode="stretch_both")
        self.invitation.set(paste.invitation())
        self.side = Html(
            self.bench, handlers, css=panels.CSS, sizing_mode="stretch_both", css_classes=["finding"]
        )
        self.side.styles = {"flex": "0 0 clamp(372px, 39%, 520px)", "min-height": "0"}
        self.body = row(self.chips.root, self.side, fill=True, gap=14, min_height="0")
        self._asked: tuple[object, ...] = ()
        self._opened: object = None
        self._selection: object = None
        self._growth: Growth | None = None
        self._polling = False
        self.param.watch(self.refresh, ["page", "thresholds", "run"])
        self.chips.param.watch(self._share_selection, "core")
        self.chips.param.watch(self.refresh, "following")
        self.chips.param.watch(lambda _: self.param.update(page="Core"), "picked")
        self.param.watch(lambda event: self.chips.param.update(shown=event.new), "shown")
        self.simulated = Simulated(self.bench, shown=False)
        self.simulated.param.watch(self.refresh, "covering")
        self.param.watch(lambda event: event.new or self.simulated.param.update(shown=False), "shown")
        return column(self.simulated.root, self.invitation, self.body, fill=True, min_height="0")

    @property
    def scene(self) -> Scene:
        scene: Scene = self.chips.scene
        return scene

    def update(self) -> None:
        bench, report = self.bench, self.bench.report
        log = report.part(WatcherLog)
        self.simulated.shown = self.simulated.root.visible = log is None
        self.invitation.visible = log is None and not self.simulated.covering
        self.body.visible = log is not None
        if log is None:
            self._asked, self._opened, self._growth, self.chips.scene = (), None, None, None
            return
        opened = bench.current or tuple(bench.paths) or log.paths or log
        if self._opened != opened or (self._growth and self._growth.log is not log and bench.current is None):
            self._meet(opened, log)
        asked = log, log.record_count, self.thresholds, self.run, bench.job is not None
        if asked != self._asked:
            self._asked, live = asked, self._is_live()
            self.background(
                lambda: feed.prepare(log, report, self.thresholds, self.run, live=live), self._show
            )
        if self.chips.scene is None:
            self.side.set(markup.meter(None))
            return
        self._take_selection()
        self._draw_side()
        if self.chips.following and not self._polling:
            self._polling = True
            self.later(_POLL_S, self._poll, key="poll")

    def _meet(self, opened: object, log: WatcherLog) -> None:
        self._opened, self._selection = opened, None
        # A run's files are read again by the workbench for as long as it runs.
        self._growth = Growth(log) if self.bench.current is None else None
        following = True if self._growth and self._growth.possible else None
        self.chips.param.update(
            scene=None, core=None, arch="", harvested={}, playing=False, following=following
        )
        with param.discard_events(self):
            self.param.update(page=_PAGES[0], run=None)

    def _is_live(self) -> bool:
        growing = self._growth is not None and self._growth.live and self.chips.following
        return bool(growing) or (self.bench.job is not None and self.bench.job.run == self.bench.current)

    def _show(self, scene: Scene) -> None:
        if self.bench.report.part(WatcherLog) is None:
            return
        picture, before = scene.picture, self.chips.scene
        changes: dict[str, Any] = {
            "scene": scene,
            "live": self._is_live() and scene.finding.verdict != "finished",
        }
        cores = [core for cores in picture.chips.values() for core in cores]
        if before is None or self.chips.core not in cores or (picture.focus and not before.picture.focus):
            core = picture.focus or next(iter(cores), None)
            changes.update(core=core, chip=core and core.device)
        if before is None:
            # Logs from before April 2024 give NoC coordinates alone.
            changes["coordinates"] = "logical" if any(core.logical for core in cores) else "NoC"
        if before is not None and (self.bench.dump or 0) >= len(before.picture.dumps) - 1:
            self.bench.dump = None  # At the end, the view stays at the end.
        self.chips.param.update(**changes)
        self._asked = picture.log, picture.log.record_count, *self._asked[2:]
        if self._growth:
            self._growth.log = picture.log
        report = feed.with_finding(self.bench.report, scene.finding)
        if report is self.bench.report:
            self.update()
        else:
            self.bench.report = report

    def _poll(self) -> None:
        growth, report = self._growth, self.bench.report
        if growth is None or not self.chips.following or not self.shown:
            self._polling = False
            return

        def work() -> Scene | None:
            log = growth.poll()
            return feed.prepare(log, report, self.thresholds, self.run, live=growth.live) if log else None

        def done(scene: Scene | None) -> None:
            if scene and growth is self._growth:
                self._show(scene)
            self.later(_POLL_S, self._poll, key="poll")

        self.background(work, done, key="follow")

    def failed(self, error: Exception) -> None:
        self._polling = False
        super().failed(error)

    # The selection, which the workbench knows in logical coordinates

    def _share_selection(self, *events: object) -> None:
        core: Core | None = self.chips.core
        if core is None or self.chips.scene is None:
            return
        place = self.chips.layout(core.device).logical(core) if core.kind == "worker" else None
        self._selection = core.device, place
        reading = self.scene.picture.readings(self.chips.at).get(core)
        name = self.scene.op_names.get(reading.op) if reading else None
        with param.parameterized.batch_call_watchers(self.bench):
            self.bench.param.update(device=core.device, core=place, **({"op": name} if name else {}))
        self.refresh()

    def _take_selection(self) -> None:
        wanted = self.bench.device, self.bench.core
        if wanted == self._selection or self.bench.core is None:
            return
        self._selection = wanted
        chip = self.bench.device if self.bench.device in self.scene.picture.chips else self.chips.chip
        layout = self.chips.layout(chip)
        for core in layout.cores:
            if core.kind == "worker" and layout.logical(core) == tuple(self.bench.core):
                self.chips.pick(core)

    # The right-hand side

    def _draw_side(self) -> None:
        finding = self.scene.finding
        pages = markup.segments(_PAGES, self.page, "page")
        copy = markup.copy_button("Copy as Markdown", finding.to_markdown())
        top = h("div.row", pages, h("div.grow"), copy, style="gap: 4px")
        body = h("div.stack.scroll", self._page(), style="flex: 1 1 0; min-height: 0")
        self.side.set(h("div.stack", top, body, style="height: 100%; gap: 10px"))

    def _page(self) -> Any:
        scene, bench, core = self.scene, self.bench, self.chips.core
        picture = scene.picture
        if self.page == "Finding":
            in_banner = (
                bench.tab == "Watcher"
                and scene.finding.headline.replace("`", "") in bench.report.findings[:1]
            )
            notes = bench.report.notes[:1] if any(map(is_example, bench.report.sources)) else []
            return panels.finding_panel(scene.finding, notes, with_headline=not in_banner)
        if self.page == "Core" and core:
            at = self.chips.at
            reading = picture.readings(at).get(core)
            state = picture.state(core, reading.status if reading else "unknown", at)
            return panels.core_panel(picture, core, at, state, reading, scene.op_names)
        if self.page == "Log":
            runs = [run for run in picture.log.runs if run.dumps]
            judged = runs.index(picture.run) + 1 if picture.run in runs else 1
            judging = panels.section("Judging", controls.judging(self.thresholds, judged, len(runs)))
            return [judging, panels.log_panel(picture)]
        if self.page == "Paste":
            advice = "Paste any part of a log, or console output. A fault's text goes only to the console."
            return [h("p.muted", advice), paste.box(markup.button("Add to what is open", "paste", "add"))]
        return h("p.muted", "Click a core on the heatmap.")

    def _set_limits(self, _: str) -> None:
        fields = self.side.fields
        try:
            limits = int(fields["probable_dumps"]), int(fields["hung_dumps"]), float(fields["hung_seconds"])
        except ValueError:
            raise InputError("The numbers of dumps are whole numbers, and the time is in seconds.") from None
        self.thresholds = Thresholds(*limits)

    def _set_run(self, number: str) -> None:
        self.bench.dump = None
        self.run = int(number)

    def _paste(self, how: str) -> None:
        text = (self.side if self.body.visible else self.invitation).fields.get(paste.FIELD, "")
        log = self.bench.report.part(WatcherLog)
        beside = (
            (self.bench.paths if self.bench.current is None else log.paths) if how == "add" and log else []
        )
        self._open(lambda: paste.read(self.bench, text, beside))

    def _open(self, read: Callable[[], tuple[Report, Sequence[str | Path]]]) -> None:
        self.background(read, lambda found: self.bench.show_report(*found), key="open")
