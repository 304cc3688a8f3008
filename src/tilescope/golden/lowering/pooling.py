"""Pooling as PyBuda lowers it: a maximum over gathered taps, a depthwise convolution, or one matmul."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.chips.op_types import MATMUL, SPARSE_MATMUL
from tilescope.golden.ir.graph import Edge, Node
from tilescope.golden.lowering.builder import Builder
from tilescope.golden.lowering.convolution import Convolution, convolve
from tilescope.golden.lowering.images import pixel_rows
from tilescope.golden.lowering.layouts import Layout, as_matrices
from tilescope.golden.lowering.picking import pick_rows
from tilescope.golden.lowering.rules import Call, NoDeviceForm, lowers
from tilescope.golden.lowering.values import OnnxValue, constant
from tilescope.golden.lowering.windows import Window, padding, window_of
from tilescope.netlist import Tm
from tilescope.netlist.picker import NOTHING, Picker, window_picker, window_sources

REPEATED_BORDER = ".repeats_border"
"""It ends the name of a sparse matmul that differs from PyBuda's at the border of the image."""
_ONLY_SELECT = (SPARSE_MATMUL, "reduce", "splice", "nop")


def _pooling_window(call: Call) -> Window:
    window = window_of(call, call.attrs["kernel_shape"])
    if any((axis.reads() == NOTHING).all(axis=0).any() for axis in window):
        raise NoDeviceForm  # A window that lies wholly in the padding has no value to pool.
    return window


@lowers(MaxPool="max_pool2d")
def _max_pool(b: Builder, call: Call) -> OnnxValue:
    window, rows = _pooling_window(call), pixel_rows(b, call[0])
    picker, name = window_picker(window), b.name(SPARSE_MATMUL)
    reads_padding = any((axis.reads() == NOTHING).any() for axis in window)
    if reads_padding and not _is_never_negative(b, b.nodes[rows.name]):
        picker, name = _repeating_at_the_border(window), name + REPEATED_BORDER
    gathered = pick_rows(b, picker, b.edge(rows, as_matrices(rows.shape)), name)
    images, channels, *sizes = call.shape
    if picker.taps == 1:
        return gathered.as_image(sizes)
    shape = (images, math.prod(sizes), channels)
    taps = Edge(gathered.name, (images * picker.taps, *shape[1:]), (Tm("vslice", picker.taps),))
    result = b.op("reduce", [taps], shape, b.name("reduce_max"), dim="z", type="max", z=picker.taps)
    return result.as_image(sizes)


def _is_never_negative(b: Builder, node: Node) -> bool:
    if node.attrs.get("relu_en") or (node.kind == "op" and node.type == "sigmoid"):
        return True
    if node.kind != "op" or node.type not in _ONLY_SELECT:
        return False
    sources = node.sources[1:2] if node.type == SPARSE_MATMUL else node.sources
    return all(_is_never_negative(b, b.nodes[source]) for source in sources)


def _repeating_at_the_border(window: Window) -> Picker:
    """PyBuda pads with zeros, which would beat negative values. Here such a tap repeats the nearest one."""
    reads = []
    for axis in window:
        own = axis.reads()
        is_inside = own != NOTHING
        first, last = is_inside.argmax(axis=0), axis.kernel - 1 - is_inside[::-1].argmax(axis=0)
        reads.append(np.take_along_axis(own, np.arange(axis.kernel)[:, None].clip(first, last), 0))
    sizes = [axis.size for axis in window]
    return Picker(window_sources(reads, sizes), math.prod(sizes))


@lowers(AveragePool="avg_pool2d")
def _average_pool(b: Builder, call: Call) -> OnnxValue:
    window, x = _pooling_window(call), call[0]
    kernel, channels = [axis.kernel for axis in window], x.shape[1]
    if all(np.array_equal(axis.reads(), np.arange(axis.size)[:, None]) for axis in window):
        return mean_of_pixels(b, x).reshape(call.shape)
    taps = math.prod(kernel)
    weight = constant(np.full((channels, 1, *kernel), 1 / taps, np.float32))
    result = convolve(b, pixel_rows(b, x), Convolution(window, channels, channels, channels, weight))
    counts = _values_averaged(call, window)
    if (counts != taps).any():
        correction = Picker(np.arange(len(counts)), len(counts), (taps / counts).astype(np.float32))
        result = pick_rows(b, correction, Edge(result.name, as_matrices(result.shape)))
    return result.as_image(call.shape[2:])


def _values_averaged(call: Call, window: Window) -> np.ndarray:
    """For each output pixel. What `ceil_mode` adds beyond the padding never counts."""
    counts = []
    for index, axis in enumerate(window):
        counted = axis
        if call.attrs.get("count_include_pad"):
            counted = axis._replace(size=axis.size + sum(padding(call, index, axis)), pad_before=0)
        counts.append((counted.reads() != NOTHING).sum(axis=0))
    return np.ravel(reduce(np.multiply.outer, counts))


@lowers(GlobalAveragePool="avg_pool2d")
def _global_average(b: Builder, call: Call) -> OnnxValue:
    if call[0].is_constant:
        raise NoDeviceForm
    return mean_of_pixels(b, call[0]).reshape(call.shape)


def mean_of_pixels(b: Builder, x: OnnxValue) -> OnnxValue:
    """A row of 1 / pixels times the rows of pixels. If they fill whole tiles, one tile of it is repeated."""
    rows = pixel_rows(b, x)
    images, pixels, channels = as_matrices(rows.shape)
    name = f"{b.base}.dc.reduce_sum.0"
    row = constant(np.full(pixels if pixels % TILE else 1, 1 / pixels, np.float32))
    shares = row.through(Layout(row.shape).expand((images, 1, pixels)))
    edges = [
        b.edge(shares, (images, 1, pixels), f"lc.input_tensor.{name}.0"),
        b.edge(rows, (images, pixels, channels)),
    ]
    return b.op(MATMUL, edges, (images, 1, channels), f"{name}.lc1")
