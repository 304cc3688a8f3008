"""A pane of HTML whose controls call Python."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import param
from panel.custom import JSComponent

from tilescope.errors import InputError, TilescopeError
from tilescope.views import markup
from tilescope.views.theme import asset
from tilescope.workbench import Workbench

MAX_UPLOAD_BYTES = 2**31


class Html(JSComponent):
    """Handlers get the control's value as text; an upload's gets the paths of the saved files.

    A `TilescopeError` that one raises becomes the workbench's error banner.
    """

    html = param.String()

    _esm = asset("transfer.js") + asset("html.js")
    _stylesheets: ClassVar[list[str]] = [asset("html.css")]

    def __init__(
        self,
        bench: Workbench,
        handlers: Mapping[str, Callable[[Any], object]] | None = None,
        *,
        css: str = "",
        **params: Any,
    ) -> None:
        super().__init__(**{"sizing_mode": "stretch_width", "margin": 0, "stylesheets": [css], **params})
        self._bench = bench
        self._handlers = handlers or {}
        self._uploads: list[Path] = []
        self.fields: dict[str, str] = {}
        """What the named controls held when the last action was sent."""

    def set(self, *children: Any) -> None:
        self.html = str(markup.join(children))

    def download(self, name: str, content: str | bytes) -> None:
        data = content.encode() if isinstance(content, str) else content
        self._send_msg({"download": name, "data": base64.b64encode(data).decode()})

    def act(self, action: str, value: Any = "", **fields: str) -> None:
        """Do what a control does."""
        self.fields.update(fields)
        try:
            self._handlers[action](value)
        except TilescopeError as error:
            self._bench.error = str(error)

    def _handle_msg(self, message: dict[str, Any]) -> None:
        if "upload" not in message:
            self.fields.update(message["fields"])
            self.act(message["action"], message["value"])
            return
        try:
            self._receive(message)
        except (OSError, InputError) as error:
            self._bench.error = f"{message['name']} could not be uploaded: {error}"
            self._send_msg({"received": False})
            return
        self._send_msg({"received": True})
        if message["last"]:
            self.act(message["upload"], self._uploads)

    def _receive(self, chunk: dict[str, Any]) -> None:
        if chunk["offset"] > MAX_UPLOAD_BYTES:
            raise InputError("it is larger than 2 GiB. Open it by its path instead.")
        if chunk["offset"] == 0:
            self._uploads = self._uploads if chunk["index"] else []
            folder = self._uploads[0].parent if self._uploads else self._bench.store.new_folder("uploads")
            self._uploads.append(folder / (Path(chunk["name"]).name.lstrip(".") or "upload"))
        with self._uploads[-1].open("ab") as stream:
            stream.write(base64.b64decode(chunk["data"]))
