"""Reductions over any axes, and running sums."""

from __future__ import annotations

import math

import numpy as np

from tilescope.numerics.compute import scalar
from tilescope.shadow.call import BIT_EXACT, GOLDEN, MODELLED, ModelCall, Values, model
from tilescope.shadow.ops.steps import compute_of, in_ttnn, lower_label, rounded, short_name, unpack


def _axes(call: ModelCall) -> tuple[int, ...]:
    call.ignore("keepdim", "fast_and_approximate_mode")
    dims, rank = call["dims"] if "dims" in call else call["dim"], len(call[0].shape)
    listed = [dims] if isinstance(dims, int) else list(dims or range(rank))
    return tuple(sorted({each % rank for each in listed})) if rank else ()


def device_sum(call: ModelCall, x: Values, axes: tuple[int, ...], scale: float) -> Values:
    """A scaled sum on the matrix unit, one axis at a time from the last.

    ttnn either multiplies the sum afterwards, or puts the upper half of the scale into the constant tile.
    """
    compute = compute_of(call)
    in_tile = any("ScalerMode::ScalerTile" in each.attributes for each in call.device_ops)
    for axis in reversed(axes):
        factor = scalar(scale, truncate=True).item() if in_tile and axis == axes[0] else 1.0
        if axis == x.ndim - 1:
            x = compute.row_sum(x, factor)
        else:
            stacks = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1)
            x = compute.column_sum(stacks, factor).reshape(*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return x if in_tile and axes else compute.stored(x * np.float32(scale))


@model(*in_ttnn("sum mean experimental.fast_reduce_nc"), label=MODELLED)
def total(call: ModelCall) -> Values:
    call.ignore("correction", "output")
    source, axes, scale = call[0], _axes(call), call.get("scalar", 1.0)
    if short_name(call) == "mean":
        scale = np.float64(scale) / math.prod(source.shape[axis] for axis in axes)
    keeps_all_bits = source.dtype == "float32" and not call.get("fast_and_approximate_mode")
    if keeps_all_bits:
        lower_label(call, GOLDEN, "A float32 sum is taken to keep all its bits.")
    if call.exact or keeps_all_bits or source.format is None or not call.compute or not source.values.size:
        return rounded(call, source.values.sum(axes, dtype=np.float64) * scale)
    return rounded(call, device_sum(call, unpack(call, compute_of(call), source), axes, scale))


@model("ttnn.max", "ttnn.min", label=BIT_EXACT)
def extreme(call: ModelCall) -> Values:
    call.ignore("correction")
    values, scale = call[0].values, call["scalar"]
    if scale != 1 or call[0].dtype == "float32":
        lower_label(call, MODELLED, "The device may round a scaled or float32 result.")
    return rounded(call, getattr(np, short_name(call))(values * scale, _axes(call)))


@model("ttnn.var", "ttnn.std", label=GOLDEN)
def spread(call: ModelCall) -> Values:
    values = call[0].values.astype(np.float64) * call["scalar"]
    return rounded(call, getattr(np, short_name(call))(values, _axes(call), ddof=int(call["correction"])))


@model("ttnn.prod", label=GOLDEN)
def product(call: ModelCall) -> Values:
    return rounded(call, call[0].values.prod(_axes(call)))


@model("ttnn.cumsum", "ttnn.cumprod", label=GOLDEN)
def running(call: ModelCall) -> Values:
    call.ignore("out")
    values, axis = np.atleast_1d(call[0].values), call["dim"]
    values = values.astype(np.float64) if call[0].format else values
    flipped = (axis,) if call["reverse_order"] else ()
    return rounded(call, np.flip(getattr(np, short_name(call))(np.flip(values, flipped), axis), flipped))
