"""The Watcher tab: the chip on the left, and on the right what it means."""

from __future__ import annotations

from typing import Any

import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope.errors import InputError
from tilescope.model.status import Verdict
from tilescope.readers.opening import is_example
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.tabs import paste
from tilescope.views.tabs.watcher import controls, feed, panels
from tilescope.views.tabs.watcher.chip import ChipView
from tilescope.views.tabs.watcher.feed import Scene
from tilescope.views.tabs.watcher.simulated import Simulated
from tilescope.views.view import View
from tilescope.watcher import Thresholds, WatcherLog
from tilescope.watcher.parse.status import Core
from tilescope.workbench.following import with_finding

_PAGES = ("Finding", "Core", "Log", "Paste")
_SUBJECT = "what the Watcher tab showed"
_EXAMPLE = "example:wormhole-hang"


class Watcher(View):
    watches = (
        "report",
        "job",
        "core",
        "device",
        "dump",
        "thresholds",
        "judged_run",
        "following",
        "log_is_live",
    )
    remembers = ("page",)

    page = param.String(_PAGES[0])

    def build(self) -> Viewable:
        self.chips: ChipView = ChipView(self.bench)
        handlers = {
            "page": lambda page: self.param.update(page=page),
            "paragraph": self.chips.needing_scene(self._pick_paragraph),
            "dump": lambda at: self.chips.go_to(at),
            "limits": self._set_limits,
            "run": self._set_run,
            "paste": self._paste,
            "example": lambda _: self.bench.start_opening(_EXAMPLE),
        }
        self.invitation = Html(self.bench, handlers, sizing_mode="stretch_both")
        self.invitation.set(_invitation())
        self.side = Html(
            self.bench,
            handlers,
            css="watcher_panels.css",
            sizing_mode="stretch_both",
            css_classes=["finding"],
        )
        self.side.styles = {"flex": "0 0 clamp(280px, 39%, 520px)", "min-height": "0"}
        self.body = row(self.chips.root, self.side, fill=True, gap=14, min_height="0")
        self._asked: tuple[object, ...] = ()
        self._subject: object = self.bench.drafts.get(_SUBJECT)
        self._selection: object = None
        self.param.watch(self.refresh, "page")
        self.chips.param.watch(self._share_selection, "core")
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
            self._asked, self.chips.scene = (), None
            self.mark_stale(False)
            return
        if self._subject != bench.subject or (self.chips.scene and self.scene.picture.log.paths != log.paths):
            self._meet()
        live = bench.is_log_growing
        asked = bench.subject, log, log.extent, bench.thresholds, bench.judged_run, live
        if asked != self._asked:
            self._asked = asked
            self.background(lambda: feed.prepare(bench, report, log, live=live), self._show)
        self.mark_stale(self.chips.scene is None)
        if self.chips.scene is not None:
            self._take_selection()
            self._draw_side()

    def _meet(self) -> None:
        self._subject = self.bench.drafts[_SUBJECT] = self.bench.subject
        self._selection, self.page = None, _PAGES[0]
        self.chips.param.update(
            scene=None, core=None, arch="", harvested={}, playing=False, coordinates="logical"
        )

    def _show(self, scene: Scene) -> None:
        bench, picture, before = self.bench, scene.picture, self.chips.scene
        if bench.report.part(WatcherLog) is not picture.log:
            self._asked = ()
            return
        changes: dict[str, Any] = {
            "scene": scene,
            "live": bench.is_log_growing and scene.finding.verdict != Verdict.FINISHED,
        }
        cores = [core for cores in picture.chips.values() for core in cores]
        has_new_focus = before is not None and picture.focus and not before.picture.focus
        # A core that the session has selected, as on another page, is taken up by `update`.
        is_taken_up = before is None and bench.core is not None
        if (self.chips.core not in cores or has_new_focus) and not is_taken_up:
            core = picture.focus or next(iter(cores), None)
            changes.update(core=core, chip=core and core.device)
        elif self.chips.chip not in picture.chips:
            changes["chip"] = next(iter(picture.chips), None)
        if cores and not any(core.logical for core in cores):
            changes["coordinates"] = "NoC"  # Logs from before April 2024 give no others.
        if before is not None and (bench.dump or 0) >= len(before.picture.dumps) - 1:
            bench.dump = None  # At the end, the view stays at the end.
        self.chips.param.update(**changes)
        if (report := with_finding(bench.report, scene.finding)) is not bench.report:
            bench.report = report
        self.refresh()

    # The selection, which the workbench knows in logical coordinates

    def _share_selection(self, *events: object) -> None:
        core: Core | None = self.chips.core
        if core is None or self.chips.scene is None:
            return
        place = self.chips.layout(core.device).logical(core) if core.kind == "worker" else None
        self._selection = core.device, place
        reading = self.scene.picture.readings(self.chips.at).get(core)
        name = self.scene.op_names.get(reading.op) if reading else None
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
        top = h("div.row.wrap", pages, h("div.grow"), copy, style="gap: 4px")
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
            judging = panels.section("Judging", controls.judging(bench.thresholds, judged, len(runs)))
            return [judging, panels.log_panel(picture)]
        if self.page == "Paste":
            advice = "Paste any part of a log, or console output. A fault's text goes only to the console."
            return [h("p.muted", advice), paste.box(can_add=True)]
        return h("p.muted", "Click a core on the heatmap.")

    def _pick_paragraph(self, at: str) -> None:
        self.chips.pick(self.scene.finding.shown_paragraphs[int(at)].cores[0])

    def _set_limits(self, _: str) -> None:
        fields = self.side.fields
        try:
            limits = int(fields["probable_dumps"]), int(fields["hung_dumps"]), float(fields["hung_seconds"])
        except ValueError:
            raise InputError("The numbers of dumps are whole numbers, and the time is in seconds.") from None
        self.bench.thresholds = Thresholds(*limits)

    def _set_run(self, number: str) -> None:
        self.bench.param.update(dump=None, judged_run=int(number))

    def _paste(self, how: str) -> None:
        paste.open_pasted(self, (self.side if self.body.visible else self.invitation).fields, how)


def _invitation() -> Markup:
    example = markup.button("Open an example hang", "example")
    return markup.empty(
        "Find the core that holds everything up",
        "Run with `TT_METAL_WATCHER=10`, then open `generated/watcher/watcher.log` at the top right. "
        "Or paste any part of a log, or console output with a fault.",
        h("div", paste.box(example), style="width: min(760px, 100%)"),
    )
