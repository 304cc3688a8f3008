"""The legalizer: every way to run an op that fits the chip and a core's L1."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from tilescope.golden.balancer.blocks import Pair, divisors, largest_divisor
from tilescope.golden.balancer.kernels import kernel
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.streaming import streams
from tilescope.golden.balancer.work import Input, Work
from tilescope.netlist import Feed, Op, Route, kernel_cycles, l1_buffers, limiter


@dataclass(frozen=True, slots=True, eq=False)
class OpModel:
    op: Op
    """Shared between compiles: copy it before changing it."""
    stream: Pair
    feeds: tuple[Feed, ...]
    """As if every producer were in the same epoch."""
    spills_weights: bool
    """A parameter that should be preloaded is read from DRAM for want of room."""
    l1_bytes: int
    cycles: int
    limiter_cycles: int

    @property
    def grid(self) -> Pair:
        return self.op.grid

    @property
    def cores(self) -> int:
        return self.op.grid[0] * self.op.grid[1]

    @property
    def stream_factor(self) -> int:
        return self.stream[0] * self.stream[1]

    @property
    def has_small_u_kt(self) -> bool:
        """Below 4, although the inner dimension is longer: partial results are spilled and reloaded often."""
        return self.op.u_kt < 4 and self.op.m_k > 1


@dataclass(frozen=True, eq=False)
class Legal:
    """Compared by identity, so that it is a cheap key for whatever is worked out from it."""

    work: Work
    models: tuple[OpModel, ...]

    @property
    def grids(self) -> list[Pair]:
        return sorted({model.grid for model in self.models})

    def on_grids(self, grids: list[Pair]) -> Legal:
        return Legal(self.work, tuple(model for model in self.models if model.grid in grids))


@lru_cache(maxsize=256)
def legal_models(work: Work, rules: Rules) -> Legal:
    models = [
        model
        for op, stream in candidates(work, rules)
        for feeds, buffers in [shrink_to_fit(op, work, rules)]
        if sum(buffers.values()) <= rules.device.usable_l1_bytes
        for model in _with_each_u_kt(op, stream, feeds, buffers, work, rules)
    ]
    if work.to_host:
        # The host wants whole rows, so slices of columns are the last resort.
        models = [model for model in models if model.stream[1] == 1] or models
    return Legal(work, tuple(models))


def candidates(work: Work, rules: Rules) -> Iterator[tuple[Op, Pair]]:
    """Each grid that divides the output and fits the chip, with each way to stream on it."""
    chip = rules.device.rows, rules.device.cols
    heights, widths = (
        [n for n in divisors(work.shape[axis + 1]) if n <= (chip[axis] if work.splits[axis] else 1)]
        for axis in (0, 1)
    )
    for grid in ((height, width) for height in heights for width in widths):
        for stream in streams(work, grid, rules):
            yield kernel(work, grid, stream, rules), stream


def shrink_to_fit(op: Op, work: Work, rules: Rules) -> tuple[list[Feed], dict[str, int]]:
    """Give up preloading, largest first, and then double buffering, until `op` fits or nothing is left."""
    feeds = [Feed(_route(source, rules), source.stored) for source in work.inputs]
    buffers = l1_buffers(op, feeds)
    while sum(buffers.values()) > rules.device.usable_l1_bytes:
        held = {index: buffers.get(f"in{index} preloaded", 0) for index in range(len(feeds))}
        largest = max(held, key=held.__getitem__)
        if held[largest]:
            feeds[largest] = feeds[largest]._replace(route="dram")
        elif rules.single_buffer_fallback and op.buf_size_mb > 1:
            op.buf_size_mb = 1
        else:
            break
        buffers = l1_buffers(op, feeds)
    return feeds, buffers


def _route(source: Input, rules: Rules) -> Route:
    if source.is_fixed:
        return "preloaded" if source.kind == "constant" or rules.preload_parameters else "dram"
    return "noc" if source.kind == "op" else rules.input_route


def _with_each_u_kt(
    op: Op, stream: Pair, feeds: list[Feed], buffers: dict[str, int], work: Work, rules: Rules
) -> Iterator[OpModel]:
    least_bytes, step_bytes = sum(buffers.values()), 0
    sizes: tuple[int, ...] = (op.u_kt,)
    if work.is_dense_matmul:
        # Both operands' buffers are proportional to u_kt, and nothing else depends on it.
        step_bytes = buffers["in0"] + buffers["in1"]
        largest = largest_divisor(op.m_k, 1 + (rules.device.usable_l1_bytes - least_bytes) // step_bytes)
        sizes = divisors(largest)[::-1] if rules.smaller_u_kt else (largest,)
    spills = any(feed.route != _route(source, rules) for feed, source in zip(feeds, work.inputs, strict=True))
    output = rules.output_route if work.to_host else "noc"
    for u_kt in sizes:
        sized = op if u_kt == op.u_kt else replace(op, m_k=op.m_k // u_kt, u_kt=u_kt)
        cycles = kernel_cycles(sized, rules.device.arch) or 0
        limit = limiter(sized, feeds, output, cycles, rules.device, microbatch=rules.microbatch)
        l1_bytes = least_bytes + (u_kt - 1) * step_bytes
        yield OpModel(sized, stream, tuple(feeds), spills, l1_bytes, cycles, limit.cycles)
