"""What the TMs on an op's own edges forbid it, whichever models its neighbours take."""

from __future__ import annotations

from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.streaming import Stream, factor_of, one_divides_other
from tilescope.golden.balancer.work import Input, Use, Work
from tilescope.netlist import transformed

_SLICES, _STACKS = ("hslice", "vslice"), ("hstack", "vstack")


def why_forbidden(work: Work, grid: Pair, stream: Stream, rules: Rules) -> str:
    """Empty if the op may run on this grid with this streaming, as far as its edges go."""
    if (work.is_product or work.is_sparse) and 0 < rules.max_matmul_stream < stream.factor:
        return "PYBUDA_SUPRESS_T_FACTOR_MM forbids so many slices"
    cores = grid[stream.direction == "c" or stream.interleaved]
    for port, source in enumerate(work.inputs):
        if source.tms and (stacked := factor_of(source.tms, *_STACKS)) >= 2 * factor_of(source.tms, *_SLICES):
            if not (work.is_forced or one_divides_other(stacked, cores)):
                return "the stack on an operand does not divide among its cores"
            if (
                stream.factor > 1
                and not stream.interleaved
                and not _can_slice_stack(work, port, source, stream)
            ):
                return "the stack on an operand cannot be sliced that way"
    if stream.factor == 1:
        return ""
    if work.to_host and not rules.stream_outputs:
        return "PYBUDA_DISABLE_STREAM_OUTPUT forbids streaming"
    if not stream.interleaved and not all(_can_read_stream(work, use, stream) for use in work.uses):
        return "a consumer's TMs need more than a slice of it at a time"
    return ""


def output_blocks(work: Work, stream: Stream) -> int:
    """The macro blocks in its output buffer: twice as many as any consumer needs at once."""
    stacked = (
        factor_of(use.tms, *_STACKS) // factor_of(use.tms, *_SLICES)
        for use in work.uses
        if _crossing(work, use, stream).intersection(_STACKS)
    )
    return 2 * max([1, *stacked])


def _can_slice_stack(work: Work, port: int, source: Input, stream: Stream) -> bool:
    if (work.is_product or work.is_sparse) and port != "rc".index(stream.direction):
        return False
    return all(
        one_divides_other(factor_of(source.tms, f"{side}stack"), factor_of(source.tms, f"{side}slice") * cuts)
        for side, cuts in (("v", stream.rows), ("h", stream.cols))
    )


def _can_read_stream(work: Work, use: Use, stream: Stream) -> bool:
    if _crossing(work, use, stream):
        return False
    for tm in use.tms:
        if tm.kind == "broadcast":
            return False
        if tm.kind == "transpose" and use.order == work.order and min(work.shape[1:]) > 1:
            return False
        if tm.kind in _SLICES + _STACKS and not one_divides_other(tm.factor, stream.factor):
            return False
    return True


def _crossing(work: Work, use: Use, stream: Stream) -> set[str]:
    """The kinds of a use's slices and stacks that run across the order in which the op makes its tiles."""
    found, shape = set(), work.shape
    for tm in use.tms:
        if tm.kind in _SLICES + _STACKS:
            direction, thickness = ("r", shape.rows) if tm.kind.startswith("h") else ("c", shape.cols)
            if direction in (work.order, stream.direction) and thickness > 1:
                found.add(tm.kind)
        shape = transformed(shape, [tm])
    return found
