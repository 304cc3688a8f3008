"""The two ways in which an image lies on the device, and the ops that turn one into the other.

Convolution and pooling want a row for each pixel. ONNX has a matrix for each channel. The host gives an
input in either form for nothing, but only in one. Where a model needs both, sparse matmuls put each line of
pixels in a tile of its own, TMs move those tiles, and more sparse matmuls close the gaps, as in PyBuda.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilescope.chips.formats import TILE
from tilescope.golden.importer.model import Model
from tilescope.golden.ir.graph import Edge, Shape
from tilescope.golden.lowering.builder import Builder
from tilescope.golden.lowering.layouts import as_matrices, find_tms
from tilescope.golden.lowering.picking import padded, regroup_rows
from tilescope.golden.lowering.values import OnnxValue
from tilescope.netlist import Tm

_SLIDE_A_WINDOW = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool"}
_KEEP_PIXELS = {
    *("Add", "Sub", "Mul", "Div", "Neg", "Sum", "Max", "Min", "Pow", "Abs", "Exp", "Log", "Sqrt"),
    *("Relu", "LeakyRelu", "PRelu", "Elu", "Gelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh"),
    *("Swish", "Softplus", "Mish", "BatchNormalization", "Concat", "Identity", "Dropout", "Cast"),
}
_MOST_SPREAD_VALUES = 2**24
"""Spreading rows over tiles takes 32 times the room. Beyond this, the host rearranges the image."""
_TRANSPOSE = Tm("transpose")
_ACROSS = {"hslice": "vslice", "vslice": "hslice", "hstack": "vstack", "vstack": "hstack"}


def bound_for_windows(model: Model) -> set[str]:
    """The tensors whose every use, after any elementwise ops, is as the image of a convolution or pooling."""
    bound: set[str] = set()
    other_use = set(model.outputs)
    for node in reversed(model.nodes):
        result = node.outputs[0]
        passes_on = node.type in _KEEP_PIXELS and result in bound and result not in other_use
        for index, name in enumerate(node.inputs):
            is_image = passes_on or (index == 0 and node.type in _SLIDE_A_WINDOW)
            (bound if is_image else other_use).add(name)
    return bound - other_use


def pixel_rows(b: Builder, x: OnnxValue) -> OnnxValue:
    """The image as (images, pixels, channels), in a form that an edge can read."""
    rows = x.by_pixel()
    if find_tms(rows.layout) is None and _is_by_channel(b, x):
        return _flatten(b, x.name, as_matrices(x.shape)).permute((0, 2, 1))
    return b.readable(rows)


def join_unlike_images(
    b: Builder, op_type: str, operands: Sequence[OnnxValue], name: str
) -> OnnxValue | None:
    """An elementwise op on a convolution's result and an image by channel, or None if it is not one.

    It works on rows of pixels only if convolutions follow. `name` is that of its ONNX output.
    """
    by_pixel = [x for x in operands if _is_by_pixel(b, x)]
    if (len(operands), len(by_pixel)) != (2, 1) or operands[0].shape != operands[1].shape:
        return None
    result, image = operands if operands[0] is by_pixel[0] else reversed(operands)
    if not _is_by_channel(b, image) or find_tms(image.by_pixel().layout) is not None:
        return None
    if name in b.bound_for_windows:
        return b.elementwise(op_type, *(pixel_rows(b, x) for x in operands)).as_image(result.shape[2:])
    shape = as_matrices(result.shape)
    edges = [_unflatten(b, x) if x is result else b.edge(x.reshape(shape), shape) for x in operands]
    return b.op(op_type, edges, shape).reshape(result.shape)


def as_one_row(b: Builder, x: OnnxValue) -> OnnxValue | None:
    """A convolution's result flattened for a classifier, or None if `x` is not one."""
    if not (_is_by_pixel(b, x) and x.shape[0] == 1):
        return None
    channels, pixels = x.shape[1], math.prod(x.shape[2:])
    if TILE * channels * padded(pixels) > _MOST_SPREAD_VALUES:
        return None
    spread = regroup_rows(b, _channel_rows(b, x), channels, 1, (1, TILE))
    in_line = _tms(vslice=channels, hstack=channels)
    if pixels % TILE == 0:
        shape = (1, 1, channels * pixels)
        return b.op("nop", [Edge(spread.name, shape, in_line)], shape)
    column = Edge(spread.name, (1, channels * padded(pixels), 1), _then_transposed(in_line))
    return regroup_rows(b, column, channels, pixels, (padded(pixels), pixels))


