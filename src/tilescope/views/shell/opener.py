"""Open files by path or by upload, without holding up the page. A model is compiled."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from panel.viewable import Viewable

from tilescope.example_models import EXAMPLES
from tilescope.onnx_files import is_checkpoint
from tilescope.readers.opening import recorded_examples
from tilescope.runs import toolchains
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.view import View


class Opener(View):
    watches = ("reading",)

    def build(self) -> Viewable:
        handlers: dict[str, Callable[[Any], object]] = {
            "open": lambda text: self.open(_paths(text)),
            "upload": self.open,
        }
        self.pane = Html(
            self.bench,
            handlers,
            css="opener.css",
            sizing_mode="fixed",
            width=204,
            height=34,
            css_classes=["opener"],
        )
        return self.pane

    def open(self, paths: Sequence[str | Path]) -> None:
        if len(paths) == 1 and _is_model(str(paths[0])):
            self.bench.use(toolchains.for_models().name)
            self.bench.target = str(paths[0])
            self.bench.start()
        else:
            self.bench.start_opening(*paths)

    def update(self) -> None:
        reading = self.bench.reading
        examples = (h("option", value=f"example:{name}") for name in recorded_examples())
        box = markup.text_input(
            "Path to open",
            data_enter="open",
            data_leave=True,
            placeholder="Open a path…",
            title="A log, a CSV, a netlist or a folder on the machine that Tilescope runs on. Press Enter.",
            list="recordings",
            style="flex: 1",
        )
        self.pane.set(
            h("div.row", box, markup.upload_button("Upload", "upload", multiple=True), style="gap: 6px"),
            h("datalist", examples, id="recordings"),
            reading and markup.meter(reading.fraction),
        )
        if reading:
            self.later(0.25, self.refresh)


def _is_model(name: str) -> bool:
    kind, _, rest = name.partition(":")
    is_named = kind == "hf" or (kind == "example" and rest in EXAMPLES)
    return is_named or name.lower().endswith(".onnx") or is_checkpoint(Path(name).expanduser())


def _paths(text: str) -> list[str]:
    """One path, spaces and all, if it exists; else several, as a shell would split them."""
    if os.path.exists(text.strip()):  # noqa: PTH110 - unlike Path.exists, never raises on an odd name
        return [text.strip()]
    try:
        return shlex.split(text)
    except ValueError:
        return [text.strip()]
