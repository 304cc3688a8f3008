"""The whole app: the headline, the sidebar, and the tabs with the placement map above them."""

from __future__ import annotations

from importlib import import_module

import panel as pn
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope.analysis.source_lines import has_calls
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.layout import column, row
from tilescope.views.kit.markup import h
from tilescope.views.kit.theme import asset
from tilescope.views.shell.details import Details
from tilescope.views.shell.headline import Headline, is_folded
from tilescope.views.shell.knobs import KnobEditor
from tilescope.views.shell.launcher import Launcher
from tilescope.views.shell.messages import Messages
from tilescope.views.shell.opener import Opener
from tilescope.views.shell.placement import Placement
from tilescope.views.view import STALE, View
from tilescope.workbench import Workbench
from tilescope.workbench.tabs import FIRST_TAB, listed_tabs

# Each tab's `module:Class`. It is imported and built when the tab is first opened.
_TAB_VIEWS = {
    "Op perf": "tabs.op_perf:OpPerf",
    "Explain": "tabs.explain.tab:Explain",
    "Precision": "tabs.precision:Precision",
    "Answers": "tabs.answers:AnswersView",
    "Memory": "tabs.memory:Memory",
    "Graph": "tabs.graph.tab:GraphView",
    "Layers": "tabs.layers.tab:Layers",
    "Watcher": "tabs.watcher.tab:Watcher",
    "Zones": "tabs.inside.zones:Zones",
    "NoC": "tabs.inside.noc:Noc",
    "Compare": "tabs.compare:Compare",
    "Search": "tabs.search:SearchTab",
    "Constraints": "tabs.constraints:Constraints",
    "Propagation": "tabs.propagation:PropagationView",
    "Log": "tabs.log:Log",
    "More": "tabs.extras:Extras",
    "Runs": "tabs.run_list:RunList",
    "Share": "export.share_tab:Share",
}
_UNDER_THE_MAP = ("Op perf", "Precision", "Memory")
VIEW_NAMES = ("Knobs", "Grid", *_TAB_VIEWS)
"""What can have a notebook cell to itself."""

# The map's share of the page. Where ops take turns on the chip it shows only one, and the table matters more.
_WHOLE_EPOCH = {"flex": "10 1 0", "min-height": "250px"}
_ONE_OP = {"flex": "5 1 0", "min-height": "190px"}
_WITH_SOURCE = {"flex": "7 1 0", "min-height": "225px"}


