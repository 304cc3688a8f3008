"""A notebook cell's output: a frame around a page that the kernel serves."""

from __future__ import annotations

import json
from typing import Any

import panel as pn
import param

from tilescope.views.hosts.kernel_server import kernel_server
from tilescope.views.kit.markup import h
from tilescope.views.kit.theme import asset


class Cell(pn.Column):
    """Alone in a cell it is plain HTML, and needs nothing of Panel in the notebook's page."""

    shown = param.Integer(doc="Which of the kernel server's views it frames.")
    css_height = param.String()

    @classmethod
    def framing(cls, shown: int, css_height: str) -> Cell:
        pane = pn.pane.HTML(_frame(shown, css_height), sizing_mode="stretch_width", margin=0)
        return cls(pane, shown=shown, css_height=css_height, sizing_mode="stretch_width", margin=0)

    _rename = {**pn.Column._rename, "shown": None, "css_height": None}  # noqa: RUF012

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        if len(self.objects) != 1:  # The user has added to it.
            return super()._repr_mimebundle_(include, exclude)
        height = f"{self.height}px" if self.height else self.css_height
        return {"text/html": _frame(self.shown, height), "text/plain": "Tilescope. Run this cell to see it."}


def _frame(shown: int, css_height: str) -> str:
    server = kernel_server()
    address = {"name": server.name, "port": server.port, "ticket": server.new_ticket(), "show": shown}
    script = f"<script>(\n{asset('cell.js')})({json.dumps(address)});</script>"
    first_page = f'<body style="color: gray; font: 14px sans-serif">{script}'
    style = f"display: block; width: calc(100% - 2px); height: {css_height}; border: 1px solid #8884"
    return str(h("iframe", srcdoc=first_page, title="Tilescope", allow="clipboard-write", style=style))
