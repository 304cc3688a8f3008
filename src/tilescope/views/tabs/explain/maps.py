"""A memory error as a picture: what was there, what was wanted, and the cores."""

from __future__ import annotations

from typing import Any

from markupsafe import Markup

from tilescope import wording
from tilescope.analysis.memory_maps import HELD, WANTED, cores_of, memory_map
from tilescope.model.status import ProblemKind
from tilescope.views.kit.markup import h

_LANES = {HELD: "There", WANTED: "Wanted"}
_IN_L1 = (ProblemKind.CB_CLASH, ProblemKind.CB_TOO_LARGE)
_WIDE_ENOUGH_FOR_TEXT = 0.14
_MOST_KEYS = 12


def picture(problem: dict[str, Any]) -> Markup | None:
    stretches = memory_map(problem).to_dict("records")
    if not stretches:
        return None
    top = max(each["end"] for each in stretches)
    lanes = (
        (
            h("span.muted.small", title),
            h("div.lane", (_bar(each, top) for each in stretches if each["lane"] == lane)),
        )
        for lane, title in _LANES.items()
    )
    axis = h("div.axis.muted.small", h("span", "0"), h("span", f"{top:,} B"))
    keys = (
        h(
            "span",
            h(f"i.swatch.{each['role']}"),
            f"{each['label']} {wording.size(each['end'] - each['start'])}",
        )
        for each in stretches[:_MOST_KEYS]
    )
    drawing = h(
        "div.stack.tight.grow",
        h("h3", _caption(problem)),
        h("div.lanes", lanes, h("span"), axis),
        h("div.legend", keys),
    )
    return h("figure.row", drawing, _grid(problem), aria_label="Memory map")


def _caption(problem: dict[str, Any]) -> str:
    facts = problem["facts"]
    if problem["kind"] in _IN_L1:
        assumed = f", if the chip is a {facts['chip']}" if facts.get("chip_is_assumed") else ""
        return f"L1 of one core, by address{assumed}"
    if problem["kind"] == ProblemKind.OUT_OF_MEMORY:
        return f"One bank of {facts.get('buffer_type', 'memory')}, by size, not by address"
    return "The room that it has"


def _bar(stretch: dict[Any, Any], top: int) -> Markup:
    size = stretch["end"] - stretch["start"]
    return h(
        f"span.{stretch['role']}",
        size / top >= _WIDE_ENOUGH_FOR_TEXT and stretch["label"],
        title=f"{stretch['label']}: {size:,} B, from {stretch['start']:,} to {stretch['end']:,}",
        style=f"left: {100 * stretch['start'] / top:.3f}%; width: {100 * size / top:.3f}%",
    )


def _grid(problem: dict[str, Any]) -> Markup | None:
    cores = cores_of(problem)
    if cores.empty:
        return None
    is_placed = "core_range" in problem["facts"]
    squares = (
        h("i.missing" if affected else "i.free", title=is_placed and f"Core ({x}, {y})")
        for x, y, affected in cores.itertuples(index=False)
    )
    caption = wording.count(int(cores["affected"].sum()), "core") + (
        "" if is_placed else ", place not stated"
    )
    grid = h("div.cores", squares, style=f"grid-template-columns: repeat({cores['x'].max() + 1}, 10px)")
    return h("div.stack.tight.chip", grid, h("span.muted.small", caption))
