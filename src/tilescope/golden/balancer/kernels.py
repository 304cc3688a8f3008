"""What is particular to each kind of kernel: how it may be split, and how it takes in its operands."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from tilescope.chips.formats import TILE
from tilescope.golden.balancer.blocks import (
    Pair,
    block_of,
    divisors,
    largest_divisor,
    legacy_ublock,
    ublock,
)
from tilescope.golden.balancer.fused_parts import SubOp
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.streaming import UNSTREAMED, Stream, arriving_shape
from tilescope.golden.balancer.work import Input, Work
from tilescope.golden.ir.graph import Node
from tilescope.golden.ir.kinds import KINDS
from tilescope.netlist import TILE_BYTES, Block, Fused, FusedPart, Op


class Split(NamedTuple):
    """How an op's output is shared among cores and steps of t."""

    grid: Pair
    stream: Stream
    block: Block


class Intake(NamedTuple):
    """How the cores read one operand."""

    grid: Pair
    """The cores that read different tiles. The rest are sent copies."""
    block: Block
    """All that one of them reads for one input."""
    step_tiles: int
    """What the kernel takes at a time. Its input buffer holds two of these."""

    @property
    def cores(self) -> int:
        return self.grid[0] * self.grid[1]

    @property
    def tiles(self) -> int:
        return self.block.t * self.block.tiles


