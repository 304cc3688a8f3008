"""A pane of HTML whose controls call Python."""

from __future__ import annotations

import base64
import itertools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import param
from markupsafe import escape
from panel.custom import JSComponent

from tilescope.errors import InputError, TilescopeError
from tilescope.views.kit import markup
from tilescope.views.kit.browser_page import current_page
from tilescope.views.kit.session import Session
from tilescope.views.kit.theme import asset

MAX_UPLOAD_BYTES = 2**31
_PIECE_BYTES = 2 << 20
"""Of a download. Jupyter's proxy drops the connection at a message of 10 MiB."""


class Html(JSComponent):
    """Handlers get the control's value as text; an upload's gets the paths of the saved files.
    The handler of an action written `verb:subject` is that of `verb`, and gets the subject too.

    A `TilescopeError` that one raises becomes the session's error banner, until the user tries again.
    `css` names a file in assets/.
    With a `draft` name, what the controls hold is kept in the session for the next page.
    """

    html = param.String()

    _esm = asset("transfer.js") + asset("html.js")
    _stylesheets: ClassVar[list[str]] = [asset("html.css")]

    def __init__(
        self,
        session: Session,
        handlers: Mapping[str, Callable[..., object]] | None = None,
        *,
        css: str = "",
        draft: str | None = None,
        **params: Any,
    ) -> None:
        sheets = [asset(css)] if css else []
        super().__init__(**{"sizing_mode": "stretch_width", "margin": 0, "stylesheets": sheets, **params})
        self._session, self._page = session, current_page(session)
        self._complaint = "", ""
        """The action that failed last, and its error."""
        self._handlers = handlers or {}
        self._uploads: list[Path] = []
        self._downloads: dict[int, tuple[str, bytes]] = {}
        self._tickets = itertools.count()
        self.fields: dict[str, str] = session.drafts.setdefault(draft, {}) if draft else {}
        """What the named controls held when the last action was sent."""

    def set(self, *children: Any) -> None:
        self.html = str(markup.join(children))

    def download(self, name: str, content: str | bytes) -> None:
        ticket = next(self._tickets)
        self._downloads[ticket] = name, content.encode() if isinstance(content, str) else content
        self._send_piece(ticket, 0)

    def _send_piece(self, ticket: int, index: int) -> None:
        """The browser asks for each piece after the first."""
        if ticket not in self._downloads:  # A pane that is shown twice is asked twice.
            return
        name, content = self._downloads[ticket]
        start, end = index * _PIECE_BYTES, (index + 1) * _PIECE_BYTES
        if last := end >= len(content):
            del self._downloads[ticket]
        data = base64.b64encode(content[start:end]).decode()
        self._send_msg({"ticket": ticket, "name": name, "index": index, "data": data, "last": last})

    def act(self, action: str, value: Any = "", **fields: str) -> None:
        """Do what a control does."""
        self.fields.update(fields)
        self._forget_complaint(action)
        verb, _, subject = action.partition(":")
        try:
            self._handlers[verb](*([value, subject] if subject else [value]))
        except TilescopeError as error:
            self._complaint = action, str(error)
            self._session.error = str(error)

    def _forget_complaint(self, action: str | None = None) -> None:
        failed_action, complaint = self._complaint
        if action in (None, failed_action) and self._session.error == complaint:
            self._session.error = ""

    def _handle_msg(self, message: dict[str, Any]) -> None:
        self._page.act(lambda: self._answer(message))

    def _answer(self, message: dict[str, Any]) -> None:
        if "upload" in message:
            self._take_chunk(message)
        elif "ticket" in message:
            self._send_piece(message["ticket"], message["index"])
        elif self._offers(message["control"], message["action"], message["value"]):
            if message["control"] == "BUTTON":
                self._forget_complaint()
            self.fields.update(message["fields"])
            self.act(message["action"], message["value"])

    def _offers(self, control: str, action: str, value: str) -> bool:
        """A click may have been made on a control that has since been removed or disabled."""
        if control == "SELECT" and f'<option value="{escape(value)}"' not in self.html:
            return False
        if control != "BUTTON":
            return f'="{escape(action)}"' in self.html
        tags = re.findall(rf'<button[^>]* data-action="{re.escape(escape(action))}"[^>]*>', self.html)
        enabled = [tag for tag in tags if ' disabled=""' not in tag]
        return any(not value or f' data-value="{escape(value)}"' in tag for tag in enabled)

    def _take_chunk(self, message: dict[str, Any]) -> None:
        try:
            self._receive(message)
        except (OSError, InputError) as error:
            self._session.error = f"{message['name']} could not be uploaded: {error}"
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
            folder = self._uploads[0].parent if self._uploads else self._session.new_upload_folder()
            self._uploads.append(folder / (Path(chunk["name"]).name.lstrip(".") or "upload"))
        with self._uploads[-1].open("ab") as stream:
            stream.write(base64.b64decode(chunk["data"]))
