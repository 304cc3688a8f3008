"""Draw some rows of a core table on a grid."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from tilescope.model.report import Chip, Report
from tilescope.views.kit.columns import known
from tilescope.views.kit.grid import Box, CoreGrid
from tilescope.views.shell.chip_layout import ChipTiling
from tilescope.views.shell.colouring import Colouring

Spans = dict[tuple[int | None, str], Box]
"""The outline of each op, by its chip and its name."""

_NO_FILL = "rgba(0, 0, 0, 0)"
_OUTLINE = "rgba(30, 36, 46, 0.75)"


def draw_epoch(
    grid: CoreGrid, colouring: Colouring, cores: pd.DataFrame, mode: str, layout: ChipTiling
) -> Spans:
    """Each op that has the largest value is marked on that core."""
    marked = colouring.marked(mode, cores)
    cells: list[Box] = []
    labels: list[Box] = []
    spans: Spans = {}
    for device in layout.devices:
        left, top = layout.origin(device)
        here = cores[cores["device"] == device] if layout.is_several else cores
        own_cells = _cells(colouring, here, mode, f"Chip {device} · " if layout.is_several else "")
        own_spans = _spans(here, own_cells)
        own_labels = _labels(own_spans, own_cells, marked[marked.index.isin(here.index)])
        if layout.is_several:
            own_labels.append(Box(0, -1, layout.chip.cols, 1, _NO_FILL, f"Chip {device}"))
        cells += [box.moved(left, top) for box in own_cells.values()]
        labels += [box.moved(left, top) for box in own_labels]
        spans |= {(device, op): box.moved(left, top) for op, box in own_spans.items()}
    grid.draw(*layout.axis_labels(), cells, outlines=[*spans.values()], labels=labels)
    return spans


def _cells(colouring: Colouring, cores: pd.DataFrame, mode: str, prefix: str) -> dict[tuple[int, int], Box]:
    chip = chip_of(colouring.report)
    vacant = "\nNot used" if len(cores) else ""
    cells = {
        (x, y): Box(x, y, tip=prefix + core_title(chip, x, y) + vacant)
        for y in range(chip.rows)
        for x in range(chip.cols)
    }
    for index, x, y, op in cores[["x", "y", "op"]].itertuples():
        values = ((colouring.fields[name], column[index]) for name, column in colouring.values.items())
        lines = (f"{field.title}: {field.write(value)}" for field, value in values if known(value))
        tip = "\n".join([prefix + core_title(chip, x, y), op, *lines])
        cells[x, y] = Box(x, y, colour=colouring.colour(mode, index), tip=tip)
    return cells


def _labels(spans: dict[str, Box], cells: dict[tuple[int, int], Box], marked: pd.DataFrame) -> list[Box]:
    # The cores of one op may differ in colour, so its name brings a ground of its own.
    labels = {
        op: replace(
            span, colour=span.ground or span.colour, label=op, ground=span.ground if span.is_several else None
        )
        for op, span in spans.items()
    }
    marks = []
    for x, y, op in marked[["x", "y", "op"]].itertuples(index=False):
        if spans[op].centre[0] == x + 0.5 and abs(spans[op].centre[1] - y - 0.5) < 1:
            labels[op] = replace(labels[op], label=f"▲ {op}")
        else:
            marks.append(Box(x + 0.05, y, 0.2, 1, cells[x, y].colour, "▲"))
    return [*labels.values(), *marks]


def core_title(chip: Chip | None, x: int, y: int) -> str:
    on_noc = chip is not None and x < len(chip.noc_xs) and y < len(chip.noc_ys)
    return f"Core (x {x}, y {y})" + (f" · NoC {chip.noc_xs[x]}-{chip.noc_ys[y]}" if chip and on_noc else "")


def _spans(cores: pd.DataFrame, cells: dict[tuple[int, int], Box]) -> dict[str, Box]:
    edges = cores.groupby("op", observed=True, sort=False).agg(
        left=("x", "min"), top=("y", "min"), right=("x", "max"), bottom=("y", "max")
    )
    spans = {}
    for op, left, top, right, bottom in edges.itertuples():
        span = Box(int(left), int(top), int(right - left + 1), int(bottom - top + 1), _OUTLINE)
        middle = cells.get((int(span.centre[0]), int(span.centre[1])), span)
        spans[op] = replace(span, ground=middle.colour)
    return spans


def chip_of(report: Report) -> Chip:
    """The report's own, or else the smallest that holds its cores."""
    if report.chip:
        return report.chip
    rows, cols = (int(report.cores[axis].max()) + 1 if len(report.cores) else 1 for axis in ("y", "x"))
    return Chip("unknown", rows, cols)
