"""The kernels that convolution and pooling need: sparse matmul, depthwise, and the maximum over taps."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.chips.op_types import MATMUL
from tilescope.golden.balancer.blocks import Pair, divisors, largest_divisor
from tilescope.golden.balancer.kernels import Intake, Matmul, OpKernel, Split, intake
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.streaming import UNSTREAMED, Stream, arriving_shape
from tilescope.golden.balancer.work import Work
from tilescope.golden.ir.graph import Node
from tilescope.netlist import TILE_BYTES, Block, Op, Shape, Tm, sparse
from tilescope.netlist.picker import NOTHING, Picker
from tilescope.netlist.sparse import Sparsity


class SparseMatmul(OpKernel):
    """Each row of cores stores its own tiles of the picker, and reads every strip of the activations."""

    can_repeat_inputs = False
    always_preloads = True
    offers_smaller_u_kt = True

    def input_orders(self, node: Node) -> str:
        return "crr"

    def streams(self, work: Work, grid: Pair) -> list[Stream]:
        """Slices of rows with the taps whole, slices of columns, and slices of pixels with all their taps."""
        taps, rows = _picker(work).taps, work.shape.rows // grid[0]
        by_rows = [Stream(rows=n) for n in divisors(rows)[1:]]
        by_cols = [Stream(cols=n) for n in divisors(work.shape.cols // grid[1])[1:]]
        pixel_slices = divisors(rows // taps)[1:] if taps > 1 and rows % taps == 0 else ()
        by_pixels = [Stream(rows=n, interleaved=True) for n in pixel_slices]
        every = (UNSTREAMED, *by_rows, *by_cols, *by_pixels)
        return [stream for stream in every if _usable_u_kts(work, grid[0], stream)]

    def ublock(self, work: Work, size: Pair, dest_tiles: int, rules: Rules) -> Pair:
        if not rules.legacy_ublock:
            return super().ublock(work, size, dest_tiles, rules)
        height, width = (largest_divisor(tiles, dest_tiles) for tiles in size)
        widest = largest_divisor(size[0], dest_tiles // width), width
        tallest = height, largest_divisor(size[1], dest_tiles // height)
        return max(widest, tallest, key=lambda micro: micro[0] * micro[1])

    def sized(self, work: Work, split: Split, u_kt: int) -> Work:
        (rows, cols), sparsity = split.grid, _sparsity(work, split.grid[0], split.stream)
        widths = sparse.stored_tiles(sparsity), sparse.index_tiles(sparsity, split.block.ublock_rt, u_kt)
        to_every_column = (Tm("broadcast", cols, "c"),) if cols > 1 else ()
        tiles, indices = (
            source._replace(stored=Shape(1, rows, width), tms=to_every_column)
            for source, width in zip(work.inputs[::2], widths, strict=True)
        )
        return work._replace(inputs=(tiles, work.inputs[1], indices))

    def longest_u_kt(self, work: Work) -> int:
        return arriving_shape(UNSTREAMED, work.inputs[1]).rows

    def u_kt(self, work: Work, split: Split, longest: int, room_bytes: int, rules: Rules) -> int | None:
        """The activations' strip must fit L1, its width must fit an index, and no step may go back to one."""
        sparsity, (_, activations, indices) = _sparsity(work, split.grid[0], split.stream), work.inputs
        strip_bytes = 2 * split.block.cols * TILE_BYTES[activations.df]
        most = min(
            max((room_bytes - TILE_BYTES[indices.df]) // strip_bytes, 1),
            sparse.largest_encodable_u_kt(sparsity, split.block.ublock_rt),
        )
        usable = _usable_u_kts(work, split.grid[0], split.stream)
        return max((u_kt for u_kt in usable if u_kt <= most and longest % u_kt == 0), default=None)

    def intakes(self, work: Work, split: Split, u_kt: int, rules: Rules) -> list[Intake]:
        (rows, cols), stream, block = split
        _, activations, indices = work.inputs
        # PyBuda makes room for the tiles as if the taps were never interleaved.
        stored_tiles = sparse.stored_tiles(Sparsity(_picker(work), rows, stream.rows))
        z, inner, _ = activations.seen
        strips = Block(z * stream.cols, inner // u_kt, block.mblock_n, u_kt, block.ublock_ct)
        # The two constants are used where they are stored, so they need no input buffer.
        return [
            Intake((rows, 1), Block(1, 1, stored_tiles, 1, 1), 0),
            Intake((1, cols), strips, u_kt * block.cols),
            Intake((1, cols), Block(1, rows, indices.stored.cols, 1, 1), 0),
        ]

    def describe(self, op: Op, work: Work, split: Split, u_kt: int, rules: Rules) -> None:
        tiles, activations, indices = work.inputs
        op.type, op.m_k, op.u_kt = MATMUL, activations.seen.rows // u_kt, u_kt
        op.sparsity = _sparsity(work, op.grid[0], split.stream)
        tile_bits, ublock_bits = sparse.index_bits(op.sparsity, op.block.ublock_rt)
        op.attributes = {
            "act_t": activations.seen.z * split.stream.cols,
            "identity": True,
            "num_index_tiles": indices.stored.cols,
            "num_sparse_tiles": tiles.stored.cols,
            "sparse_tile_ptr_bits": tile_bits,
            "sparse_ublock_idx_bits": ublock_bits,
        }


def _picker(work: Work) -> Picker:
    picker: Picker = dict(work.attributes)["picker"]
    return _lengthened(picker, work.padding[0]) if work.padding[0] else picker


@lru_cache(maxsize=64)
def _lengthened(picker: Picker, row_tiles: int) -> Picker:
    """The padding comes after the last tap, so the taps can no longer be told apart."""
    extra = 0, row_tiles * TILE
    scales = None if picker.scales is None else np.pad(picker.scales, extra)
    return Picker(np.pad(picker.sources, extra, constant_values=NOTHING), picker.inner_tiles * TILE, scales)


def _sparsity(work: Work, grid_rows: int, stream: Stream) -> Sparsity:
    return Sparsity(_picker(work), grid_rows, stream.rows, stream.interleaved)


def _usable_u_kts(work: Work, grid_rows: int, stream: Stream) -> tuple[int, ...]:
    if stream.rows == 1 or work.rereads_strips:
        return divisors(work.inputs[1].seen.rows)
    return sparse.streamable_u_kts(_sparsity(work, grid_rows, stream))


class Depthwise(Matmul):
    """It takes one tap at a time, and a micro block of it where a matmul would take a strip."""

    offers_smaller_u_kt = False

    def longest_u_kt(self, work: Work) -> int:
        return 1

    def intakes(self, work: Work, split: Split, u_kt: int, rules: Rules) -> list[Intake]:
        _, *others = super().intakes(work, split, u_kt, rules)
        grid, stream, block = split
        return [
            intake(work.inputs[0], grid, stream, block[3:], whole_strip=not rules.min_depthwise_buffer),
            *others,
        ]

    def describe(self, op: Op, work: Work, split: Split, u_kt: int, rules: Rules) -> None:
        super().describe(op, work, split, u_kt, rules)
        op.m_k = work.inputs[1].seen.rows

    def _least_buffered(self, work: Work, block: Block, rules: Rules) -> int | None:
        return 0 if rules.min_depthwise_buffer else None


class MaximumOfTaps(OpKernel):
    """A reduction along z, which reads like an elementwise op."""

    can_repeat_inputs = can_unroll_inputs = False
