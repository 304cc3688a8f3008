"""Text on its way to a terminal: options are named by their flags, and control characters do nothing.

A message may be stored with a run and read anywhere, so outside `cli/` it names an option as the app and
Python do, in one of the spellings of `FLAGS`. The command line puts the flag in its place.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

# The app's control, with the Python argument after it; or the argument alone, where the app has no control.
FLAGS = {
    "Shapes (shapes=)": "--shape",
    "Inputs (inputs=)": "--inputs",
    "Text (text=)": "--text",
    "Images (images=)": "--images",
    "Time limit (timeout_s=)": "--timeout",
    "Interpreter (python=)": "--python",
    "Working folder (cwd=)": "--cwd",
    "Paste in the knob editor (knobs=)": "--set",
    "Netlist (netlist=)": "--netlist",
    "Compile (compile=)": "--compile",
    "Nodes (nodes=)": "--nodes",
    "Peaks of (arch=)": "--arch",
    "Chip (arch=)": "--arch",
    "Trace (trace=)": "--trace",
    "the unticked Merge box (merge_devices=False)": "--no-merge-devices",
    "Include my model and inputs (with_model=True)": "--with-model",
    "Replace my files (force=True)": "--force",
    "Python's unseen_inputs=": "--unseen-inputs",
    "ignore_signposts=True": "--ignore-signposts",
    "Start signpost (start_signpost=)": "--start-signpost",
    "End signpost (end_signpost=)": "--end-signpost",
}
# A colon sets a value off from the option's name, and a flag needs none.
_OPTION = re.compile(f"({'|'.join(map(re.escape, FLAGS))}):?")
# All control characters but tab and newline, and those that reorder the text after them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def with_flags(text: str) -> str:
    return _OPTION.sub(lambda found: FLAGS[found[1]], text) if "=" in text else text


def with_controls(text: str) -> str:
    """For the app's banners: an option is named by its control alone."""
    return _OPTION.sub(lambda found: re.sub(r" \(\w+=\w*\)", "", found[0]), text)


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def write(text: str) -> None:
    """Plain text for stdout, where there is too much of it for a console."""
    sys.stdout.write(harmless(with_flags(text)))


class Terminal(Console):
    """The only kind of console that Tilescope prints to.

    Markup is off so that users' text, such as a[0] in an op's name, stays text. Style with rich.text.Text.
    """

    def __init__(self, *, soft_wrap: bool = True, **options: Any) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, soft_wrap=soft_wrap, **options)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(harmless(with_flags(text)), **options)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        if isinstance(renderable, Text):
            renderable = _styled_with_flags(renderable)
        for segment in super().render(renderable, options):
            is_plain = segment.control or not _CONTROL.search(segment.text)
            yield segment if is_plain else Segment(harmless(segment.text), segment.style)


def _styled_with_flags(text: Text) -> Text:
    while found := _OPTION.search(text.plain):
        before, name, after = text.divide(found.span())
        name.plain = FLAGS[found[1]]
        text = text.blank_copy().append_text(before).append_text(name).append_text(after)
    return text