class App(View):
    watches = ("tab", "report", "job", "baseline", "folded", "filling", "reading")

    def build(self) -> Viewable:
        bench = self.bench
        self.views: dict[str, View] = {}
        self._tab_order: list[str] = []
        self.placement, self.details = Placement(bench), Details(bench)
        self.strip = Html(bench, {"tab": self._choose_tab})
        self._fill_buttons = {
            name: Html(
                bench, {"fill": self._fill}, css="fill_button.css", sizing_mode="fixed", width=25, height=25
            )
            for name in ("grid", "details", "tab")
        }
        self._grid = self._with_fill_button(self.placement.root, "grid", fill=True, min_width="0")
        self._details = self._with_fill_button(self.details.root, "details", fill=True)
        self._tabs = self._with_fill_button(self.strip, "tab", fill=False, flex="none", padding="0 10px")
        self._map = row(self._grid, self._details, fill=True, gap=8)
        # A box for each tab, since Bokeh draws all of a box's children again when one is added.
        self._slots = {title: column(fill=True, min_height="0") for title in _TAB_VIEWS}
        self._pages = column(*self._slots.values(), fill=True, gap=0, flex="10 1 0", min_height="210px")
        self._sidebar = _knobs(
            bench,
            flex="0 0 clamp(288px, 24%, 332px)",
            padding="8px 10px",
            background="var(--ts-panel)",
            border_right="1px solid var(--ts-line)",
            overflow="hidden auto",
        )
        self._main = column(
            Messages(bench).root,
            self._map,
            self._pages,
            fill=True,
            gap=5,
            padding="4px 10px 8px",
            overflow="auto",
            min_width="0",
        )
        self._main.stylesheets = [*self._main.stylesheets, asset("view.css")]
        return column(
            _top(bench),
            self._tabs,
            row(self._sidebar, self._main, fill=True, gap=0, min_height="0"),
            fill=True,
            gap=0,
        )

    def update(self) -> None:
        bench, tabs = self.bench, self._listed_tabs()
        title = bench.tab if bench.tab in tabs else FIRST_TAB
        self._main.css_classes = [STALE] if bench.reading else []
        self.strip.set(
            h("nav", (_tab_button(each, title, has_data) for each, has_data in tabs.items()), role="tablist")
        )
        has_map = title in _UNDER_THE_MAP and (not bench.report.cores.empty or has_calls(bench.report))
        filling = bench.filling if has_map or bench.filling == "tab" else ""
        with_tab = filling in ("", "tab")
        if with_tab and title not in self.views:
            self.views[title] = _tab_view(bench, title)
            self._slots[title].append(self.views[title].root)
        for its_title, slot in self._slots.items():
            _display(slot, with_tab and its_title == title)
        for its_title, view in self.views.items():
            view.shown = with_tab and its_title == title
        _display(self._pages, with_tab)
        _display(self._sidebar, not is_folded(bench))
        self._lay_out_map(has_map and filling != "tab", filling)
        for name, pane in self._fill_buttons.items():
            pane.set(_fill_button(name, is_filling=name == filling))

    def _listed_tabs(self) -> dict[str, bool]:
        """A run's data arrives bit by bit. Tabs keep their places until it has ended, and then move once."""
        tabs, job = listed_tabs(self.bench), self.bench.job
        if job is None or job.run != self.bench.current:
            self._tab_order = list(tabs)
        return {title: tabs[title] for title in (*self._tab_order, *tabs) if title in tabs}

    def _lay_out_map(self, is_wanted: bool, filling: str) -> None:
        _display(self._map, is_wanted)
        has_source = has_calls(self.bench.report)
        height = _WITH_SOURCE if has_source else _ONE_OP if self.bench.epoch is None else _WHOLE_EPOCH
        self._map.styles = {**self._map.styles, **height}
        self.placement.shown = is_wanted and filling != "details"
        self.details.shown = is_wanted and filling != "grid"
        _display(self._grid, filling != "details")
        _display(self._details, filling != "grid")
        beside_grid = "0 0 60%" if has_source else "0 0 clamp(250px, 33%, 480px)"
        width = "1 1 0" if filling == "details" else beside_grid
        self._details.styles = {**self._details.styles, "flex": width, "min-height": "0"}

    def _with_fill_button(self, panel: Viewable, name: str, *, fill: bool, **styles: str) -> pn.Column:
        return column(panel, self._fill_buttons[name], fill=fill, gap=0, position="relative", **styles)

    def _choose_tab(self, title: str) -> None:
        self.bench.param.update(tab=title, filling=self.bench.filling and "tab")

    def _fill(self, name: str) -> None:
        self.bench.filling = name


def single_view(bench: Workbench, name: str) -> Viewable:
    """One of `VIEW_NAMES`, under the headline that says what it shows."""
    if name == "Knobs":
        body = _knobs(bench, max_width="520px")
    elif name == "Grid":
        details = column(Details(bench).root, fill=True, flex="0 0 clamp(250px, 33%, 480px)", min_height="0")
        body = row(Placement(bench).root, details, fill=True, min_height="0")
    else:
        body = _tab_view(bench, name).root
    below = column(Messages(bench).root, body, fill=True, gap=5, padding="6px 10px 8px", overflow="auto")
    return column(_top(bench, has_sidebar=False), below, fill=True, gap=0)


def _display(box: pn.Column | pn.Row, is_wanted: bool) -> None:
    """Setting `visible` instead would have Bokeh lay out every figure of the page at once, for each box."""
    box.styles = {**box.styles, "display": "flex" if is_wanted else "none"}


def _top(bench: Workbench, *, has_sidebar: bool = True) -> pn.Column:
    headline = column(
        Opener(bench).root, Headline(bench, has_sidebar=has_sidebar).root, gap=0, position="relative"
    )
    return column(headline, flex="none", padding="8px 10px 5px", border_bottom="1px solid var(--ts-line)")


def _knobs(bench: Workbench, **styles: str) -> pn.Column:
    return column(Launcher(bench).root, KnobEditor(bench).root, fill=True, gap=8, **styles)


def _tab_view(bench: Workbench, title: str) -> View:
    module, _, name = _TAB_VIEWS[title].partition(":")
    view: View = getattr(import_module(f"{__package__}.{module}"), name)(bench)
    return view


def _tab_button(title: str, chosen: str, has_data: bool) -> Markup:
    return markup.button(
        title,
        "tab",
        title,
        kind="" if has_data else "vacant",
        role="tab",
        data_key=title,
        aria_selected=str(title == chosen).lower(),
        aria_description=not has_data and "Nothing here yet. It says how to get its data.",
    )


def _fill_button(name: str, *, is_filling: bool) -> Markup:
    label = "Show the other panels again" if is_filling else f"Fill the app with the {name}"
    return markup.button(
        "⤡" if is_filling else "⤢", "fill", "" if is_filling else name, title=label, aria_label=label
    )
