"""Colours and figure styling.

Bokeh cannot see the page's theme, so figures are transparent and drawn in tones that read on both light
and dark. HTML takes its colours from the `--ts-*` variables of assets/tokens.css.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from bokeh.models import CustomJS
from bokeh.palettes import YlGnBu9, YlOrRd9, interp_palette
from bokeh.plotting import figure

FONT = "Inter, system-ui, sans-serif"
INK = "#7b8594"
RULE = "rgba(128, 138, 152, 0.22)"
VACANT = "rgba(128, 138, 152, 0.13)"
UNKNOWN = "#aab1bb"
HIGHLIGHT = "#e0218a"

# A hover's template for a source with a plain-text `tip` column.
TIP = '<div style="white-space: pre-line; font-size: 12px; color: #1c2128">@tip</div>'

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, SKY, VERMILION, PURPLE, YELLOW = CATEGORIES = (
    "#0072b2", "#e69f00", "#009e73", "#56b4e9", "#d55e00", "#cc79a7", "#f0e442",
)  # fmt: skip

LOAD_RAMP: tuple[str, ...] = interp_palette(YlGnBu9[::-1][1:8], 64)
ERROR_RAMP: tuple[str, ...] = interp_palette(YlOrRd9[::-1][:8], 64)

# Bokeh frames a clicked figure with a dotted line for as long as it has the focus.
_DROP_FOCUS = """
let focused = document.activeElement;
while (focused?.shadowRoot?.activeElement) focused = focused.shadowRoot.activeElement;
focused?.blur();
"""


@functools.cache
def asset(name: str) -> str:
    return (Path(__file__).parents[1] / "assets" / name).read_text(encoding="utf-8")


def category(index: int) -> str:
    return CATEGORIES[index] if index < len(CATEGORIES) else UNKNOWN


def shade(ramp: tuple[str, ...], fraction: float) -> str:
    return ramp[round(min(max(fraction, 0), 1) * (len(ramp) - 1))]


def ink_on(fill: str) -> str:
    """A text colour that reads on a fill."""
    if not fill.startswith("#"):
        return INK
    red, green, blue = (int(fill[at : at + 2], 16) for at in (1, 3, 5))
    return "#14171c" if 0.299 * red + 0.587 * green + 0.114 * blue > 135 else "#ffffff"


def plot(**options: Any) -> figure:
    """A figure in the app's style, filling its container and with no toolbar."""
    defaults = {"sizing_mode": "stretch_both", "tools": "", "toolbar_location": None, "min_border": 4}
    clear = dict.fromkeys(("background_fill_color", "border_fill_color", "outline_line_color"))
    made = figure(**{**defaults, **clear, **options})
    made.grid.grid_line_color = RULE
    made.js_on_event("tap", CustomJS(code=_DROP_FOCUS))
    for axis in made.axis:
        axis.update(axis_line_color=None, major_tick_line_color=None, minor_tick_line_color=None)
        axis.update(major_tick_out=2, major_label_standoff=3, axis_label_text_font_style="normal")
        for part in ("major_label", "axis_label"):
            axis.update(**{f"{part}_text_color": INK, f"{part}_text_font": FONT})
            axis.update(**{f"{part}_text_font_size": "11px"})
    return made
