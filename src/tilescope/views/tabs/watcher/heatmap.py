"""Cores coloured by their state at one moment. The states and their colours are the caller's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tilescope.views.kit import theme
from tilescope.views.kit.grid import Box, CoreGrid, Link

HOLLOW = "rgba(128, 138, 152, 0.01)"
"""A state of this colour is drawn as an empty frame, so that it cannot be taken for a quiet core."""
_FRAME = "rgba(128, 138, 152, 0.4)"
_MARGIN, _PIP_TOP, _PIP_HEIGHT = 0.13, 0.68, 0.16


@dataclass(frozen=True)
class HeatmapCell:
    x: int
    y: int
    state: str
    label: str = ""
    tip: str = ""
    pips: tuple[str, ...] = ()
    """A state for each processor, drawn as a row of small bars."""


class Heatmap:
    def __init__(self, on_click: Callable[[int, int], object], *, name: str) -> None:
        self.grid = CoreGrid(on_click, name=name)
        self.root = self.grid.root

    def draw(
        self,
        columns: Sequence[object],
        rows: Sequence[object],
        cells: Sequence[HeatmapCell],
        palette: Mapping[str, str],
    ) -> None:
        """`columns` and `rows` label the axes. `palette` has the states of the cells and of their pips."""
        boxes, pips, frames, labels = [], [], [], []
        for cell in cells:
            colour = palette[cell.state]
            boxes.append(Box(cell.x, cell.y, colour=colour, tip=cell.tip))
            labels.append(Box(cell.x, cell.y, 1, 0.76 if cell.pips else 1, colour, cell.label))
            if colour == HOLLOW:
                frames.append(Box(cell.x + 0.02, cell.y + 0.03, 0.96, 0.94, _FRAME))
            step = (1 - 2 * _MARGIN) / max(1, len(cell.pips))
            pips += [
                Box(
                    cell.x + _MARGIN + (at + 0.1) * step,
                    cell.y + _PIP_TOP,
                    0.8 * step,
                    _PIP_HEIGHT,
                    palette[pip],
                )
                for at, pip in enumerate(cell.pips)
            ]
        self.grid.draw(columns, rows, boxes, details=pips, outlines=frames, labels=labels)

    def select(self, places: Sequence[tuple[int, int]], links: Sequence[Link] = ()) -> None:
        self.grid.highlight([Box(x, y, colour=theme.HIGHLIGHT) for x, y in places], links)
