"""The whole app: the sidebar, the headline, and the tabs with the placement map above them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from panel.viewable import Viewable

from tilescope.reports.model import Report
from tilescope.views import markup, theme
from tilescope.views.base import View, attach, column, row
from tilescope.views.details import Details
from tilescope.views.headline import Headline
from tilescope.views.html import Html
from tilescope.views.knobs import KnobEditor
from tilescope.views.launcher import Launcher
from tilescope.views.markup import h
from tilescope.views.opener import Opener
from tilescope.views.placement import Placement


@dataclass(frozen=True)
class Tab:
    title: str
    view: str
    """`module:Class` under this package. It is imported and built when the tab is first opened."""
    with_grid: bool = False
    """Shown below the placement map, rather than on the whole page."""
    suits: Callable[[Report], bool] = lambda report: False
    """Whether a newly opened report is best met here. The first such tab is opened."""
    optional: bool = False
    """Listed only while it suits the report."""


def _has(*parts: str) -> Callable[[Report], bool]:
    """By its type's name, so that a tab's code is not imported for a report that does not need it."""
    return lambda report: any(type(each).__name__ in parts for each in report.parts)


_LOG = "Log"
# The map's share of the page. Where ops take turns on the chip it shows only one, and the table matters more.
_WHOLE_EPOCH = {"flex": "11 1 0", "min-height": "290px"}
_ONE_OP = {"flex": "4 1 0", "min-height": "225px"}

TABS = (
    Tab(
        "Op perf",
        "op_perf:OpPerf",
        with_grid=True,
        suits=lambda report: not (report.ops.empty or _has("L1Timeline", "WatcherLog")(report)),
    ),
    Tab("Precision", "precision:Precision", with_grid=True),
    Tab("Memory", "memory:Memory", with_grid=True, suits=_has("L1Timeline")),
    Tab("Watcher", "watcher.tab:Watcher", suits=_has("WatcherLog")),
    Tab("Compare", "compare:Compare"),
    Tab("Search", "search:SearchTab"),
    Tab("Constraints", "constraints:Constraints"),
    Tab("Propagation", "propagation:PropagationView", suits=_has("Propagation"), optional=True),
    Tab(_LOG, "log:Log", suits=_has("LogFile")),
    Tab("Share", "share:Share"),
    Tab("More", "extras:Extras", suits=lambda report: bool(report.tables or report.texts), optional=True),
)


class App(View):
    watches = ("tab", "report", "job")

    def build(self) -> Viewable:
        bench = self.bench
        attach(bench)
        self.views: dict[str, View] = {}
        # A tab that was chosen before the app was made, in Python or by a bundle, is kept.
        self._met = None if bench.tab == TABS[0].title else self._opened()
        self.launcher, self.headline, self.opener = Launcher(bench), Headline(bench), Opener(bench)
        self.knobs = KnobEditor(bench)
        self.placement, self.details = Placement(bench), Details(bench)
        self.strip = Html(bench, {"tab": lambda title: bench.param.update(tab=title)})
        self._map = row(self.placement.root, self.details.root, fill=True)
        self._pages = column(fill=True, flex="9 1 0", min_height="210px")
        sidebar = column(
            self.launcher.root,
            self.knobs.root,
            fill=True,
            flex="0 0 332px",
            padding="10px 12px",
            background="var(--ts-panel)",
            border_right="1px solid var(--ts-line)",
        )
        top = column(self.opener.root, self.headline.root, gap=0, position="relative", flex="none")
        main = column(
            top,
            self.strip,
            self._map,
            self._pages,
            fill=True,
            gap=6,
            padding="10px 14px",
            overflow="auto",
            min_width="660px",
        )
        root = row(sidebar, main, fill=True, gap=0)
        root.stylesheets = [theme.asset("tokens.css")]
        return root

    def update(self) -> None:
        bench, report = self.bench, self.bench.report
        tabs = {tab.title: tab for tab in TABS if not tab.optional or tab.suits(report)}
        self._meet(tabs)
        tab = tabs.get(bench.tab, TABS[0])
        buttons = (
            markup.button(title, "tab", title, role="tab", aria_selected=str(title == tab.title).lower())
            for title in tabs
        )
        self.strip.set(h("nav", buttons, role="tablist"))
        if tab.title not in self.views:
            module, _, name = tab.view.partition(":")
            self.views[tab.title] = getattr(import_module(f"{__package__}.{module}"), name)(bench)
            self._pages.append(self.views[tab.title].root)
        for title, view in self.views.items():
            view.shown = view.root.visible = title == tab.title
        with_map = tab.with_grid and not report.cores.empty
        self._map.styles = {**self._map.styles, **(_ONE_OP if bench.epoch is None else _WHOLE_EPOCH)}
        self._map.visible = self.placement.shown = self.details.shown = with_map

    def _opened(self) -> object:
        return None if self.bench.current else (tuple(self.bench.paths) or id(self.bench.report))

    def _meet(self, tabs: dict[str, Tab]) -> None:
        """Go to the tab that suits files just opened, or what a command has left so far.

        A golden compile leaves the user where they are, and so does a command if they went elsewhere.
        """
        bench, run = self.bench, self.bench.current
        running = run is not None and run.status == "running"
        subject = (run, running) if run else tuple(bench.paths) or id(bench.report)
        is_new, self._met = subject != self._met, subject
        if not is_new or (run and (run.request.model or bench.tab not in (TABS[0].title, _LOG))):
            return
        suited = (title for title, tab in tabs.items() if tab.suits(bench.report) and not running)
        bench.tab = next(suited, _LOG if run else bench.tab)
