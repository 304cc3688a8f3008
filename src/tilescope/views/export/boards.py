"""The grids of a saved report, as plain data for assets/report.js."""

from __future__ import annotations

from typing import Any

from tilescope.model.report import Report
from tilescope.views.kit import markup, theme
from tilescope.views.shell.colouring import Colouring
from tilescope.views.shell.epoch_map import chip_of, core_title
from tilescope.views.tabs.watcher import floor, panels
from tilescope.views.tabs.watcher.colours import FIXTURES, colour_by
from tilescope.watcher import Finding
from tilescope.watcher.diagnose.picture import Picture

Board = dict[str, Any]

MAX_BOARDS = 300


def placement_boards(report: Report) -> list[Board]:
    """One for each epoch and chip or, in a profile, for each of the slowest ops that state their cores."""
    cores, chip, colouring = report.cores, chip_of(report), Colouring(report)
    if cores["epoch"].notna().any():
        several = cores["device"].nunique() > 1
        groups = [
            (f"Epoch {epoch:.0f}" + f", chip {device:.0f}" * several, rows)
            for (epoch, device), rows in cores.groupby(["epoch", "device"])
        ]
    else:
        ops = report.ops[report.ops["name"].isin(cores["op"].unique())]
        slowest = ops.sort_values("duration_us", ascending=False)["name"][: MAX_BOARDS // 6]
        groups = [(name, cores[cores["op"] == name].drop_duplicates(["x", "y"])) for name in slowest]
    boards = []
    for title, rows in groups[:MAX_BOARDS]:
        vacant = dict.fromkeys(colouring.modes, theme.VACANT)
        cells = {
            (x, y): _cell(x, y, "", core_title(chip, x, y), None, vacant)
            for y in range(chip.rows)
            for x in range(chip.cols)
        }
        for index, x, y, op in rows[["x", "y", "op"]].itertuples():
            colours = {mode: colouring.colour(mode, index) for mode in colouring.modes}
            cells[x, y] = _cell(int(x), int(y), op, f"{core_title(chip, x, y)}\n{op}", op, colours)
        legends = {mode: colouring.legend(mode, rows) for mode in colouring.modes}
        boards.append({"title": title, "columns": chip.cols, "cells": [*cells.values()], "legends": legends})
    return boards


def watcher_boards(finding: Finding) -> tuple[list[Board], dict[str, str], str | None]:
    """A board for each chip at the diagnosed dump, each core's details, and the key of the first suspect."""
    picture = Picture(finding)
    at = picture.opening_dump
    states, readings = picture.states(at), picture.readings(at)
    boards, details = [], {}
    for chip in picture.chips:
        layout = picture.layout(chip, None, None)
        tiles = layout.tiles("logical")
        colours = colour_by("state", {core: states[core] for core in layout.cores}, readings, {}, tiles)
        palette = {**colours.palette, **FIXTURES}
        cells = []
        for tile, cell in zip(tiles, floor.cells(tiles, states, readings, colours), strict=True):
            key = repr(tile.core) if tile.core else None
            if tile.core and key:
                told = panels.core_panel(
                    picture, tile.core, at, states[tile.core], readings.get(tile.core), {}
                )
                details[key] = str(markup.join(told))
            cells.append(_cell(cell.x, cell.y, cell.label, cell.tip, key, {"state": palette[cell.state]}))
        title = "Watcher" + ("" if chip is None else f", chip {chip}")
        columns = max((tile.x for tile in tiles), default=0) + 1
        boards.append(
            {"title": title, "columns": columns, "cells": cells, "legends": {"state": colours.legend}}
        )
    suspects = [core for paragraph in finding.shown_paragraphs for core in paragraph.cores]
    return boards, details, repr(picture.drawn(suspects[0])) if suspects else None


def _cell(x: int, y: int, label: str, tip: str, key: str | None, fills: dict[str, str]) -> dict[str, Any]:
    colours = {mode: (fill, theme.ink_on(fill)) for mode, fill in fills.items()}
    return {"x": x, "y": y, "label": label, "tip": tip, "key": key, "colours": colours}
