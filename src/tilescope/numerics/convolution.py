"""A convolution as ttnn 0.81 runs it: a matmul whose K blocks follow the window and the channel shards."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilescope.chips.formats import FORMATS, TILE
from tilescope.numerics.compute import ComputeCore
from tilescope.numerics.convert import from_host, packed
from tilescope.numerics.kernels import Floats
from tilescope.numerics.matrix import Blocks

CHANNEL_ALIGNMENT = 8
"""A pixel's channels on one core are padded to 16 bytes."""


@dataclass(frozen=True)
class Window:
    size: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Top, bottom, left and right."""
    dilation: tuple[int, int] = (1, 1)

    @property
    def span(self) -> tuple[int, int]:
        height, width = ((size - 1) * step + 1 for size, step in zip(self.size, self.dilation, strict=True))
        return height, width

    def over(self, x: Floats, fill: float = 0.0) -> Floats:
        """A view of NHWC `x` as (batch, output row, output column, window row, window column, channel)."""
        edges = (0, 0), self.padding[:2], self.padding[2:], (0, 0)
        padded = np.pad(x, edges, constant_values=fill) if any(self.padding) else x
        windows = sliding_window_view(padded, self.span, axis=(1, 2))
        (down, across), (row_step, column_step) = self.stride, self.dilation
        return np.moveaxis(windows[:, ::down, ::across, :, ::row_step, ::column_step], 3, -1)


@dataclass(frozen=True)
class ChannelShards:
    """How the input channels lie on the cores, which decides the K blocks."""

    width: int
    """Channels on each core, with their padding."""
    whole_window: bool = False
    """A block holds a shard's whole window. Otherwise it holds one row of it."""

    def in_blocks(self, windows: Floats) -> Floats:
        """(..., window row, window column, channel) as (items, blocks, K), each block in whole tiles."""
        *outer, rows, columns, channels = windows.shape
        starts = range(0, channels, self.width)
        row_groups = [slice(0, rows)] if self.whole_window else [slice(row, row + 1) for row in range(rows)]
        block_rows = rows if self.whole_window else 1
        used = block_rows * columns * self.width
        out = np.zeros((*outer, len(row_groups) * len(starts), -(-used // TILE) * TILE), np.float32)
        places = out[..., :used].reshape(
            *outer, len(row_groups), len(starts), block_rows, columns, self.width
        )
        for group, some_rows in enumerate(row_groups):
            for shard, start in enumerate(starts):
                part = windows[..., some_rows, :, start : start + self.width]
                places[..., group, shard, :, :, : part.shape[-1]] = part
        return out.reshape(-1, *out.shape[-2:])


def dense_weights(weight: Floats, groups: int, data_format: str) -> Floats:
    """OIHW weights as the device holds them: groups spread out with zeros, and blocks along the outputs."""
    outputs, per_group, *size = weight.shape
    dense = np.zeros((groups, outputs // groups, groups, per_group, *size), np.float32)
    each = np.arange(groups)
    dense[each, :, each] = weight.reshape(groups, -1, per_group, *size)
    by_output = np.ascontiguousarray(dense.reshape(outputs, -1).T)
    return from_host(by_output, data_format).T.reshape(outputs, groups * per_group, *size)


def convolve(
    compute: ComputeCore,
    x: Floats,
    weight: Floats,
    bias: Floats | None,
    window: Window,
    shards: ChannelShards,
    *,
    out_format: str = "Float16_b",
    l1_accumulate: bool = False,
    as_matmul: Blocks | None = None,
) -> Floats:
    """The contents of dest, as NHWC, for NHWC `x` and the result of `dense_weights`.

    `as_matmul` gives the K blocks where ttnn hands the work to its matmul.
    """
    columns = shards.in_blocks(weight.transpose(0, 2, 3, 1))
    outputs, block_count, block_length = columns.shape
    in1 = np.ascontiguousarray(columns.reshape(outputs, -1).T)
    # Without a bias the last block continues in dest, so two blocks leave nothing to add in L1.
    in_l1 = l1_accumulate and block_count > (2 if bias is None else 1)
    blocks = as_matmul or Blocks(block_length // TILE, compute.dest_format if in_l1 else out_format, in_l1)
    images = []
    for image in window.over(x):  # One at a time, since the windows are many times the size of the input.
        in0 = shards.in_blocks(image).reshape(-1, len(in1))
        if not as_matmul and FORMATS[out_format].is_block_float:  # The windows become tiles of that format.
            in0 = packed(in0, out_format, in_place=True)
        images.append(compute.linear(in0, in1, bias, blocks).reshape(*image.shape[:2], outputs))
    return np.stack(images)
