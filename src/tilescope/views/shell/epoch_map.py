"""Draw some rows of a core table on a grid."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from tilescope.model.report import Chip, Report
from tilescope.views.kit.columns import known
from tilescope.views.kit.grid import Box, CoreGrid
from tilescope.views.shell.colouring import Colouring


def draw_epoch(grid: CoreGrid, colouring: Colouring, cores: pd.DataFrame, mode: str) -> dict[str, Box]:
    """Returns the outline of each op. Each op that has the largest value is marked on that core."""
    chip = chip_of(colouring.report)
    vacant = "\nNot used" if len(cores) else ""
    cells = {
        (x, y): Box(x, y, tip=core_title(chip, x, y) + vacant)
        for y in range(chip.rows)
        for x in range(chip.cols)
    }
    for index, x, y, op in cores[["x", "y", "op"]].itertuples():
        values = ((colouring.fields[name], column[index]) for name, column in colouring.values.items())
        lines = (f"{field.title}: {field.write(value)}" for field, value in values if known(value))
        tip = "\n".join([core_title(chip, x, y), op, *lines])
        cells[x, y] = Box(x, y, colour=colouring.colour(mode, index), tip=tip)
    spans = _spans(cores)
    labels = {}
    for op, span in spans.items():
        middle = cells.get((int(span.centre[0]), int(span.centre[1])), span).colour
        spans[op] = replace(span, ground=middle)
        # The cores of one op may differ in colour, so its name brings a ground of its own.
        labels[op] = replace(span, colour=middle, label=op, ground=middle if span.is_several else None)
    marks = []
    for x, y, op in colouring.marked(mode, cores)[["x", "y", "op"]].itertuples(index=False):
        if spans[op].centre[0] == x + 0.5 and abs(spans[op].centre[1] - y - 0.5) < 1:
            labels[op] = replace(labels[op], label=f"▲ {op}")
        else:
            marks.append(Box(x + 0.05, y, 0.2, 1, cells[x, y].colour, "▲"))
    grid.draw(
        range(chip.cols),
        range(chip.rows),
        [*cells.values()],
        outlines=[*spans.values()],
        labels=[*labels.values(), *marks],
    )
    return spans


def core_title(chip: Chip | None, x: int, y: int) -> str:
    on_noc = chip is not None and x < len(chip.noc_xs) and y < len(chip.noc_ys)
    return f"Core (x {x}, y {y})" + (f" · NoC {chip.noc_xs[x]}-{chip.noc_ys[y]}" if chip and on_noc else "")


def _spans(cores: pd.DataFrame) -> dict[str, Box]:
    edges = cores.groupby("op", observed=True, sort=False).agg(
        left=("x", "min"), top=("y", "min"), right=("x", "max"), bottom=("y", "max")
    )
    return {
        op: Box(int(left), int(top), int(right - left + 1), int(bottom - top + 1), "rgba(30, 36, 46, 0.75)")
        for op, left, top, right, bottom in edges.itertuples()
    }


def chip_of(report: Report) -> Chip:
    """The report's own, or else the smallest that holds its cores."""
    if report.chip:
        return report.chip
    rows, cols = (int(report.cores[axis].max()) + 1 if len(report.cores) else 1 for axis in ("y", "x"))
    return Chip("unknown", rows, cols)
