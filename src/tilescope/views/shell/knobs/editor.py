"""The sidebar's knob editor. It is one component, since hundreds of Panel widgets make a page crawl."""

from __future__ import annotations

import base64
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import param
from panel.custom import JSComponent

from tilescope.errors import TilescopeError
from tilescope.knobs import Settings
from tilescope.knobs.shell import MAX_BYTES
from tilescope.views.kit.theme import asset
from tilescope.views.shell.knobs import actions
from tilescope.views.shell.knobs.actions import Notice
from tilescope.views.shell.knobs.state import describe_catalogues, describe_settings
from tilescope.views.view import View


def _source(*names: str) -> str:
    return "\n".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names)


class KnobList(JSComponent):
    catalogue = param.String(doc="JSON, sent once for each toolchain.")
    state = param.String(doc="JSON, sent at each change.")
    max_bytes = param.Integer(MAX_BYTES)

    _esm = asset("transfer.js") + _source("dom.js", "rows.js", "sections.js", "editor.js")
    _stylesheets: ClassVar[list[str]] = [asset("html.css"), _source("editor.css")]

    def __init__(self, hear: Callable[[dict[str, Any]], None], **params: Any) -> None:
        super().__init__(**params)
        self._hear = hear

    def _handle_msg(self, message: dict[str, Any]) -> None:
        self._hear(message)

    def tell(self, notice: Notice | None) -> None:
        if notice:
            self._send_msg(dataclasses.asdict(notice))


class KnobEditor(View):
    """Fills the height that it is given, and scrolls inside it."""

    watches = ("knobs", "toolchain", "python", "target")

    def build(self) -> KnobList:
        self._catalogue_of: object = None
        self._complaint = ""
        self.list = KnobList(self._hear, sizing_mode="stretch_both", min_height=160, margin=0)
        return self.list

    def update(self) -> None:
        bench = self.bench
        try:
            catalogues, shell = bench.catalogues, bench.inherited
        except TilescopeError as error:
            # A catalogue that needs a missing install must not leave another toolchain's knobs on show.
            bench.error = self._complaint = str(error)
            catalogues, shell = (), Settings()
        else:
            if self._complaint and bench.error == self._complaint:
                bench.error = self._complaint = ""
        golden = bench.capabilities.only_marked_knobs
        changes = {
            "state": json.dumps(describe_settings(bench.knobs, bench.preset, shell, catalogues, golden))
        }
        if self._catalogue_of != (key := (bench.toolchain, bench.interpreter, len(catalogues))):
            changes["catalogue"] = json.dumps(describe_catalogues(catalogues, golden))
            self._catalogue_of = key
        self.list.param.update(changes)

    def _hear(self, message: dict[str, Any]) -> None:
        self.browser_page.act(lambda: self.list.tell(self.act(message)))

    def act(self, message: dict[str, Any]) -> Notice | None:
        """Do what a control asks, and say what came of it."""
        bench = self.bench
        try:
            match message["action"]:
                case "change":
                    actions.change(bench, message["changes"])
                case "reset":
                    actions.reset(bench, message["name"])
                case "reset_all":
                    bench.reset()
                case "preset":
                    return actions.apply_preset(bench, message["name"])
                case "paste":
                    return actions.paste(bench, message["text"])
                case "load":
                    content = base64.b64decode(message["content"])
                    return actions.load(bench, message["name"], content, message.get("risky"))
        except TilescopeError as error:
            return Notice(str(error), "error")
        return None
