"""The app in a notebook cell."""

from __future__ import annotations

import os

import panel as pn

from tilescope.reports.model import Report
from tilescope.runs import Run
from tilescope.views.app import App
from tilescope.views.cell import Cell
from tilescope.workbench import Workbench

_LEAST_PX, _MOST_PX = 700, 1100
_LAB_BARS_PX = 150


def show(
    subject: Workbench | Run | Report | str | os.PathLike[str] | None = None, *, height: int | None = None
) -> pn.viewable.Viewable:
    """The whole app, bound to a workbench or opened on a run, a report or a path.

    With none, it compiles the bundled example. Make it the last line of a cell, or pass it to `display`.
    It is as tall as the window allows, unless given a `height` in pixels.
    """
    # Inline, since by default Bokeh comes from a CDN and a machine with no internet shows a blank cell.
    pn.extension("tabulator", inline=True)
    bench = Workbench.showing(subject)
    root = App(bench).root
    if subject is None:
        bench.start()
    root.param.update(sizing_mode="stretch_width", height=height or _LEAST_PX)
    styles = {**root.styles, "border": "1px solid var(--ts-line)", "overflow-x": "auto"}
    if height is None:
        styles["height"] = f"clamp({_LEAST_PX}px, 100vh - {_LAB_BARS_PX}px, {_MOST_PX}px)"
    root.styles = styles
    return Cell.around(root)
