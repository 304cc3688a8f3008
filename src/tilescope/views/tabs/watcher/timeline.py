"""States over time, a lane for each thing followed. The states and their colours are the caller's."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from tilescope.views.kit import theme
from tilescope.views.kit.grid import Box, CoreGrid
from tilescope.views.kit.layout import column

_LANE_PX, _AXIS_PX, _TALLEST_PX = 19, 26, 220
_TICKS = 7


@dataclass(frozen=True)
class Lane:
    label: str
    states: Sequence[str]
    """One for each moment."""
    texts: Sequence[str] = ()
    """One for each moment, if any. A stretch with one state and text is drawn as one bar."""


class Timeline:
    def __init__(self, on_click: Callable[[int, int], object], *, name: str) -> None:
        """`on_click` is given the moment and the lane."""
        self.grid = CoreGrid(on_click, name=name)
        self.grid.figure.min_border_right = 16  # Room for the last tick's label.
        # Sized and hidden through a box, since a figure whose own pane is shown again keeps its old picture.
        self.root = column(self.grid.root, flex="none")
        self.root.height = _AXIS_PX + _LANE_PX
        self._lanes = self._moments = 0

    def draw(self, moments: Sequence[str], lanes: Sequence[Lane], palette: Mapping[str, str]) -> None:
        self._lanes, self._moments = len(lanes), len(moments)
        bars = []
        for y, lane in enumerate(lanes):
            start = 0
            for (state, text), alike in groupby(zip(lane.states, lane.texts or lane.states, strict=True)):
                width = len(list(alike))
                when = " to ".join(dict.fromkeys((moments[start], moments[start + width - 1])))
                tip = f"{lane.label}: {text or state}\n{when}"
                # The first line labels the bar where it fits whole; the rest is for the hover.
                label = text.partition("\n")[0] if lane.texts else ""
                fits = len(label) * 7 < 500 * width / len(moments)
                bars.append(Box(start, y, width, 1, palette[state], label if fits else "", tip))
                start += width
        step = math.ceil(len(moments) / _TICKS) or 1
        ticks = [text if (len(moments) - 1 - at) % step == 0 else "" for at, text in enumerate(moments)]
        self.grid.draw(ticks, [lane.label for lane in lanes], bars)
        self.root.height = min(_TALLEST_PX, _AXIS_PX + _LANE_PX * len(lanes))

    def mark(self, moment: int) -> None:
        self.grid.highlight([Box(moment, 0, 1, self._lanes, theme.HIGHLIGHT)] if self._moments else [])
