"""L1 use of one core, buffer by buffer, as PyBuda's balancer counts it. No file of a compile states it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from tilescope.chips.formats import FORMATS
from tilescope.chips.op_types import DEPTHWISE, MATMUL
from tilescope.netlist.feeds import Feed
from tilescope.netlist.types import Op, Pair, Shape

TILE_BYTES = {name: data_format.buda_tile_bytes for name, data_format in FORMATS.items()}


def l1_buffers(op: Op, feeds: Sequence[Feed]) -> dict[str, int]:
    """Bytes by label: `in0`, `in1`, `in1 preloaded`, ..., `intermediate`, `output`."""
    block = op.block
    buffers = {}
    for index, (operand, feed) in enumerate(zip(op.inputs, feeds, strict=True)):
        tile_bytes = TILE_BYTES[operand.df]
        if feed.route != "preloaded":
            repeated_tiles = 2 * operand.kernel_broadcast_tiles
            buffers[f"in{index}"] = (repeated_tiles or input_buffer_tiles(op, index)) * tile_bytes
        elif ready_tiles := operand.kernel_broadcast_tiles or operand.min_buffer_tiles:
            # It is stored just as the kernel reads it, so it needs no input buffer besides.
            buffers[f"in{index}"] = 0
            buffers[f"in{index} preloaded"] = ready_tiles * tile_bytes
        else:
            buffers[f"in{index}"] = input_buffer_tiles(op, index) * tile_bytes
            buffers[f"in{index} preloaded"] = preloaded_tiles(feed.stored, op.grid) * tile_bytes
    if op.fused and op.fused.intermediates:
        # PyBuda sizes these before it has chosen the formats.
        buffers["intermediate"] = op.fused.intermediates * block.ublock_tiles * TILE_BYTES["Float16_b"]
    elif op.intermed_df != op.out_df and (
        op.type in (MATMUL, DEPTHWISE) or op.gradient_op or op.attributes.get("dim") == "z"
    ):
        buffers["intermediate"] = block.tiles * TILE_BYTES[op.intermed_df]
    buffers["output"] = output_buffer_tiles(op) * TILE_BYTES[op.out_df]
    return buffers


def output_buffer_tiles(op: Op) -> int:
    return (op.block.t if op.gradient_op else op.buf_size_mb) * op.block.tiles


def input_buffer_tiles(op: Op, index: int) -> int:
    """Two of whatever the kernel takes at a time, or more if fork-join buffering asks for it.

    A matmul holds a whole strip of one operand, and only a micro block of the other: `min_buffer_input`.
    Without that attribute it holds a strip of both.
    """
    block = op.block
    if op.is_sparse and index != 1:
        at_a_time = 0  # Its tiles and their indices are used where they are stored.
    elif op.type in (MATMUL, DEPTHWISE) and index < 2:
        least = op.attributes.get("min_buffer_input") == index
        if op.type == DEPTHWISE and index == 0:
            at_a_time = block.ublock_ct * (block.ublock_rt if least else block.rows)
        elif index == 1:
            at_a_time = op.u_kt * (block.ublock_ct if least else block.cols)
        else:
            at_a_time = op.u_kt * (block.ublock_rt if least else block.rows)
    elif op.type == "reduce":
        at_a_time = block.ublock_tiles * max(op.u_kt, 1)
    else:
        at_a_time = block.ublock_tiles
    return max(2 * at_a_time, op.inputs[index].min_buffer_tiles)


def preloaded_tiles(stored: Shape, grid: Pair) -> int:
    """One core's share of a parameter that is spread as evenly as its shape allows."""
    return stored.z * _share(stored.rows, grid[0]) * _share(stored.cols, grid[1])


@cache
def _share(tiles: int, cores: int) -> int:
    return tiles // next(parts for parts in range(cores, 0, -1) if tiles % parts == 0)
