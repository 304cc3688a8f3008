"""Convolution as PyBuda lowers it: a sparse matmul gathers each pixel's window, and a matmul weighs it.

The matmul keeps the name that it has had in every release, since stored overrides refer to it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.chips.op_types import DEPTHWISE, MATMUL, SPARSE_MATMUL
from tilescope.golden.ir.graph import Array, Edge, Shape
from tilescope.golden.lowering.builder import Builder
from tilescope.golden.lowering.images import pixel_rows
from tilescope.golden.lowering.layouts import as_matrices, broadcasts
from tilescope.golden.lowering.picking import padded, pick_rows
from tilescope.golden.lowering.rules import Call, lowers
from tilescope.golden.lowering.values import OnnxValue, constant
from tilescope.golden.lowering.windows import Window, window_of
from tilescope.netlist import Tm
from tilescope.netlist.picker import window_picker

_MOST_GATHERED_ROW_TILES = 1400
"""PyBuda fractures a convolution whose sparse matmul would make more."""


@dataclass(frozen=True)
class Convolution:
    window: Window
    channels: int
    filters: int
    groups: int
    weight: OnnxValue
    bias: OnnxValue | None = None
    arrange: Callable[[Array], Array] = np.asarray
    """From the weight as it is given to (filters, channels of a group, *kernel)."""
    may_be_depthwise: bool = True

    @property
    def taps(self) -> int:
        return math.prod(axis.kernel for axis in self.window)

    @property
    def pixels(self) -> int:
        """Of the output."""
        return math.prod(axis.out_size for axis in self.window)

    @property
    def is_pointwise(self) -> bool:
        """Each pixel of the output reads the same pixel of the input and no other, so nothing is gathered."""
        return all(np.array_equal(axis.reads(), [np.arange(axis.size)]) for axis in self.window)


@lowers(Conv="conv2d")
def _convolution(b: Builder, call: Call) -> OnnxValue:
    x, weight = call[0], call[1]
    window, groups = window_of(call, weight.shape[2:]), call.attrs.get("group", 1)
    conv = Convolution(window, x.shape[1], call.shape[1], groups, weight, call.optional(2))
    if _gains_from_prestriding(b, x, conv):
        rows, conv = _prestrided_image(b, x, conv), _prestrided(conv)
    else:
        rows = pixel_rows(b, x)
    return convolve(b, rows, conv).as_image(call.shape[2:])


@lowers(ConvTranspose="conv2d_transpose")
def _transposed_convolution(b: Builder, call: Call) -> OnnxValue:
    x, weight, groups = call[0], call[1], call.attrs.get("group", 1)

    def turned(array: Array) -> Array:
        by_group = array.reshape(groups, -1, *array.shape[1:]).swapaxes(1, 2)
        return np.flip(by_group.reshape(-1, *by_group.shape[2:]), tuple(range(2, array.ndim)))

    window = window_of(call, weight.shape[2:])
    conv = Convolution(window, x.shape[1], call.shape[1], groups, weight, call.optional(2), turned, False)
    return convolve(b, pixel_rows(b, x), conv).as_image(call.shape[2:])


def convolve(b: Builder, rows: OnnxValue, conv: Convolution) -> OnnxValue:
    """From rows of pixels to rows of pixels. A fractured one adds up a convolution for each kernel row."""
    height = conv.window[0].kernel
    is_large = conv.taps * padded(conv.pixels) // TILE > _MOST_GATHERED_ROW_TILES
    if height == 1 or not (b.options.always_fracture or (b.options.may_fracture and is_large)):
        return _gather_and_weigh(b, rows, conv)

    def term(number: int) -> OnnxValue:
        """The rows come first. Each later term is the sum of the two earliest that no sum has taken yet."""
        if number < height:
            return _gather_and_weigh(b, rows, _kernel_row(conv, number), f".row{number}")
        addition = number - height
        pair = [
            Edge(each.name, as_matrices(each.shape)) for each in map(term, (2 * addition, 2 * addition + 1))
        ]
        return b.op("add", pair, pair[0].shape, f"{b.base}.dc.add_rows.{addition}")

    return term(2 * height - 2)


def _kernel_row(conv: Convolution, row: int) -> Convolution:
    first, *others = conv.window
    return replace(
        conv,
        window=(first._replace(kernel=1, pad_before=first.pad_before - row * first.dilation), *others),
        bias=None if row else conv.bias,
        arrange=lambda array: conv.arrange(array)[:, :, row : row + 1],
    )


def _gather_and_weigh(b: Builder, rows: OnnxValue, conv: Convolution, suffix: str = "") -> OnnxValue:
    images, taps = rows.shape[0], conv.taps
    patches = b.edge(rows, as_matrices(rows.shape))
    if not conv.is_pointwise:
        gathered = pick_rows(b, window_picker(conv.window), patches, b.name(SPARSE_MATMUL) + suffix)
        side_by_side = (Tm("vslice", taps), Tm("hstack", taps)) if taps > 1 else ()
        depth = taps * padded(conv.channels) if taps > 1 else conv.channels
        patches = Edge(gathered.name, (images, conv.pixels, depth), side_by_side)
    is_depthwise = conv.channels == conv.groups == conv.filters and conv.may_be_depthwise
    op_type = DEPTHWISE if is_depthwise and b.options.depthwise else MATMUL
    is_rearranged = b.nodes[rows.name].original_name in ("", b.base)
    is_first_step = conv.is_pointwise and conv.groups == 1 and not (suffix or is_rearranged)
    number = 0 if is_first_step else 1
    name, shape = f"{b.base}.dc.matmul.{number}{suffix}", (images, conv.pixels, conv.filters)
    edges = [patches, _weights(b, conv, op_type, patches.shape)]
    if conv.bias is None:
        return b.op(op_type, edges, shape, name)
    bias = b.edge(conv.bias.reshape((1, 1, conv.filters)), shape)
    if b.options.fuse_bias:
        return b.op(op_type, [*edges, bias], shape, name, bias=True)
    product = Edge(b.op(op_type, edges, shape, name).name, shape)
    return b.op("add", [product, bias], shape, f"{b.base}.dc.add.{number + 1}")


def _weights(b: Builder, conv: Convolution, op_type: str, patches: Shape) -> Edge:
    """A block of rows for each tap. Groups lie along its diagonal, and depthwise keeps only those tiles."""
    rows_per_tap = TILE if op_type == DEPTHWISE else patches[2] // conv.taps
    shape = (1, conv.taps * rows_per_tap, conv.filters)

    def as_matrix(array: Array) -> Array:
        by_tap = conv.arrange(array).reshape(conv.filters, -1, conv.taps).transpose(2, 1, 0)
        if by_tap.shape[1] == rows_per_tap and conv.groups == 1:
            return by_tap.reshape(shape)
        filters, group_channels = np.arange(conv.filters), by_tap.shape[1]
        first_channels = filters // (conv.filters // conv.groups) * group_channels
        matrix = np.zeros((conv.taps, rows_per_tap, conv.filters), np.float32)
        matrix[:, (first_channels + np.arange(group_channels)[:, None]) % rows_per_tap, filters] = by_tap
        return matrix.reshape(shape)

    if conv.weight.is_constant:
        matrix = constant(as_matrix(conv.weight.array), conv.weight.name)
        stored = b.store(matrix, variant=(conv.window, op_type))
    else:
        stored = b.host("relayout", [conv.weight], shape, as_matrix, variant=(conv.window, op_type))
    for_each_image = (patches[0], *shape[1:])
    return Edge(stored.name, for_each_image, broadcasts(shape, for_each_image))


def _gains_from_prestriding(b: Builder, x: OnnxValue, conv: Convolution) -> bool:
    """Only the host can prestride, so only a graph input, and PyBuda does it if the matmul gets smaller."""
    stride = conv.window[0].stride
    is_plain = [(axis.stride, axis.dilation) for axis in conv.window] == [
        (stride, 1)
    ] * 2 and conv.groups == 1
    if not (b.options.prestride and is_plain and stride > 1 and b.is_input(x)):
        return False

    def products(each: Convolution) -> int:
        return padded(math.prod(axis.size for axis in each.window)) * padded(each.channels) * each.taps

    return products(_prestrided(conv)) < products(conv)


def _phases_as_channels(array: Array, stride: int, before: tuple[int, ...] = (0, 0)) -> Array:
    """Cut the last two axes into squares of `stride`, and make channels of the places in a square."""
    edges = [(lead, -(lead + size) % stride) for lead, size in zip(before, array.shape[2:], strict=True)]
    whole = np.pad(array, [(0, 0), (0, 0), *edges])
    count, channels, height, width = whole.shape
    squares = whole.reshape(count, channels, height // stride, stride, width // stride, stride)
    return squares.transpose(0, 3, 5, 1, 2, 4).reshape(count, -1, height // stride, width // stride)


def _prestrided(conv: Convolution) -> Convolution:
    """The convolution of stride 1 that gives the same from the prestrided image."""
    stride = conv.window[0].stride
    leads = tuple(-axis.pad_before % stride for axis in conv.window)
    window = tuple(
        axis._replace(
            size=math.ceil(axis.size / stride),
            kernel=math.ceil((axis.kernel + lead) / stride),
            stride=1,
            pad_before=(axis.pad_before + lead) // stride,
        )
        for axis, lead in zip(conv.window, leads, strict=True)
    )
    return replace(
        conv,
        window=window,
        channels=conv.channels * stride**2,
        arrange=lambda array: _phases_as_channels(array, stride, leads),
    )


def _prestrided_image(b: Builder, x: OnnxValue, conv: Convolution) -> OnnxValue:
    stride, after = conv.window[0].stride, _prestrided(conv)
    shape = (x.shape[0], after.channels, math.prod(axis.size for axis in after.window))
    image = b.prepared_input("prestride", x, shape, lambda array: _phases_as_channels(array, stride))
    return image.permute((0, 2, 1))
