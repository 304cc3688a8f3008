"""A grid of cores that can be hovered and clicked. It knows nothing of what the colours mean."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bokeh.models import (
    Arrow,
    ColumnDataSource,
    CustomJS,
    CustomJSTransform,
    FixedTicker,
    HoverTool,
    NormalHead,
    Range1d,
)

from tilescope.views.kit import theme
from tilescope.views.kit.browser_page import on_tap
from tilescope.views.kit.layout import figure_pane

_GAP = 0.035
_LABEL_SIZE = "10.5px"
# Drawn under marks and arrows, so that they show on any fill and on a dark page.
_CASING = "rgba(255, 255, 255, 0.9)"


@dataclass(frozen=True)
class Box:
    """A rectangle in cell units from its top left corner. Fractions draw parts of a cell."""

    x: float
    y: float
    width: float = 1
    height: float = 1
    colour: str = theme.VACANT
    label: str = ""
    tip: str = ""
    """Plain text, which may have several lines."""
    ground: str | None = None
    """For an outline, the colour between its cells; for a label, the colour behind it."""

    @property
    def is_several(self) -> bool:
        return self.width * self.height > 1

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    def moved(self, right: float, down: float) -> Box:
        return replace(self, x=self.x + right, y=self.y + down)


Link = tuple[tuple[float, float], tuple[float, float], str]
"""An arrow: from, to, colour."""


class CoreGrid:
    """Built once; `draw` and `highlight` change only its data."""

    def __init__(self, on_click: Callable[[int, int], object], *, name: str, **pane: Any) -> None:
        self.cells, self.details, self.outlines, self.marks, self.labels, self.links = (
            ColumnDataSource(columns)
            for columns in (*(_box_columns([], 0) for _ in range(4)), _label_columns([]), _link_columns([]))
        )
        self._on_click = on_click
        plot = self.figure = theme.plot(
            name=name, x_range=Range1d(0, 1), y_range=Range1d(1, 0), x_axis_location="above"
        )
        plot.grid.visible = False
        for axis in plot.axis:
            axis.ticker = FixedTicker(ticks=[])
        sides = {side: side for side in ("left", "right", "top", "bottom")}
        # An outline's own colour shows faintly between its cells, which makes them read as one block.
        plot.quad(
            **sides,
            source=self.outlines,
            fill_color="ground",
            fill_alpha=0.75,
            line_color=None,
            border_radius=3,
        )
        cells = plot.quad(**sides, source=self.cells, fill_color="colour", line_color=None, border_radius=3)
        plot.quad(**sides, source=self.details, fill_color="colour", line_color=None, border_radius=1)
        for source, colour, width in (
            (self.outlines, "colour", 1),
            (self.marks, _CASING, 5),
            (self.marks, "colour", 3),
        ):
            plot.quad(
                **sides, source=source, fill_color=None, line_color=colour, line_width=width, border_radius=3
            )
        for colour, stroke in ((_CASING, 3.5), ("colour", 2)):
            head = NormalHead(size=7, fill_color=colour, line_color=colour, line_width=2 * stroke - 3)
            plot.add_layout(Arrow(source=self.links, end=head, line_color=colour, line_width=stroke))
        fitted = CustomJSTransform(
            args={"plot": plot, "source": self.labels, "font": f"{_LABEL_SIZE} {theme.FONT}"},
            v_func=theme.asset("fit_labels.js"),
        )
        plot.text(
            text={"field": "text", "transform": fitted},
            x="x",
            y="y",
            source=self.labels,
            text_color="colour",
            text_align="center",
            text_baseline="middle",
            text_font={"value": theme.FONT},
            text_font_size=_LABEL_SIZE,
            background_fill_color="ground",
            padding=(0, 2),
            border_radius=3,
            level="annotation",
        )
        refit = CustomJS(args={"source": self.labels}, code="source.change.emit()")
        for size in ("inner_width", "inner_height"):
            plot.js_on_change(size, refit)
        plot.add_tools(HoverTool(renderers=[cells], tooltips=theme.TIP))
        on_tap(plot, lambda x, y: self.click(math.floor(x), math.floor(y)))
        self.root = figure_pane(plot, **pane)

    def draw(
        self,
        x_labels: Sequence[object],
        y_labels: Sequence[object],
        cells: Sequence[Box],
        *,
        details: Sequence[Box] = (),
        outlines: Sequence[Box] = (),
        labels: Sequence[Box] = (),
    ) -> None:
        """The axis labels give the size. `details` lie on the cells; of `labels` only the text is drawn."""
        plot = self.figure
        plot.x_range.update(start=-_GAP, end=max(len(x_labels), 1) + _GAP)
        plot.y_range.update(start=max(len(y_labels), 1) + _GAP, end=-_GAP)
        for axis, texts in ((plot.xaxis[0], x_labels), (plot.yaxis[0], y_labels)):
            overrides = {index + 0.5: str(text) for index, text in enumerate(texts)}
            axis.ticker.ticks = list(overrides)
            axis.major_label_overrides = overrides
        fill(self.cells, _box_columns(cells, _GAP))
        fill(self.details, _box_columns(details, 0))
        fill(self.outlines, _box_columns(outlines, _GAP))
        fill(self.labels, _label_columns([box for box in (*cells, *details, *labels) if box.label]))

    def highlight(self, marks: Sequence[Box] = (), links: Sequence[Link] = ()) -> None:
        fill(self.marks, _box_columns(marks, _GAP))
        fill(self.links, _link_columns(links))

    def click(self, x: int, y: int) -> None:
        cols, rows = (len(axis[0].ticker.ticks) for axis in (self.figure.xaxis, self.figure.yaxis))
        if 0 <= x < cols and 0 <= y < rows:
            self._on_click(x, y)


def fill(source: ColumnDataSource, columns: Mapping[str, Iterable[Any]]) -> None:
    """Replace a source's data, unless nothing differs."""
    data = {name: list(values) for name, values in columns.items()}
    if data != source.data:
        source.data = data


def _box_columns(boxes: Sequence[Box], gap: float) -> dict[str, list[Any]]:
    return {
        "left": [box.x + gap / 2 for box in boxes],
        "right": [box.x + box.width - gap / 2 for box in boxes],
        "top": [box.y + gap for box in boxes],
        "bottom": [box.y + box.height - gap for box in boxes],
        "colour": [box.colour for box in boxes],
        "tip": [box.tip for box in boxes],
        "ground": [box.ground for box in boxes],
    }


def _label_columns(boxes: Sequence[Box]) -> dict[str, list[Any]]:
    return {
        "x": [box.centre[0] for box in boxes],
        "y": [box.centre[1] for box in boxes],
        "width": [box.width for box in boxes],
        "height": [box.height for box in boxes],
        "text": [box.label for box in boxes],
        "colour": [theme.ink_on(box.colour) for box in boxes],
        "ground": [box.ground for box in boxes],
    }


def _link_columns(links: Sequence[Link]) -> dict[str, list[Any]]:
    return {
        "x_start": [start[0] for start, _, _ in links],
        "y_start": [start[1] for start, _, _ in links],
        "x_end": [end[0] for _, end, _ in links],
        "y_end": [end[1] for _, end, _ in links],
        "colour": [colour for _, _, colour in links],
    }
