"""Under a tune's result: the real compiler's netlist, how much of the result maps to it, and the snippet."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import param
from panel.viewable import Viewable

from tilescope.runs.hand_off import open_netlist
from tilescope.runs.tunable import HandOff
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.view import View

_NETLIST = "Netlist"
_LISTED = 50


class HandOffCard(View):
    watches = ("search",)
    remembers = ("source",)

    source = param.String("", doc="The path of the real netlist, or the run that compiled it.")

    def build(self) -> Viewable:
        self._asked: object = None
        self._found: HandOff | None = None
        handlers = {
            "netlist": self._choose,
            "upload": lambda paths: self._choose(str(paths[0])),
            "snippet": self._save,
        }
        self.pane = Html(self.bench, handlers, css_classes=["hand-off"])
        return self.pane

    def update(self) -> None:
        tuning = self.bench.searches.get("tune")
        self.pane.visible = bool(tuning and tuning.run)
        if tuning and tuning.run and self._asked != (tuning.run, self.source):
            self._asked = tuning.run, self.source
            self._work_out(self.source)

    def _choose(self, source: str) -> None:
        self._work_out(source.strip())

    def _work_out(self, source: str) -> None:
        tuning, store = self.bench.searches["tune"], self.bench.store
        if self._found is None:
            self._draw()
        self.background(
            lambda: tuning.hand_off(open_netlist(source, store) if source else None),
            functools.partial(self._show, (tuning.run, source)),
        )

    def _show(self, asked: tuple[object, str], found: HandOff) -> None:
        self._asked, self.source, self._found = asked, asked[1], found
        self._draw()

    def _draw(self) -> None:
        compiler, found = self.bench.searches["tune"].tunable.snippet_for, self._found
        save = markup.button(f"Save {compiler} snippet", "snippet", disabled=found is None)
        if self.bench.searches["tune"].tunable.hand_off is None:  # Its ops need no netlist to name them.
            self.pane.set(
                h("div.row", found and markup.copy_button(f"Copy as {compiler} code", found.text), save)
            )
            return
        box = markup.text_input(
            _NETLIST, self.source, data_enter="netlist", placeholder=f"{compiler}'s: a path or a run…"
        )
        controls = h(
            "div.row.wrap",
            markup.field(_NETLIST, h("span", box, style="display: grid; width: 210px")),
            markup.upload_button("Upload", "upload"),
            save,
        )
        told = h("div.small", self._told(found), style="max-height: 110px; overflow: auto") if found else None
        self.pane.set(h("div.card.stack.tight", controls, told))

    def _told(self, found: HandOff) -> list[Any]:
        """Without a netlist every override has the same reason, which the warning gives."""
        missed = found.unmapped if self.source else []
        rows = (h("li", h("code", row.op), f" {row.field}: {row.why_not}") for row in missed[:_LISTED])
        return [
            h("div", self.source and f"For {Path(self.source).name}: ", found.summary),
            [h("div.warn", warning) for warning in found.warnings],
            missed and h("ul", rows),
        ]

    def _save(self, _: str) -> None:
        if self._found:
            compiler = self.bench.searches["tune"].tunable.snippet_for
            self.pane.download(f"tuned_{compiler.lower().replace('-', '')}.py", self._found.text)
