"""The box into which watcher output is pasted."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from markupsafe import Markup

from tilescope import watcher
from tilescope.io.files import write_atomic
from tilescope.views.kit import markup
from tilescope.views.kit.markup import h
from tilescope.workbench import Workbench
from tilescope.workbench.following import PASTED_LOG

FIELD = "Watcher output"
_EXAMPLE = (
    "Device 0 worker core(x= 0,y= 0) virtual(x=18,y=18): CWFW,   W,UPAW,MWDD,   K  rmsg:D0G|BNT h_id:708 …"
)


def box(*buttons: Any) -> Markup:
    area = h("textarea", name=FIELD, aria_label=FIELD, rows=9, placeholder=_EXAMPLE, spellcheck="false")
    return h(
        "div.stack", area, h("div.row.wrap", markup.button("Diagnose", "paste", kind="primary"), buttons)
    )


def invitation() -> Markup:
    example = markup.button("Open an example hang", "example")
    return markup.empty(
        "Find the core that holds everything up",
        "Run with `TT_METAL_WATCHER=10`, then open `generated/watcher/watcher.log` at the top right. "
        "Or paste any part of a log, or console output with a fault. Colour codes, line numbers and "
        "wrapping do no harm.",
        h("div", box(example), style="width: min(760px, 100%)"),
    )


def keep(bench: Workbench, text: str) -> Path:
    """Keep the paste as a file, so that it opens, exports and reloads like any other."""
    watcher.parse(text)  # Says what is wrong in terms of the paste, and before anything is kept.
    path = bench.new_upload_folder() / PASTED_LOG
    write_atomic(path, text)
    return path
