"""The app, or one of its views, in a notebook cell."""

from __future__ import annotations

import os

import panel as pn
from IPython import get_ipython

from tilescope.errors import InputError
from tilescope.model.report import Report
from tilescope.model.status import Status
from tilescope.runs import Run
from tilescope.views.app import VIEW_NAMES
from tilescope.views.hosts.cell import Cell
from tilescope.views.hosts.kernel_server import build, kernel_server
from tilescope.views.kit.browser_page import open_page
from tilescope.workbench import Workbench

# As tall as the window, less JupyterLab's own bars.
_APP_HEIGHT = "clamp(700px, 100vh - 150px, 1100px)"
_VIEW_HEIGHT = "520px"


def show(
    subject: Workbench | Run | Report | str | os.PathLike[str] | None = None,
    *,
    height: int | None = None,
    view: str | None = None,
) -> pn.viewable.Viewable:
    """The app, for the last line of a cell or for `display`. Views of one workbench share its selection.

    Args:
        subject: A workbench to bind to, or a run, a report or a path to open. By default the bundled example.
        height: In pixels. By default it is as tall as the window allows.
        view: "Knobs", "Grid" or the title of a tab, to show that alone.
    """
    if view is not None and view not in VIEW_NAMES:
        raise InputError(f"There is no view called {view!r}. Choose from {', '.join(VIEW_NAMES)}.")
    bench = Workbench.showing(subject)
    if subject is None:
        _show_example(bench)
    css_height = f"{height}px" if height else _VIEW_HEIGHT if view else _APP_HEIGHT
    if pn.state.curdoc is not None and pn.state.curdoc.session_context is not None:
        # This is part of a Panel app of the user's, whose server will do.
        page = open_page(bench, lambda: build(bench, view))
        page.param.update(sizing_mode="stretch_width", styles={"height": css_height})
        return page
    if _notebook_uses_panel():
        pn.extension(inline=True)  # By default it comes from a CDN, and is blank with no internet.
    return Cell.framing(kernel_server().add(bench, view), css_height)


def _show_example(bench: Workbench) -> None:
    """It is compiled only if the store does not hold it already."""
    for summary in reversed(bench.store.summaries()):
        if (summary.title, summary.status, summary.changes) == (bench.target, Status.PASSED, ""):
            bench.take_up(bench.store.get(summary.id))
            return
    bench.start()


def _notebook_uses_panel() -> bool:
    """Then the app may be put into a Panel layout, which needs Panel's scripts in the notebook's page."""
    values = list(shell.user_ns.values()) if (shell := get_ipython()) else []
    modules = (getattr(value, "__module__", None) or getattr(value, "__name__", "") for value in values)
    return any(str(module).partition(".")[0] == "panel" for module in modules)
