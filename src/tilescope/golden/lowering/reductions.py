"""Ops that work along axes: softmax, the norms and the reductions, decomposed as PyBuda does."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

from tilescope.golden.ir.graph import Dims
from tilescope.golden.lowering.builder import Builder
from tilescope.golden.lowering.layouts import as_matrices, find_tms, heads_first, inverse
from tilescope.golden.lowering.rules import Call, NoDeviceForm, lowers
from tilescope.golden.lowering.values import OnnxValue, constant

_SOFTMAX_EPSILON = 1e-10
"""PyBuda adds it to the sum, in case every exponential has underflowed."""


def _along(
    b: Builder, x: OnnxValue, axes: Iterable[int], function: Callable[[OnnxValue], OnnxValue]
) -> OnnxValue:
    """Gather the axes into rows for `function`, which keeps each row's length or makes it one."""
    inner = sorted({axis % x.rank for axis in axes})
    outer = [axis for axis in range(x.rank) if axis not in inner]
    swapped = [outer[at] for at in heads_first(len(outer) + 1)[:-1]] if len(outer) > 1 else outer
    if b.on_device(x) and not _are_rows_reachable(x, outer, inner) and _are_rows_reachable(x, swapped, inner):
        outer = swapped
    moved = x.permute(outer + inner)
    kept, merged = moved.shape[: len(outer)], moved.shape[len(outer) :]
    result = function(b.as_rows(moved.reshape((*kept, math.prod(merged)))))
    inner_shape = merged if result.shape[-1] > 1 else (1,) * len(merged)
    return result.reshape(kept + inner_shape).permute(inverse(outer + inner))


def _are_rows_reachable(x: OnnxValue, outer: list[int], inner: list[int]) -> bool:
    moved = x.permute(outer + inner)
    z, rows, cols = as_matrices((*moved.shape[: len(outer)], math.prod(moved.shape[len(outer) :])))
    shapes = [(z, rows, cols), (1, z * rows, cols), *([x.layout.stored] * (x.layout.stored[-1] == cols))]
    return any(find_tms(moved.layout.reshape(shape)) is not None for shape in shapes)


def _mean(b: Builder, rows: OnnxValue) -> OnnxValue:
    return b.elementwise("multiply", 1 / rows.shape[-1], b.row_sum(rows))


def _filled(shape: Dims, value: float) -> OnnxValue:
    """PyBuda's softmax and layernorm store their constants at full size, and do not broadcast them."""
    return constant(np.full(shape, value, np.float32))


def _layer_normalised(b: Builder, rows: OnnxValue, epsilon: float) -> OnnxValue:
    share = 1 / rows.shape[-1]
    # A lone row may be stored as a column. Its mean must lie the same way, or the two ops cannot fuse.
    matrices, height, width = rows.shape
    is_column = height == 1 and rows.layout.stored == (matrices, width, 1)
    shares = _filled(rows.layout.stored if is_column else rows.shape, share)
    mean = b.elementwise("multiply", shares, b.row_sum(rows)).reshape(rows.shape)
    centred = b.elementwise("subtract", rows, mean)
    total = b.row_sum(b.elementwise("multiply", centred, centred))
    variance = b.elementwise("multiply", _filled(total.shape, share), total)
    return _scaled(b, centred, b.elementwise("add", variance, _filled(total.shape, epsilon)))


def _scaled(b: Builder, rows: OnnxValue, variance: OnnxValue) -> OnnxValue:
    return b.elementwise("multiply", rows, b.elementwise("reciprocal", b.elementwise("sqrt", variance)))


def _standardised(b: Builder, call: Call, x: OnnxValue, first_axis: int) -> OnnxValue:
    def normalise(rows: OnnxValue) -> OnnxValue:
        epsilon = call.attrs.get("epsilon", 1e-5)
        if call.type == "LayerNormalization":
            return _layer_normalised(b, rows, epsilon)
        centred = rows if call.type == "RMSNormalization" else b.elementwise("subtract", rows, _mean(b, rows))
        variance = _mean(b, b.elementwise("multiply", centred, centred))
        return _scaled(b, centred, b.elementwise("add", variance, epsilon))

    return _along(b, x, range(first_axis % x.rank, x.rank), normalise)


@lowers(Softmax="softmax", LogSoftmax="log_softmax")
def _softmax(b: Builder, call: Call) -> OnnxValue:
    def normalise(rows: OnnxValue) -> OnnxValue:
        if b.options.stable_softmax:
            rows = b.elementwise("subtract", rows, b.row_max(rows))
        powers = b.elementwise("exp", rows)
        total = b.row_sum(powers)
        total = b.elementwise("add", total, _filled(total.shape, _SOFTMAX_EPSILON))
        if call.type == "LogSoftmax":
            return b.elementwise("subtract", rows, b.elementwise("log", total))
        return b.elementwise("multiply", powers, b.elementwise("reciprocal", total))

    x = call[0]
    if b.model.opset < 13:  # Until then the axis began a range.
        return _along(b, x, range(call.attrs.get("axis", 1) % x.rank, x.rank), normalise)
    return _along(b, x, [call.attrs.get("axis", -1)], normalise)


@lowers(LayerNormalization="layernorm", RMSNormalization="rmsnorm")
def _layer_norm(b: Builder, call: Call) -> OnnxValue:
    scaled = b.elementwise("multiply", _standardised(b, call, call[0], call.attrs.get("axis", -1)), call[1])
    return b.elementwise("add", scaled, call[2]) if call.optional(2) else scaled


@lowers(InstanceNormalization="instancenorm")
def _instance_norm(b: Builder, call: Call) -> OnnxValue:
    x, gain, bias = call.operands
    by_channel = (x.shape[1], *[1] * (x.rank - 2))
    scaled = b.elementwise("multiply", _standardised(b, call, x, 2), gain.reshape(by_channel))
    return b.elementwise("add", scaled, bias.reshape(by_channel))


@lowers(
    ReduceSum="reduce_sum",
    ReduceMean="reduce_avg",
    ReduceMax="reduce_max",
    ReduceL2="reduce_l2",
    GlobalMaxPool="max_pool2d",
)
def _reduce(b: Builder, call: Call) -> OnnxValue:
    x = call[0]
    axes = range(2, x.rank) if call.type.startswith("Global") else call.setting("axes", 1)
    if not x.rank or (not axes and call.attrs.get("noop_with_empty_axes")):
        raise NoDeviceForm

    def reduced(rows: OnnxValue) -> OnnxValue:
        if "Max" in call.type:
            return b.row_max(rows)
        if call.type == "ReduceL2":
            return b.elementwise("sqrt", b.row_sum(b.elementwise("multiply", rows, rows)))
        return b.row_sum(rows) if call.type == "ReduceSum" else _mean(b, rows)

    return _along(b, x, axes or range(x.rank), reduced).reshape(call.shape)
