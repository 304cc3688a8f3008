"""The Graph tab: the model's ops in folds that open, at its end or after any stage of the compile."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope.analysis.graph import folding
from tilescope.analysis.graph.ops import has_graph
from tilescope.analysis.graph.tables import NO_GRAPH
from tilescope.model.report import Report
from tilescope.views.kit import markup
from tilescope.views.kit.diagram import Diagram
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import beside_or_above, column
from tilescope.views.kit.markup import h
from tilescope.views.shell.colouring import BY_OP
from tilescope.views.shell.details import Details
from tilescope.views.tabs.graph.change_list import change_list
from tilescope.views.tabs.graph.drawing import FOLD, OP, Drawing, draw
from tilescope.views.tabs.graph.scene import RESULT, Graphs, GraphScene
from tilescope.views.view import View

_MOST_OPS_OPEN = 3000


@dataclass(frozen=True)
class _Wanted:
    """All that a drawing depends on."""

    report: int
    stage: str
    way: str
    mode: str
    opened: frozenset[str] | None


class GraphView(View):
    watches = ("report", "op", "colour_by")
    remembers = ("stage", "fold_by", "opened", "model")

    stage = param.String(RESULT)
    fold_by = param.String("", doc="Empty for the most telling way.")
    opened = param.Parameter(None, doc="The names of the open folds, or None until the user has chosen.")
    model = param.String("", doc="What the stage and the folds were chosen for.")

    def build(self) -> Viewable:
        self.scene: GraphScene | None = None
        self._drawing = Drawing("", {}, False)
        self._opened: frozenset[str] = frozenset()
        self._asked: tuple[_Wanted, Report] | None = None
        self._revealed: object = None
        """The selection whose folds have been opened, so that the user can close them again."""
        self._clicked: tuple[str | None, str] = None, ""
        """In a stage, the selection that a click made, and the key of the op that was clicked."""
        self._first_change = 0
        handlers = {
            "mode": lambda mode: self.bench.param.update(colour_by=mode),
            "stage": lambda stage: self.param.update(stage=stage),
            "way": lambda way: self.param.update(fold_by=way, opened=None),
            "all": self._open_all,
        }
        self.toolbar, self.footer = Html(self.bench, handlers), Html(self.bench, handlers)
        self.diagram = Diagram(self.bench, self.click, css="graph.css", css_classes=["graph"])
        self.details = Details(self.bench)
        self.changes = Html(
            self.bench,
            {"find": self._find, "page": self._turn},
            css="graph_panels.css",
            sizing_mode="stretch_both",
            css_classes=["changes"],
        )
        self.empty = Html(self.bench, sizing_mode="stretch_both")
        self.empty.set(markup.empty("No graph to show", NO_GRAPH))
        self._left = column(self.diagram, self.footer, fill=True, gap=4, min_width="0", min_height="0")
        side = column(self.details.root, self.changes, fill=True, gap=0, flex="0 0 clamp(230px, 29%, 420px)")
        both = beside_or_above(self._left, side)
        self._body = column(self.toolbar, both, fill=True, gap=5, min_height="0")
        self.param.watch(self.refresh, ["stage", "fold_by", "opened"])
        return column(self.empty, self._body, fill=True, min_height="0")

    def update(self) -> None:
        bench = self.bench
        is_empty = not has_graph(bench.report)
        self.empty.visible, self._body.visible = is_empty, not is_empty
        model = bench.current.request.title if bench.current else str(bench.report.sources[:1])
        if model != self.model:
            self.param.update(model=model, stage=RESULT, fold_by="", opened=None)
        wanted = _Wanted(id(bench.report), self.stage, self.fold_by, bench.colour_by, self.opened)
        if not is_empty and (self._asked is None or self._asked[0] != wanted):
            self._asked = wanted, bench.report
            self._start(wanted, bench.report)
        elif not is_empty and self.scene and self.scene.graphs.report is bench.report:
            self._show_selection(self.scene)

    def _start(self, wanted: _Wanted, report: Report) -> None:
        known = self.scene.graphs if self.scene and self.scene.graphs.report is report else None

        def work() -> tuple[GraphScene, frozenset[str], str, Drawing]:
            graphs = known or Graphs(report)
            scene = graphs.scene(wanted.stage, wanted.way)
            opened = folding.first_opened(scene.root) if wanted.opened is None else wanted.opened
            mode = wanted.mode if wanted.mode in graphs.colouring.modes else BY_OP
            return scene, opened, mode, draw(scene, opened, mode)

        self.mark_stale(True)
        self.background(work, lambda made: self._show(*made))

    def _show(self, scene: GraphScene, opened: frozenset[str], mode: str, drawing: Drawing) -> None:
        if self.scene is None or (self.scene.stage, self.scene.way) != (scene.stage, scene.way):
            self._first_change, self._revealed = 0, None
        self.scene, self._opened, self._drawing = scene, opened, drawing
        self.diagram.param.update(svg=drawing.svg, subject=f"{self.model} {scene.way}")
        self.toolbar.set(self._controls(scene, mode))
        hint = drawing.has_distant_inputs and h(
            "span.small.muted.nowrap", "○ also reads a distant op", title="Point at the box to see which."
        )
        self.footer.set(h("div.row", h("div.grow", scene.legend(mode)), hint))
        self.mark_stale(False)
        self._show_selection(scene)

    def failed(self, error: Exception) -> None:
        """The controls stay, so that folds which could not be laid out can be closed."""
        self.mark_stale(False)
        super().failed(error)

    def _show_selection(self, scene: GraphScene) -> None:
        selected, clicked = self._clicked
        is_own = not scene.is_result and selected == self.bench.op and clicked in scene.final_names
        keys = [clicked] if is_own else scene.keys_of(self.bench.op)
        self.diagram.marked = list(dict.fromkeys(self._drawing.value_of_op[key] for key in keys))
        self.details.root.visible = self.details.shown = scene.is_result
        self.changes.visible = not scene.is_result
        if not scene.is_result:
            self.changes.set(change_list(scene, keys, self._first_change))
        if self._revealed != keys:
            self._revealed = keys
            if closed := folding.folds_around(scene.root, keys) - self._opened:
                self.opened = self._opened | closed

    def _controls(self, scene: GraphScene, mode: str) -> list[Any]:
        has_folds = any(scene.root.folds())
        can_open = len(scene.ops) <= _MOST_OPS_OPEN
        too_many = not can_open and f"Over {_MOST_OPS_OPEN:,} ops take too long to lay out. Open some folds."
        modes = scene.graphs.colouring.modes
        controls = h(
            "div.row.wrap",
            self._stepper(scene),
            scene.is_result and modes[1:] and markup.segments(modes, mode, "mode"),
            h("span.grow"),
            scene.ways[1:]
            and markup.field("Fold by", markup.select("Fold by", scene.ways, scene.way, "way")),
            has_folds
            and h(
                "span.segments",
                markup.button("Open all", "all", "open", disabled=not can_open, title=too_many),
                markup.button("Close all", "all", "close"),
            ),
            style="gap: 4px 8px",
        )
        complaint = scene.graphs.complaint
        return [controls, complaint and markup.banner("warn", f"The stages cannot be shown. {complaint}")]

    def _stepper(self, scene: GraphScene) -> Markup | None:
        names = list(scene.graphs.stages)
        if names == [RESULT]:
            return None
        at, last = names.index(scene.stage), len(names) - 1
        labels = {name: "Result" if name == RESULT else f"{n}. {name}" for n, name in enumerate(names, 1)}
        return h(
            "span.row",
            h("span.muted", "Stage", style="margin-right: 3px"),
            markup.button("‹", "stage", names[max(at - 1, 0)], disabled=at == 0, aria_label="Previous stage"),
            markup.select("Stage", labels, scene.stage, "stage", style="width: 190px"),
            markup.button(
                "›", "stage", names[min(at + 1, last)], disabled=at == last, aria_label="Next stage"
            ),
            style="gap: 3px",
        )

    def click(self, value: str) -> None:
        """Open or close a fold, or select an op."""
        if value.startswith(FOLD):
            self.opened = (self._opened if self.opened is None else self.opened) ^ {value.removeprefix(FOLD)}
        else:
            self._find(value.removeprefix(OP))

    def _find(self, key: str) -> None:
        scene = self.scene
        if scene and scene.graphs.report is self.bench.report and key in scene.final_names:
            names = scene.final_names[key]
            self.bench.select(self.bench.op if self.bench.op in names else next(iter(names), None))
            self._clicked = self.bench.op, key
            self.refresh()

    def _open_all(self, which: str) -> None:
        folds = self.scene.root.folds() if self.scene and which == "open" else ()
        self.opened = frozenset(each.name for each in folds)

    def _turn(self, start: str) -> None:
        self._first_change = max(int(start), 0)
        self.refresh()
