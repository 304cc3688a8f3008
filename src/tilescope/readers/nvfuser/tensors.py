"""A tensor as nvFuser prints it, in the spellings of 2022 to 2026."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

_HEAD = re.compile(r"(T\d+)_(sym|[a-z])(?:_([^\[\]]+))?\[")
_AXIS = re.compile(r"([a-z?])([A-Za-z.]+)(\d+)(?:Ragged)?\{(.*)\}(?:rf)?(?:_p)?(?:_c)?")
_TAIL = re.compile(r"(?: \w+\( [T\d, ]+ \))*(?: \(DeviceMesh(\{[\d {},]*\})\))?")
_BRACKET = re.compile(r"[\[\]{}(),]")
_SHARDING = ("deviceIdx", "streamIdx", "Stream")


@dataclass(frozen=True)
class Axis:
    kind: str
    """i for iteration, r for reduction, b for broadcast, and so on."""
    parallel: str
    id: int
    extent: str
    """All that is between the braces, as printed."""


@dataclass(frozen=True)
class TensorView:
    name: str
    memory: str
    dtype: str | None
    axes: tuple[Axis, ...]
    """The loop domain, in which a split axis is two."""
    mesh: str | None
    text: str

    @property
    def sharding(self) -> tuple[str, ...]:
        """The device and stream types that it is spread over. A reduced axis is not spread."""
        return self._types(reduced=False)

    @property
    def reduced(self) -> tuple[str, ...]:
        """Those on a reduction axis, as in the result of a row-parallel matmul."""
        return self._types(reduced=True)

    def _types(self, *, reduced: bool) -> tuple[str, ...]:
        types = (axis.parallel for axis in self.axes if (axis.kind == "r") == reduced)
        return tuple(sorted({parallel for parallel in types if parallel.startswith(_SHARDING)}))


@functools.lru_cache(maxsize=4096)
def parse_tensor(text: str) -> TensorView:
    """Raises ValueError unless the whole text is one tensor."""
    text = text.strip()
    if (head := _HEAD.match(text)) is None:
        raise ValueError(f"not a tensor: {text[:80]}")
    # An extent is a formula that may hold commas and brackets of its own.
    depth, start, parts = 1, head.end(), []
    for mark in _BRACKET.finditer(text, start):
        depth += (mark[0] in "[{(") - (mark[0] in "]})")
        if depth == 0 or (depth == 1 and mark[0] == ","):
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
        if depth == 0:
            break
    axes = [_AXIS.fullmatch(part) for part in parts if parts != [""]]
    if depth or not all(axes) or (tail := _TAIL.fullmatch(text, start)) is None:
        raise ValueError(f"cut off or mixed with other text: {text[:80]}")
    read = tuple(Axis(axis[1], axis[2], int(axis[3]), axis[4]) for axis in axes if axis)
    return TensorView(head[1], head[2], head[3], read, tail[1], text)
