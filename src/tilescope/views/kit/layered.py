"""Lay out boxes, groups of boxes and arrows from top to bottom, with Graphviz's dot."""

from __future__ import annotations

import functools
import json
import subprocess
import sys
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tilescope.errors import InputError, SetupError

Point = tuple[float, float]

TITLE_HEIGHT = 14
_POINTS_PER_INCH = 72
_TIMEOUT_S = 60
# The limits bound the passes that only straighten a large layout further.
_SETTINGS = (
    "ranksep=0.3; nodesep=0.22; nslimit=4; nslimit1=4; newrank=true;"
    'node [shape=box, fixedsize=true, label=""]; edge [arrowsize=0.55];'
)


@dataclass(frozen=True)
class Item:
    """A box, or with `children` a group, whose `width` is then that of its title."""

    key: Hashable
    width: int
    height: int = 0
    children: Sequence[Item] = ()


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Arrow(NamedTuple):
    curve: list[Point]
    """A start, and three points for each cubic segment."""
    head: list[Point]


class LayeredLayout(NamedTuple):
    """In pixels, with y running down."""

    width: float
    height: float
    rects: dict[Hashable, Rect]
    arrows: dict[tuple[Hashable, Hashable], Arrow]


def lay_out(items: Sequence[Item], arrows: Sequence[tuple[Hashable, Hashable]]) -> LayeredLayout:
    """It may take seconds, so call it on a thread. Graphviz is given only numbers, and nobody's text."""
    keys: list[Hashable] = []
    statements = list(_statements(items, keys))
    number = {key: at for at, key in enumerate(keys)}
    statements += [f"n{number[tail]} -> n{number[head]};" for tail, head in arrows]
    drawn = json.loads(_run_dot("\n".join(["digraph {", _SETTINGS, *statements, "}"])))
    _, _, width, height = map(float, drawn["bb"].split(","))

    def points(operations: Sequence[dict[str, Any]]) -> list[Point]:
        return [(x, round(height - y, 1)) for each in operations for x, y in each.get("points", ())]

    layout, key_of = LayeredLayout(width, height, {}, {}), {}
    for each in drawn.get("objects", ()):
        key = key_of[each["_gvid"]] = keys[int(each["name"].removeprefix("cluster").removeprefix("n"))]
        xs, ys = zip(*points(each["_draw_"]), strict=True)
        layout.rects[key] = Rect(min(xs), min(ys), round(max(xs) - min(xs), 1), round(max(ys) - min(ys), 1))
    for each in drawn.get("edges", ()):
        arrow = Arrow(points(each.get("_draw_", ())), points(each.get("_hdraw_", ())))
        if arrow.curve:
            layout.arrows[key_of[each["tail"]], key_of[each["head"]]] = arrow
    return layout


def _statements(items: Sequence[Item], keys: list[Hashable]) -> Iterator[str]:
    for item in items:
        number = len(keys)
        keys.append(item.key)
        if item.children:
            # An empty table keeps room for the title, and needs no fonts.
            size = f'fixedsize="true" width="{item.width}" height="{TITLE_HEIGHT}"'
            yield f'subgraph cluster{number} {{ label=<<table border="0" {size}><tr><td></td></tr></table>>;'
            yield from _statements(item.children, keys)
            yield "}"
        else:
            width, height = item.width / _POINTS_PER_INCH, item.height / _POINTS_PER_INCH
            yield f"n{number} [width={width:.4f}, height={height:.4f}];"


@functools.lru_cache(16)
def _run_dot(source: str) -> bytes:
    child = [sys.executable, "-P", str(Path(__file__).with_name("graphviz_child.py"))]
    try:
        done = subprocess.run(child, input=source.encode(), capture_output=True, timeout=_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise InputError(f"Graphviz found no layout in {_TIMEOUT_S} s. Close some folds.") from None
    complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if complaint.startswith(("ImportError", "ModuleNotFoundError")):
        raise SetupError(
            f"Graphviz could not be loaded ({complaint}). Run `pip install pygraphviz`. On a bare Debian or "
            "Ubuntu it also needs `apt-get install libglib2.0-0 libexpat1 libxrender1 libxext6`."
        )
    if done.returncode:
        reason = complaint or f"status {done.returncode}"
        raise InputError(
            f"Graphviz could not lay this out ({reason}). Close some folds, or fold another way."
        )
    return done.stdout
