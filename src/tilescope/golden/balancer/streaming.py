"""T-streaming: an op makes its rows or columns a slice at a time, which shrinks its output buffer.

Slices go into t, so a streamed op slices its inputs, and its consumers stack its output back. Where the two
cancel, tiles flow through. Where a stack is left, the producer must hold that many blocks at once.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache

from tilescope.golden.balancer.blocks import Pair, divisors, is_smooth
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.work import Input, Work
from tilescope.netlist import Op, Tm

UNSTREAMED = (1, 1)
_UNDOES = {"vslice": "vstack", "hslice": "hstack"}
_UNAFFECTED_BY = {"vslice": "c", "hslice": "r"}


def streams(work: Work, grid: Pair, rules: Rules) -> list[Pair]:
    """The factors by row and by column that may go with a grid, in one direction at a time."""
    found = [UNSTREAMED]
    if why_unstreamed(work, rules):
        return found
    limit = (rules.max_matmul_stream if work.is_product else 0) or math.inf
    for axis in (0, 1):
        if work.splits[axis]:
            for factor in divisors(work.shape[axis + 1] // grid[axis])[1:]:
                if factor <= limit and is_smooth(factor):
                    found.append((1, factor) if axis else (factor, 1))
    return found


def why_unstreamed(work: Work, rules: Rules) -> str:
    """Empty if the op may stream."""
    if work.to_host and not rules.stream_outputs:
        return "PYBUDA_DISABLE_STREAM_OUTPUT forbids it"
    if any(source.kind == "op" and source.broadcasts("z") for source in work.inputs):
        return "another op's output is broadcast to it along z"
    return ""


def restacking(stream: Pair) -> tuple[Tm, ...]:
    """From a streamed op's output to the tensor that it stands for."""
    return tuple(
        Tm(kind, factor) for kind, factor in zip(("vstack", "hstack"), stream, strict=True) if factor > 1
    )


@lru_cache(maxsize=2**14)
def edge_tms(made: Pair, source: Input, stream: Pair) -> tuple[Tm, ...]:
    """All the TMs between a producer streamed by `made` and a consumer streamed by `stream`."""
    tms = [*restacking(made), *source.tms]
    for axis, kind, factor, follows in zip("rc", ("vslice", "hslice"), stream, source.follows, strict=True):
        if factor == 1:
            continue
        if follows:
            tms.append(Tm(kind, factor))
        elif source.seen.z == 1:
            tms.append(Tm("broadcast", factor, "z"))
        else:
            # A broadcast on z would repeat the matrices in turn, where each is wanted several times running.
            tms += [Tm("broadcast", factor, axis), Tm(kind, factor)]
    return _simplified(tms)


def stacking_factor(tms: Iterable[Tm], producer: Op) -> int:
    """How many of the producer's blocks the consumer needs at once."""
    return min(producer.block.t, math.prod(tm.factor for tm in tms if tm.kind in ("vstack", "hstack")))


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
