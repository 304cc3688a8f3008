"""A memory error as stretches of L1 or of one bank, and the cores that it is on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from tilescope.model.status import ProblemKind
from tilescope.readers.l1 import MAX_GRID_SIDE, METAL_CHIPS

Facts = Mapping[str, Any]
HELD, WANTED = "held", "wanted"


class MapStretch(NamedTuple):
    lane: str
    """`held` for what was there, and `wanted` for what the op asked for."""
    role: str
    """reserved, free, tensors, unknown, or request, of which the missing part is a row of its own."""
    label: str
    start: int
    end: int


def memory_map(problem: Mapping[str, Any]) -> pd.DataFrame:
    """For L1 the figures are addresses. Of a bank only sizes are known, so their order means nothing."""
    facts = problem.get("facts") or {}
    draw = _DRAWINGS.get(problem["kind"])
    try:
        stretches = [each for each in draw(facts) if each.end > each.start] if draw else []
    except KeyError:  # The text was cut before a figure that the map needs.
        stretches = []
    return pd.DataFrame(stretches, columns=MapStretch._fields)


def _below(facts: Facts, limit: int) -> Iterator[MapStretch]:
    """Up to the first address that circular buffers may not take."""
    end = limit + facts["short_by"]
    start = min(facts.get("cb_start", 0), limit)
    yield MapStretch(HELD, "reserved", "firmware", 0, start)
    yield MapStretch(
        HELD, "free", "room for circular buffers" if start else "firmware and room", start, limit
    )
    yield MapStretch(WANTED, "request", "circular buffers", start, end)
    yield MapStretch(WANTED, "missing", "over by", limit, end)


def _clash(facts: Facts) -> Iterator[MapStretch]:
    at = facts["l1_buffer_at"]
    yield from _below(facts, at)
    top = max(facts.get("l1_size", 0), facts["cb_end"])
    for tensor in facts.get("in_the_way", ()):
        yield MapStretch(HELD, "free", "hole", at, tensor["address"])
        at = tensor["address"] + tensor["per_bank"]
        yield MapStretch(HELD, "tensors", tensor["name"], tensor["address"], at)
    yield MapStretch(HELD, "tensors", "L1 tensors and holes", at, top)


def _too_large(facts: Facts) -> Iterator[MapStretch]:
    return _below(facts, facts["l1_size"])


def _bank(facts: Facts) -> Iterator[MapStretch]:
    size, need = facts["bank_size"], facts["per_bank"]
    used = start = facts.get("allocated", 0)
    at = 0
    for tensor in facts.get("in_the_way", ()):
        yield MapStretch(HELD, "tensors", tensor["name"], at, at + tensor["per_bank"])
        at += tensor["per_bank"]
    yield MapStretch(HELD, "tensors", "in use", at, used)
    if "allocated" not in facts:
        yield MapStretch(HELD, "unknown", "use not stated", 0, size)
    elif facts["cause"] == "fragmentation" and "largest_free" in facts:
        start = size - facts["largest_free"]
        yield MapStretch(HELD, "unknown", "smaller holes", used, start)
        yield MapStretch(HELD, "free", "largest free block", start, size)
    else:
        yield MapStretch(
            HELD, "free", "free, in pieces" if facts["cause"] == "fragmentation" else "free", used, size
        )
    start = 0 if facts["cause"] == "never-fits" else start
    yield MapStretch(WANTED, "request", "this buffer", start, start + need)
    yield MapStretch(WANTED, "missing", "over by", size, start + need)


def _region(room: int, need: int, what: str) -> Iterator[MapStretch]:
    yield MapStretch(HELD, "free", "room", 0, room)
    yield MapStretch(WANTED, "request", what, 0, need)
    yield MapStretch(WANTED, "missing", "over by", room, need)


_DRAWINGS: dict[str, Callable[[Facts], Iterator[MapStretch]]] = {
    ProblemKind.CB_CLASH: _clash,
    ProblemKind.CB_TOO_LARGE: _too_large,
    ProblemKind.OUT_OF_MEMORY: _bank,
    ProblemKind.TRACE_REGION: lambda facts: _region(facts["region"], facts["needed"], "traces"),
    ProblemKind.PROGRAM_SIZE: lambda facts: _region(facts["limit"], facts["size"], "kernels"),
    ProblemKind.OVERLAY_BLOB: lambda facts: _region(facts["limit"], facts["needed"], "overlay blob"),
}


def cores_of(problem: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each core of the grid, and whether it is `affected`. Empty unless the error is in L1.

    An allocator's message only counts its cores, so there the first ones stand for them.
    """
    facts = problem.get("facts") or {}
    chip = METAL_CHIPS.get(facts.get("arch", ""))
    columns, rows = (chip.cols, chip.rows) if chip else (1, 1)
    if "core_range" in facts:
        (x0, y0), (x1, y1) = ((min(n, MAX_GRID_SIDE) for n in corner) for corner in facts["core_range"])
        grid = [(x, y) for y in range(max(rows, y1 + 1)) for x in range(max(columns, x1 + 1))]
        cores = [(x, y, x0 <= x <= x1 and y0 <= y <= y1) for x, y in grid]
    elif str(facts.get("buffer_type")).startswith("L1") and 0 < facts.get("banks", 0) <= MAX_GRID_SIDE**2:
        columns = 8 if facts["banks"] <= 80 else 10
        places = range(max(facts["banks"], columns * columns))
        cores = [(at % columns, at // columns, at < facts["banks"]) for at in places]
    else:
        cores = []
    return pd.DataFrame(cores, columns=["x", "y", "affected"])
