"""A drawing that the browser pans and zooms by itself, and whose parts call Python when they are clicked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import param
from panel.custom import JSComponent

from tilescope.views.kit.browser_page import current_page
from tilescope.views.kit.session import Session
from tilescope.views.kit.theme import asset


class Diagram(JSComponent):
    """`on_click` is given the `data-value` of what was clicked, which may since have been redrawn away."""

    svg = param.String(doc="One `svg` element with a width and a height. What was clicked keeps its place.")
    subject = param.String(doc="A drawing of another subject is shown from its top.")
    marked = param.List([], doc="The values of the parts to highlight. A new first one is brought in sight.")

    _esm = asset("diagram.js")
    _stylesheets: ClassVar[list[str]] = [asset("html.css"), asset("diagram.css")]

    def __init__(
        self, session: Session, on_click: Callable[[str], object], *, css: str, **params: Any
    ) -> None:
        super().__init__(sizing_mode="stretch_both", margin=0, stylesheets=[asset(css)], **params)
        self._page, self._on_click = current_page(session), on_click

    def _handle_msg(self, value: object) -> None:
        self._page.act(lambda: self._on_click(str(value)))