class OpKernel:
    """An elementwise op. Other kinds override what they do differently."""

    can_repeat_inputs = True
    """Whether it supports kernel broadcast."""
    can_unroll_inputs = True
    """Whether a parameter can be preloaded with its TMs already applied."""
    always_preloads = False
    """Whether its constants must be in L1."""
    offers_smaller_u_kt = False

    def input_orders(self, node: Node) -> str:
        """For each operand `r` or `c`, or empty if it can read its micro blocks in either order."""
        return ""

    def streams(self, work: Work, grid: Pair) -> list[Stream]:
        rows, cols = (work.shape[axis + 1] // grid[axis] if work.splits[axis] else 1 for axis in (0, 1))
        cols = 1 if work.inputs[0].needs_interleaving else cols
        return [*(Stream(rows=n) for n in divisors(rows)), *(Stream(cols=n) for n in divisors(cols)[1:])]

    def ublock(self, work: Work, size: Pair, dest_tiles: int, rules: Rules) -> Pair:
        return (
            legacy_ublock(*size, dest_tiles, work.order) if rules.legacy_ublock else ublock(*size, dest_tiles)
        )

    def sized(self, work: Work, split: Split, u_kt: int) -> Work:
        """With the shapes of any operands that depend on how the op is split."""
        return work

    def longest_u_kt(self, work: Work) -> int:
        """0 if it has no inner dimension."""
        return 0

    def u_kt(self, work: Work, split: Split, longest: int, room_bytes: int, rules: Rules) -> int | None:
        """The longest step along the inner dimension whose buffers fit, or else 1. None if none will do."""
        return 0

    def intakes(self, work: Work, split: Split, u_kt: int, rules: Rules) -> list[Intake]:
        return [intake(source, split.grid, split.stream, split.block[3:]) for source in work.inputs]

    def intermediate_bytes(self, work: Work, block: Block) -> int:
        return 0

    def describe(self, op: Op, work: Work, split: Split, u_kt: int, rules: Rules) -> None:
        """Add to the netlist op what only this kind has."""


def intake(source: Input, grid: Pair, stream: Stream, micro: Pair, *, whole_strip: bool = False) -> Intake:
    """A kernel takes a micro block at a time, or a matmul a whole strip of them along its outer dimension."""
    z, rows, cols = source.seen
    grid = grid[0] if source.follows[0] else 1, grid[1] if source.follows[1] else 1
    rows //= grid[0] * stream.rows if source.follows[0] else 1
    cols //= grid[1] * stream.cols if source.follows[1] else 1
    height, width = math.gcd(rows, micro[0]), math.gcd(cols, micro[1])
    block = Block(z * stream.factor, rows // height, cols // width, height, width)
    if not whole_strip:
        return Intake(grid, block, height * width)
    return Intake(grid, block, rows * width if source.follows[0] else height * cols)


class Matmul(OpKernel):
    offers_smaller_u_kt = True

    def input_orders(self, node: Node) -> str:
        return "crr"[: len(node.inputs)]

    def longest_u_kt(self, work: Work) -> int:
        left, right = (arriving_shape(UNSTREAMED, source) for source in work.inputs[:2])
        return math.gcd(min(left.cols, right.rows), work.inputs[0].seen.cols)

    def u_kt(self, work: Work, split: Split, longest: int, room_bytes: int, rules: Rules) -> int:
        block, least = split.block, self._least_buffered(work, split.block, rules)
        if (
            work.inputs[2:]
            and (bias_bytes := 2 * block.ublock_tiles * TILE_BYTES[work.inputs[2].df]) <= room_bytes
        ):
            room_bytes -= bias_bytes
        left = (block.ublock_rt if least == 0 else block.rows) * TILE_BYTES[work.inputs[0].df]
        right = (block.ublock_ct if least == 1 else block.cols) * TILE_BYTES[work.inputs[1].df]
        return largest_divisor(longest, max(room_bytes // (2 * (left + right)), 1))

    def intakes(self, work: Work, split: Split, u_kt: int, rules: Rules) -> list[Intake]:
        (rows, cols), stream, block = split
        least = self._least_buffered(work, block, rules)
        return [
            intake(work.inputs[0], (rows, 1), stream, (block.ublock_rt, u_kt), whole_strip=least != 0),
            intake(work.inputs[1], (1, cols), stream, (u_kt, block.ublock_ct), whole_strip=least != 1),
            *(intake(bias, (1, cols), stream, block[3:]) for bias in work.inputs[2:]),
        ]

    def intermediate_bytes(self, work: Work, block: Block) -> int:
        return 0 if work.intermed_df == work.out_df else block.tiles * TILE_BYTES[work.intermed_df]

    def describe(self, op: Op, work: Work, split: Split, u_kt: int, rules: Rules) -> None:
        op.m_k, op.u_kt = work.inputs[0].seen.cols // u_kt, u_kt
        if (least := self._least_buffered(work, op.block, rules)) is not None:
            op.attributes["min_buffer_input"] = least

    def _least_buffered(self, work: Work, block: Block, rules: Rules) -> int | None:
        """The operand of which it holds a micro block and not a whole strip."""
        if not rules.min_buffer_in1:
            return 0 if rules.min_matmul_buffer else None
        return int(block.cols * TILE_BYTES[work.inputs[1].df] > block.rows * TILE_BYTES[work.inputs[0].df])


class Reduce(OpKernel):
    """The maximum of each row, or of each column."""

    can_repeat_inputs = can_unroll_inputs = False

    def input_orders(self, node: Node) -> str:
        return "r" if node.attrs["dim"] == "c" else "c"

    def longest_u_kt(self, work: Work) -> int:
        return work.inputs[0].seen["zrc".index(dict(work.attributes)["dim"])]

    def u_kt(self, work: Work, split: Split, longest: int, room_bytes: int, rules: Rules) -> int:
        step_bytes = 2 * split.block.ublock_tiles * TILE_BYTES[work.inputs[0].df]
        return largest_divisor(longest, max(room_bytes // step_bytes, 1))

    def intakes(self, work: Work, split: Split, u_kt: int, rules: Rules) -> list[Intake]:
        block = split.block
        micro = (block.ublock_rt, u_kt) if work.splits[0] else (u_kt, block.ublock_ct)
        return [intake(work.inputs[0], split.grid, split.stream, micro)]

    def describe(self, op: Op, work: Work, split: Split, u_kt: int, rules: Rules) -> None:
        op.m_k, op.u_kt = self.longest_u_kt(work) // u_kt, u_kt


class Splice(OpKernel):
    can_unroll_inputs = False

    def input_orders(self, node: Node) -> str:
        return "" if node.attrs["dim"] == "z" else node.attrs["dim"] * len(node.inputs)

    def ublock(self, work: Work, size: Pair, dest_tiles: int, rules: Rules) -> Pair:
        """It takes whole micro blocks from each input, so none may straddle a cut."""
        axis, spans = self._spans(work)
        if axis:
            thickness = math.gcd(*(edge for span in spans for edge in span))
            size = (thickness, size[1]) if axis == 1 else (size[0], thickness)
        return super().ublock(work, size, dest_tiles, rules)

    def describe(self, op: Op, work: Work, split: Split, u_kt: int, rules: Rules) -> None:
        """For each input: how much to skip, how much to take, and how much lies from there to its end."""
        (axis, spans), block = self._spans(work), op.block
        across = (block.t // work.shape.z, block.mblock_n, block.mblock_m)[axis]
        thickness = (1, block.ublock_rt, block.ublock_ct)[axis]
        del op.attributes["dim"], op.attributes["spans"]
        op.attributes["granularity"] = "ublock" if axis else "t"
        for index, (first, end, length) in enumerate(spans):
            op.attributes[f"input{index}"] = [
                n // thickness * across for n in (first, end - first, length - first)
            ]

    def _spans(self, work: Work) -> tuple[int, list[tuple[int, int, int]]]:
        """The joined axis, and along it each input's first tile, the one after its last, and its length."""
        given: dict[str, Any] = dict(work.attributes)
        axis = "zrc".index(given["dim"])
        values = TILE if axis else 1
        spans = zip(work.inputs, given["spans"], strict=True)
        return axis, [(start // values, -(-stop // values), each.seen[axis]) for each, (start, stop) in spans]


class FusedKernel(OpKernel):
    def input_orders(self, node: Node) -> str:
        """A column that is broadcast inside it is made once for each row of micro blocks."""
        tms = (tm for part in node.parts for edge in part.inputs for tm in edge.tms)
        return "r" * len(node.inputs) if any(tm.kind == "broadcast" and tm.axis == "c" for tm in tms) else ""

    def streams(self, work: Work, grid: Pair) -> list[Stream]:
        has_sum = any(KINDS[part.type].is_product for part in work.parts)
        return [UNSTREAMED] if has_sum else super().streams(work, grid)

    def ublock(self, work: Work, size: Pair, dest_tiles: int, rules: Rules) -> Pair:
        rows, cols = (tiles if splits else 1 for tiles, splits in zip(size, work.splits, strict=True))
        return super().ublock(work, (rows, cols), dest_tiles, rules)

    def intermediate_bytes(self, work: Work, block: Block) -> int:
        return _buffers(work) * block.ublock_tiles * TILE_BYTES["Float16_b"]

    def describe(self, op: Op, work: Work, split: Split, u_kt: int, rules: Rules) -> None:
        op.fused = Fused((tuple(_fused_part(part, work, op.block) for part in work.parts),), _buffers(work))


def _buffers(work: Work) -> int:
    return len({part.output for part in work.parts if part.output.startswith("intermed")})


def _fused_part(part: SubOp, work: Work, block: Block) -> FusedPart:
    own = None
    if part.shape[1:] != work.shape[1:]:
        tall, wide = part.shape.rows == work.shape.rows, part.shape.cols == work.shape.cols
        rows, height = (block.rows, block.ublock_rt) if tall else (part.shape.rows, 1)
        cols, width = (block.cols, block.ublock_ct) if wide else (part.shape.cols, 1)
        own = block_of(1, rows, cols, (height, width))
    elif KINDS[part.type].is_product:
        own = block
    # Inside the kernel, a broadcast fills one core's block rather than the whole tensor.
    extent = {"r": (own or block).rows, "c": (own or block).cols}
    tms = tuple(
        tuple(tm._replace(factor=extent.get(tm.axis, 1)) if tm.kind == "broadcast" else tm for tm in each)
        for each in (part.tms if any(part.tms) else ())
    )
    return FusedPart("", part.type, part.inputs, part.output, own, tms, part.inner_tiles, 1)