def for_the_host(b: Builder, x: OnnxValue) -> OnnxValue:
    """The host can reshape an output but not transpose it, so a nop turns rows of pixels into channels."""
    if not _is_by_pixel(b, x):
        return x
    edge = _channel_rows(b, x)
    return b.op("nop", [edge], edge.shape, f"{x.name}_transpose_nop").reshape(x.shape) if edge.tms else x


def _is_by_pixel(b: Builder, x: OnnxValue) -> bool:
    """Whether it is an image that a device op made as a row for each pixel."""
    if x.rank < 4 or not b.on_device(x):
        return False
    has_one_channel = x.shape[1] == 1 < x.shape[-1] and not x.by_pixel().layout.steps
    return has_one_channel or x.is_stored_channels_last


def _is_by_channel(b: Builder, x: OnnxValue) -> bool:
    """Whether it is one image that the device holds, or is given, as a matrix for each channel."""
    if x.is_constant or x.rank != 4 or x.shape[0] != 1 or b.nodes[x.name].kind == "host":
        return False
    _, channels, height, width = x.shape
    is_small = TILE * channels * padded(height) * padded(width) <= _MOST_SPREAD_VALUES
    return is_small and x.reshape((channels, height, width)).layout.steps == ()


def _channel_rows(b: Builder, x: OnnxValue) -> Edge:
    rows = x.by_pixel().permute((0, 2, 1))
    return b.edge(rows, as_matrices(rows.shape))


def _tms(**factors: int) -> tuple[Tm, ...]:
    return tuple(Tm(kind, factor) for kind, factor in factors.items() if factor > 1)


def _then_transposed(tms: Sequence[Tm]) -> tuple[Tm, ...]:
    """A transpose must be an edge's first TM, which turns each of the others to the other axis."""
    return (_TRANSPOSE, *(Tm(_ACROSS[tm.kind], tm.factor) for tm in tms))


def _flatten(b: Builder, source: str, shape: Shape) -> OnnxValue:
    """From (channels, height, width) to (1, channels, pixels)."""
    channels, height, width = shape
    wide = channels * padded(width) if channels > 1 else width
    side_by_side = Edge(source, (1, height, wide), _tms(hstack=channels))
    spread = regroup_rows(b, side_by_side, height, 1, (1, TILE))
    # Each channel becomes one row of tiles, with its values in their first row.
    in_line = _tms(hslice=channels, vslice=height, hstack=height, vstack=channels)
    tall = channels * TILE if channels > 1 else 1
    if width % TILE:
        columns = Edge(spread.name, (1, height * padded(width), tall), _then_transposed(in_line))
        closed = regroup_rows(b, columns, height, width, (padded(width), width))
        if channels == 1:
            return closed.permute((0, 2, 1))
        lines = Edge(closed.name, (1, tall, height * width), (_TRANSPOSE,))
    else:
        lines = Edge(spread.name, (1, tall, height * width), in_line)
    return regroup_rows(b, lines, channels, 1, (TILE, 1))


def _unflatten(b: Builder, x: OnnxValue) -> Edge:
    """From rows of pixels to (channels, height, width)."""
    _, channels, height, width = x.shape
    spread = regroup_rows(b, _channel_rows(b, x), channels, 1, (1, TILE))
    lines = height if width < TILE else padded(height)
    stacked = _tms(vslice=channels, hslice=lines, vstack=channels * lines)
    if height % TILE or width % TILE:
        columns = Edge(spread.name, (1, height * width, channels * TILE), (_TRANSPOSE,))
        spread = regroup_rows(b, columns, lines, width, (width, padded(width)))
        stacked = (_TRANSPOSE, *stacked)
    tile_rows = Edge(spread.name, (1, channels * lines * TILE, width), stacked)
    closed = regroup_rows(b, tile_rows, channels * lines, 1, (TILE, 1))
    if lines % TILE and channels > 1:
        whole = Edge(closed.name, as_matrices(closed.shape))
        closed = regroup_rows(b, whole, channels, lines, (lines, padded(lines)))
    return Edge(closed.name, (channels, height, width), _tms(vslice=channels))
