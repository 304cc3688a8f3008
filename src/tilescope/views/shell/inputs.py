"""The sidebar's inputs of a model: typed text, uploaded files, or a path on this machine."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from tilescope.errors import InputError
from tilescope.io.images import is_image
from tilescope.io.text import read_text
from tilescope.runs.request import INPUT_FIELDS, input_field_for
from tilescope.views.kit import markup
from tilescope.views.kit.markup import h
from tilescope.workbench import Workbench

_TEXT, _PATH = "Lines of text", "Inputs file"
_MOST_BYTES_SHOWN = 50_000


class InputsBox:
    """A part of the launcher's pane, so that what was typed arrives before a click on Run."""

    def __init__(self, bench: Workbench) -> None:
        self.bench = bench
        self.handlers: dict[str, Callable[[Any], object]] = {
            "type text": self._type,
            "inputs path": self._name,
            "upload inputs": self._upload,
            "clear inputs": lambda _: self._name(""),
        }

    @property
    def _path(self) -> str:
        return next(filter(None, (getattr(self.bench, name) for name in INPUT_FIELDS)), "")

    def _lines(self) -> str:
        """Empty for a file that is too long to edit here."""
        with contextlib.suppress(InputError):
            if self.bench.text and (path := Path(self.bench.text).expanduser()).is_file():
                return read_text(path, max_bytes=_MOST_BYTES_SHOWN).strip()
        return ""

    def _title(self) -> str:
        """The folder of an upload has a random name."""
        path = Path(self._path)
        is_upload = self.bench.images and path.is_relative_to(self.bench.store.root)
        return "your pictures" if is_upload else path.name or "the default"

    def html(self) -> Markup:
        path, lines = self._path, self._lines()
        box = h(
            "textarea",
            lines,
            name=_TEXT,
            aria_label=_TEXT,
            rows=3,
            data_action="type text",
            placeholder="Text, a sample on each line",
        )
        files = h(
            "div.row",
            markup.text_input(
                _PATH, path, "inputs path", placeholder="or give a path", style="flex: 1", title=path
            ),
            markup.upload_button("Upload", "upload inputs", multiple=True, aria_label="Upload inputs"),
            markup.button("✕", "clear inputs", disabled=not path, aria_label="Clear the inputs"),
            style="gap: 4px",
        )
        hint = h("span.small.muted", "Images, a text file, or arrays in .npz")
        title = h("summary.small.muted.clip", f"Inputs: {self._title()}")
        return h("details", title, h("div.stack.tight", box, files, hint, style="margin-top: 4px"))

    def _type(self, text: str) -> None:
        if text.strip():
            self.bench.use_inputs(text=text.split("\n"))
        elif self._lines():
            self.bench.use_inputs()

    def _name(self, text: str) -> None:
        path = text.strip()
        self.bench.use_inputs(**{input_field_for(Path(path)): path} if path else {})

    def _upload(self, paths: Sequence[Path]) -> None:
        if len(paths) > 1 and not all(map(is_image, paths)):
            raise InputError("Upload one text file, one .npz file, or any number of pictures.")
        self._name(str(paths[0].parent if len(paths) > 1 else paths[0]))
