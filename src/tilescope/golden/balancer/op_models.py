"""Every way to run an op that fits the chip and a core's L1, in PyBuda's order, which settles ties."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

from tilescope.chips.op_types import DEPTHWISE
from tilescope.golden.balancer.access import output_blocks, why_forbidden
from tilescope.golden.balancer.blocks import Pair, block_of, dest_tiles, divisors
from tilescope.golden.balancer.buffers import Buffers
from tilescope.golden.balancer.kernel_table import kernel_of
from tilescope.golden.balancer.kernels import Intake, Split
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.streaming import Stream
from tilescope.golden.balancer.work import Input, Work
from tilescope.netlist import TILE_BYTES, Feed, Op, kernel_cycles

Key = TypeVar("Key")
Mask = int
"""A set of an op's models, as one bit for each."""

OVERFLOWS = "its buffers would overflow L1"


@dataclass(frozen=True, slots=True, eq=False)
class OpModel:
    bit: Mask
    op: Op
    """Shared between compiles: copy it before changing it."""
    stream: Stream
    inputs: tuple[Input, ...]
    """Those of its work, except for operands whose shape depends on the model."""
    intakes: tuple[Intake, ...]
    feeds: tuple[Feed, ...]
    """As if every producer were in the same epoch."""
    preloads: tuple[bool, ...]
    """For each operand, whether there was room to keep it in L1."""
    l1_bytes: int
    cycles: int

    @property
    def grid(self) -> Pair:
        return self.op.grid

    @property
    def cores(self) -> int:
        return self.op.grid[0] * self.op.grid[1]

    @property
    def step_width(self) -> int:
        """The tiles along the inner dimension that a product takes at a time. Policies judge it by these."""
        return self.op.block.ublock_ct if self.op.type == DEPTHWISE else self.op.u_kt


class Rejection(NamedTuple):
    grid: Pair
    stream: Stream
    reason: str


@dataclass(frozen=True, eq=False)
class Legal:
    """Compared by identity, so that it is a cheap key for whatever is worked out from it."""

    work: Work
    models: tuple[OpModel, ...]
    rejections: tuple[Rejection, ...]
    accepting: dict[tuple[int, Stream], Mask] = field(default_factory=dict)
    """The solver's memo: by operand and its producer's streaming, the models that can read it."""

    @cached_property
    def grids(self) -> list[Pair]:
        return sorted({model.grid for model in self.models})

    @cached_property
    def by_stream(self) -> dict[Stream, Mask]:
        return self._grouped(lambda model: model.stream)

    @cached_property
    def by_rows(self) -> dict[int, Mask]:
        return self._grouped(lambda model: model.grid[0])

    @cached_property
    def by_u_kt(self) -> dict[int, Mask]:
        return self._grouped(lambda model: model.step_width)

    @cached_property
    def preloading_weights(self) -> Mask:
        return self.where(lambda model: model.preloads[1])

    def first(self, mask: Mask) -> OpModel:
        return self.models[(mask & -mask).bit_length() - 1]

    def among(self, mask: Mask) -> Iterator[OpModel]:
        while mask:
            lowest = mask & -mask
            yield self.models[lowest.bit_length() - 1]
            mask ^= lowest

    def where(self, test: Callable[[OpModel], object]) -> Mask:
        return sum(model.bit for model in self.models if test(model))

    def _grouped(self, key: Callable[[OpModel], Key]) -> dict[Key, Mask]:
        found: dict[Key, Mask] = {}
        for model in self.models:
            found[key(model)] = found.get(key(model), 0) | model.bit
        return found


@lru_cache(maxsize=256)
def legal_models(work: Work, rules: Rules) -> Legal:
    kernel = kernel_of(work)
    models: list[OpModel] = []
    rejections = []

    def add(buffers: Buffers, stream: Stream) -> OpModel:
        op = buffers.op()
        cycles = kernel_cycles(op, rules.device.arch, rules.cycle_model) or 0
        parts = buffers.inputs, tuple(buffers.intakes), buffers.feeds(), tuple(buffers.preloads)
        models.append(OpModel(1 << len(models), op, stream, *parts, buffers.l1_bytes, cycles))
        return models[-1]

    longest = kernel.longest_u_kt(work)
    for grid, stream in candidates(work, rules):
        reason = why_forbidden(work, grid, stream, rules)
        if reason or not (buffers := fitting(work, grid, stream, longest, rules)):
            rejections.append(Rejection(grid, stream, reason or OVERFLOWS))
            continue
        u_kt = add(buffers, stream).op.u_kt
        for shorter in divisors(u_kt)[:-1] if kernel.offers_smaller_u_kt and rules.smaller_u_kt else ():
            if buffers := fitting(work, grid, stream, shorter, rules):
                add(buffers, stream)
    return Legal(work, tuple(models), tuple(rejections))


def candidates(work: Work, rules: Rules) -> Iterator[tuple[Pair, Stream]]:
    """Each grid that divides the output and fits the chip, with each way to stream on it."""
    chip = rules.device.rows, rules.device.cols
    heights, widths = (
        [n for n in divisors(work.shape[axis + 1]) if n <= (chip[axis] if work.splits[axis] else 1)]
        for axis in (0, 1)
    )
    for grid in ((height, width) for height in heights for width in widths):
        for stream in kernel_of(work).streams(work, grid):
            yield grid, stream


def fitting(work: Work, grid: Pair, stream: Stream, longest_u_kt: int, rules: Rules) -> Buffers | None:
    """The buffers with the largest micro block that lets them fit."""
    most_tiles = dest_tiles(work.acc_df)
    while most_tiles:
        split = split_of(work, grid, stream, most_tiles, rules)
        least_blocks = output_blocks(work, stream) // (2 if rules.single_buffer_fallback else 1)
        if least_blocks * split.block.tiles * TILE_BYTES[work.out_df] >= rules.device.usable_l1_bytes:
            break
        buffers = Buffers(work, split, longest_u_kt, rules)
        if buffers.fits:
            return buffers
        most_tiles //= 2
    return None


def split_of(work: Work, grid: Pair, stream: Stream, ublock_tiles: int, rules: Rules) -> Split:
    z, rows, cols = work.shape
    size = rows // (grid[0] * stream.rows), cols // (grid[1] * stream.cols)
    micro = kernel_of(work).ublock(work, size, ublock_tiles, rules)
    return Split(grid, stream, block_of(z * stream.factor, *size, micro))
