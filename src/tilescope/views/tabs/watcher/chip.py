"""The left of the Watcher tab: the chips, one dump on the heatmap, and the way through time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import param
from panel.viewable import Viewable

from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.tabs.watcher import controls, floor
from tilescope.views.tabs.watcher.colours import FIXTURES, PIPS, colour_by, modes_of
from tilescope.views.tabs.watcher.feed import Scene
from tilescope.views.tabs.watcher.heatmap import Heatmap
from tilescope.views.tabs.watcher.history import PALETTE
from tilescope.views.tabs.watcher.timeline import Timeline
from tilescope.views.view import View
from tilescope.watcher.diagnose.layout import ChipLayout, Tile
from tilescope.watcher.diagnose.progress import unchanged_since
from tilescope.watcher.parse.status import Core

_FRAME_S = 0.45
_MOST_FRAMES = 80
_OVERVIEW_WIDTHS = {
    1: "clamp(64px, 10%, 110px)",
    2: "clamp(104px, 17%, 190px)",
    4: "clamp(164px, 26%, 280px)",
}


class ChipView(View):
    watches = ("dump", "following")
    remembers = ("core", "chip", "mode", "coordinates", "arch", "harvested")

    scene = param.Parameter(None)
    core = param.Parameter(None, doc="The selected Core, of any kind.")
    chip = param.Parameter(None)
    mode = param.String("state")
    coordinates = param.String("logical")
    arch = param.String("", doc="Chosen by hand; empty to infer it.")
    harvested = param.Dict({}, doc="Chosen by hand, by chip.")
    playing = param.Boolean(False)
    live = param.Boolean(False)
    picked = param.Event(doc="A core was clicked.")

    def build(self) -> Viewable:
        handlers = {
            "mode": lambda mode: self.param.update(mode=mode),
            "coordinates": lambda system: self.param.update(coordinates=system),
            "arch": lambda arch: self.param.update(arch=arch, harvested={}),
            "harvest": self.needing_scene(self._toggle_harvested),
            "chip": lambda name: self.param.update(chip=int(name) if name.isdigit() else None),
            "dump": self.go_to,
            "play": self.needing_scene(self._toggle_playing),
            "follow": lambda on: self.bench.param.update(following=bool(on)),
        }
        self.above, self.below = (Html(self.bench, handlers, css="watcher_controls.css") for _ in range(2))
        self.above.styles = {"position": "relative", "z-index": "3"}
        self.overview = Html(self.bench, handlers, css="watcher_overview.css", sizing_mode="stretch_both")
        self._margin = column(self.overview, fill=True)
        self.heatmap = Heatmap(self.needing_scene(self._click_core), name="watcher")
        self.timeline = Timeline(self.needing_scene(self._click_moment), name="watcher timeline")
        self._tiles: list[Tile] = []
        self._followed: list[Core] = []
        self._seconds: tuple[object, dict[Core, float]] = None, {}
        self._lanes_of: object = None
        self.param.watch(
            self.refresh, [name for name in self.param if name not in ("name", "shown", "picked")]
        )
        middle = row(self._margin, self.heatmap.root, fill=True, gap=4, min_height="250px")
        return column(self.above, middle, self.below, self.timeline.root, fill=True, gap=3, min_width="0")

    def needing_scene(self, handler: Callable[..., object]) -> Callable[..., object]:
        """While another log is being prepared, the last one's controls are on screen, and do nothing."""
        return lambda *values: self.scene and handler(*values)

    @property
    def at(self) -> int:
        """The place of the dump on show."""
        picture = self.scene.picture
        wanted = picture.opening_dump if self.bench.dump is None else self.bench.dump
        return max(0, min(wanted, len(picture.dumps) - 1))

    def layout(self, chip: int | None) -> ChipLayout:
        layout: ChipLayout = self.scene.picture.layout(chip, self.arch or None, self.harvested.get(chip))
        return layout

    def update(self) -> None:
        scene: Scene | None = self.scene
        if scene is None:
            return
        picture, at, layout = scene.picture, self.at, self.layout(self.chip)
        readings = picture.readings(at)
        states = picture.states(at)
        self._tiles = layout.tiles(self.coordinates)
        here = {core: states[core] for core in layout.cores}
        modes = modes_of(picture)
        mode = self.mode if self.mode in modes else modes[0]
        colours = colour_by(mode, here, readings, self._unchanged(scene, at), self._tiles)
        self.heatmap.draw(
            *floor.axes(self._tiles, logical=self.coordinates == "logical"),
            floor.cells(self._tiles, states, readings, colours),
            {**colours.palette, **FIXTURES, **PIPS},
        )
        self.heatmap.select(
            [(tile.x, tile.y) for tile in self._tiles if tile.core and tile.core == self.core]
        )
        self.above.set(controls.above(modes, mode, self.coordinates, layout, self.arch))
        guess = self.coordinates == "NoC" and layout.assumed and h("div.legend", f"{layout.title}.")
        player = controls.player(
            picture.dumps,
            at,
            playing=self.playing,
            following=self.bench.following,
            live=self.live,
            otherwise="tt-triage leaves out cores that are done" if picture.stacks else "No dumps",
        )
        self.below.set(
            h("div.stack.tight", colours.legend, (readings and controls.pip_legend()) or None, guess, player)
        )
        self._margin.visible = len(picture.chips) > 1
        if self._margin.visible:
            width = _OVERVIEW_WIDTHS[floor.overview_columns(len(picture.chips))]
            self._margin.styles = {"flex": f"0 0 {width}", "min-height": "0"}
            chips = {chip: self.layout(chip).tiles() for chip in picture.chips}
            self.overview.set(floor.overview(chips, states, self.chip))
        self._draw_timeline(scene, at)
        if self.playing:
            self.later(_FRAME_S, self._step, key="play")

    def _draw_timeline(self, scene: Scene, at: int) -> None:
        self.timeline.root.visible = len(scene.picture.dumps) > 1
        if not self.timeline.root.visible:
            return
        self._followed = scene.history.followed(self.core)
        if self._lanes_of != (scene.history, self._followed):
            self._lanes_of = scene.history, self._followed
            self.timeline.draw(scene.history.moments, scene.history.lanes(self._followed), PALETTE)
        self.timeline.mark(scene.history.moment_of(at))

    def _unchanged(self, scene: Scene, at: int) -> dict[Core, float]:
        """Looking back through a long log takes a while, so the cells are coloured when it is done."""
        picture, key = scene.picture, (scene.history, at)
        if self.mode != "unchanged" or picture.run is None or not picture.dumps or self._seconds[0] == key:
            return self._seconds[1]
        run, now = picture.run, picture.dumps[at].time_s or 0

        def work() -> dict[Core, float]:
            since = unchanged_since(picture.log, run, at).tolist()
            return {
                core: now - (picture.dumps[first].time_s or now)
                for core, first in zip(picture.log.cores, since, strict=False)
            }

        def done(seconds: dict[Core, float]) -> None:
            self._seconds = key, seconds
            self.refresh()

        self.background(work, done, key="unchanged")
        return self._seconds[1]

    def go_to(self, dump: Any) -> None:
        self.playing = False
        self.bench.dump = int(dump)

    def pick(self, core: Core) -> None:
        self.param.update(core=self.scene.picture.drawn(core), chip=core.device)

    def _click_core(self, x: int, y: int) -> None:
        if core := next((tile.core for tile in self._tiles if (tile.x, tile.y) == (x, y)), None):
            self.pick(core)
            self.picked = True

    def _click_moment(self, moment: int, lane: int) -> None:
        self.go_to(self.scene.history.places[moment])
        if lane:
            self.pick(self._followed[lane - 1])

    def _toggle_harvested(self, line: str) -> None:
        lines = set(self.layout(self.chip).harvested) ^ {int(line)}
        self.param.update(harvested={**self.harvested, self.chip: sorted(lines)}, coordinates="NoC")

    def _toggle_playing(self, _: str) -> None:
        if not self.playing and self.at >= len(self.scene.picture.dumps) - 1:
            self.bench.dump = 0
        self.playing = not self.playing

    def _step(self) -> None:
        if self.playing and self.scene is not None:
            last = len(self.scene.picture.dumps) - 1
            at = min(last, self.at + max(1, last // _MOST_FRAMES))
            self.playing = at < last
            self.bench.dump = at
