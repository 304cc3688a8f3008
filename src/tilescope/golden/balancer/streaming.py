"""T-streaming: an op makes its rows or columns a slice at a time, which shrinks its output buffer.

Slices go into t, so a streamed op slices its inputs, and its consumers stack its output back. Where the two
cancel, tiles flow through.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from tilescope.golden.balancer.work import Input
from tilescope.netlist import Shape, Tm, transformed

_UNDOES = {"vslice": "vstack", "hslice": "hstack"}
_UNAFFECTED_BY = {"vslice": "c", "hslice": "r"}


class Stream(NamedTuple):
    """The number of slices along each axis. At most one of them is above 1."""

    rows: int = 1
    cols: int = 1
    interleaved: bool = False
    """A sparse matmul's slices are of pixels, each with all its taps. PyBuda calls this direction RZ."""

    @property
    def factor(self) -> int:
        return self.rows * self.cols

    @property
    def direction(self) -> str:
        return "c" if self.cols > 1 else "r"

    def transposed(self) -> Stream:
        return self._replace(rows=self.cols, cols=self.rows)


UNSTREAMED = Stream()


@lru_cache(maxsize=2**14)
def edge_tms(made: Stream, source: Input, stream: Stream) -> tuple[Tm, ...]:
    """All the TMs between a producer streamed by `made` and a consumer streamed by `stream`."""
    if source.needs_interleaving and (made.interleaved or stream.factor > 1):
        return _tap_tms(made, source, stream)
    stacks = Tm("vstack", made.rows), Tm("hstack", made.cols)
    tms = [*(tm for tm in stacks if tm.factor > 1), *source.tms]
    slices = Tm("vslice", stream.rows), Tm("hslice", stream.cols)
    for axis, cut, follows in zip("rc", slices, source.follows, strict=True):
        if cut.factor == 1:
            continue
        if follows:
            tms.append(cut)
        elif source.is_kept:
            continue
        elif source.seen.z == 1:
            tms.append(Tm("broadcast", cut.factor, "z"))
        else:
            # A broadcast on z would repeat the matrices in turn, where each is wanted several times running.
            tms += [Tm("broadcast", cut.factor, axis), cut]
    return _simplified(tms)


def _tap_tms(made: Stream, source: Input, stream: Stream) -> tuple[Tm, ...]:
    """The taps lie side by side while the pixels are sliced. A pooling then takes them one by one."""
    taps, rows = source.taps, source.stored.rows // made.rows
    if made.interleaved:
        tms = [Tm("vslice", rows), Tm("hstack", taps), Tm("vstack", rows // taps), Tm("vstack", made.rows)]
    else:
        tms = [Tm("vstack", made.rows), Tm("hstack", made.cols), Tm("vslice", taps), Tm("hstack", taps)]
    tms += [Tm("pad", tiles=(tm.tiles[0], taps * tm.tiles[1])) for tm in source.tms if tm.kind == "pad"]
    tms.append(Tm("vslice", stream.rows))
    if Tm("hstack", taps) not in source.tms:
        tms.append(Tm("hslice", taps))
    return _simplified(tm for tm in tms if tm.factor > 1 or tm.kind == "pad")


@lru_cache(maxsize=2**12)
def arriving_shape(made: Stream, source: Input) -> Shape:
    """What a consumer can read of one of its producer's blocks. A stack of several arrives piece by piece."""
    z, rows, cols = source.stored
    shape, slices = Shape(z, rows // made.rows, cols // made.cols), 1
    for tm in source.tms:
        if tm.kind in _UNDOES:
            slices *= tm.factor
            size = shape.rows if tm.kind == "vslice" else shape.cols
            shape = transformed(shape, [tm._replace(factor=size) if size % tm.factor else tm])
        elif tm.kind not in _UNDOES.values():
            shape = transformed(shape, [tm])
        elif slices % tm.factor == 0:
            shape, slices = transformed(shape, [tm]), slices // tm.factor
    return shape


def factor_of(tms: Iterable[Tm], *kinds: str) -> int:
    return math.prod(tm.factor for tm in tms if tm.kind in kinds)


def one_divides_other(first: int, second: int) -> bool:
    return first % second == 0 or second % first == 0


def _simplified(tms: Iterable[Tm]) -> tuple[Tm, ...]:
    """Cancel each slice against the stack before it, looking past broadcasts of the other axis."""
    kept: list[Tm] = []
    for tm in tms:
        place = len(kept)
        if tm.kind in _UNDOES:
            while place and (
                kept[place - 1].kind == "tile_broadcast" or kept[place - 1].axis == _UNAFFECTED_BY[tm.kind]
            ):
                place -= 1
        if place and kept[place - 1].kind == _UNDOES.get(tm.kind):
            stack = kept[place - 1]
            common = math.gcd(stack.factor, tm.factor)
            if common in (stack.factor, tm.factor):
                rest = (each._replace(factor=each.factor // common) for each in (stack, tm))
                kept[place - 1 : place] = [each for each in rest if each.factor > 1]
                continue
        kept.append(tm)
    return tuple(kept)
