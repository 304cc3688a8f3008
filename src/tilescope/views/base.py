"""What every view is: built once, then updated from the workbench, and never slow on the event loop."""

from __future__ import annotations

import asyncio
import functools
import logging
import threading
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import panel as pn
import param
from panel.io.state import set_curdoc
from panel.viewable import Viewable, Viewer

from tilescope.errors import TilescopeError
from tilescope.workbench import Workbench

T = TypeVar("T")

_log = logging.getLogger("tilescope")


class View(Viewer):
    """Subclasses make their components in `build` and fill them in `update`."""

    watches: ClassVar[tuple[str, ...]] = ("report",)
    """The workbench's parameters that `update` depends on."""

    shown = param.Boolean(True, doc="A hidden view skips updates, and catches up when it is shown again.")

    def __init__(self, bench: Workbench, **params: Any) -> None:
        super().__init__(**params)
        self.bench = bench
        self._latest: dict[str, object] = {}
        self.root = self.build()
        bench.param.watch(self.refresh, list(self.watches))
        self.param.watch(self.refresh, "shown")
        self.refresh()

    def __panel__(self) -> Viewable:
        return self.root

    def build(self) -> Viewable:
        raise NotImplementedError

    def update(self) -> None:
        raise NotImplementedError

    def refresh(self, *events: object) -> None:
        if self.shown:
            self._on_loop(self.update)

    def post(self, change: Callable[[], object]) -> None:
        """Have a change made on the event loop. Safe from any thread."""
        self.bench.dispatch(lambda: self._on_loop(change))

    def background(self, work: Callable[[], T], done: Callable[[T], object], *, key: str = "") -> None:
        """Do `work` on a thread, then `done` on the event loop, unless newer work has the same key."""
        token = self._latest[key] = object()

        def finish(change: Callable[[], object]) -> None:
            self.post(lambda: change() if self._latest[key] is token else None)

        def attempt() -> None:
            try:
                result = work()
            except Exception as error:
                finish(functools.partial(self.failed, error))
            else:
                finish(lambda: done(result))

        threading.Thread(target=attempt, daemon=True).start()

    def later(self, seconds: float, change: Callable[[], object], *, key: str = "later") -> None:
        """Make a change after a while, replacing one that waits under the same key.

        To poll, call this from `update` for as long as there is a reason to.
        """
        token = self._latest[key] = object()
        timer = threading.Timer(
            seconds, self.post, [lambda: change() if self._latest[key] is token else None]
        )
        timer.daemon = True
        timer.start()

    def failed(self, error: Exception) -> None:
        """Report an error. One view's bug must not stop the others from updating."""
        if isinstance(error, TilescopeError):
            self.bench.error = str(error)
        else:
            _log.error("%s failed", type(self).__name__, exc_info=error)
            self.bench.error = f"Tilescope itself failed in {type(self).__name__}: {error!r}"

    def _on_loop(self, change: Callable[[], object]) -> None:
        # Else a change to a Bokeh model takes another way to the browser than Panel's changes do, and can
        # overtake the one that adds its figure. `hold` would drop changes made while the page loads.
        with pn.io.unlocked(policy="collect"):
            try:
                change()
            except Exception as error:
                self.failed(error)
        # In a notebook, Bokeh models that were changed directly are not sent by themselves.
        pn.io.push_notebook(self.root)


def attach(bench: Workbench) -> None:
    """Route the workbench's background changes through the event loop of this session or kernel."""
    document = pn.state.curdoc
    if document is not None and document.session_context is not None:

        def in_session(change: Callable[[], None]) -> None:
            with set_curdoc(document):
                change()

        def dispatch(change: Callable[[], None]) -> None:
            if document.session_context is not None:
                document.add_next_tick_callback(functools.partial(in_session, change))

        bench.dispatch = dispatch
        return
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return

    def dispatch_to_kernel(change: Callable[[], None]) -> None:
        loop.call_soon_threadsafe(change)

    bench.dispatch = dispatch_to_kernel


def column(*children: Any, fill: bool = False, gap: int = 8, **styles: str) -> pn.Column:
    """Children top to bottom. With `fill` it takes all the height that is left. Keywords are CSS."""
    # Panel gives each column an invisible scroll button, which would take a gap of its own.
    return pn.Column(*children, stylesheets=[".scroll-button { display: none; }"], **_box(fill, gap, styles))


def row(*children: Any, fill: bool = False, gap: int = 12, **styles: str) -> pn.Row:
    return pn.Row(*children, **_box(fill, gap, styles))


def figure_pane(figure: Any, **params: Any) -> pn.pane.Bokeh:
    """Give a `height` for a fixed one; otherwise the figure fills its container."""
    sizing_mode = "stretch_width" if "height" in params else "stretch_both"
    return pn.pane.Bokeh(figure, **{"sizing_mode": sizing_mode, "margin": 0, **params})


def _box(fill: bool, gap: int, styles: dict[str, str]) -> dict[str, Any]:
    css = {"gap": f"{gap}px", **{name.replace("_", "-"): value for name, value in styles.items()}}
    return {"sizing_mode": "stretch_both" if fill else "stretch_width", "margin": 0, "styles": css}
