"""Softmax, with or without a scale and a mask."""

from __future__ import annotations

import dataclasses

import numpy as np

from tilescope.numerics import rows
from tilescope.numerics.compute import scalar
from tilescope.shadow.call import MODELLED, ModelCall, TensorOperand, Unmodelled, Values, model
from tilescope.shadow.ops.binary import arithmetic
from tilescope.shadow.ops.steps import buffer_format, compute_of, eltwise_compute, floats, in_ttnn, rounded

_KERNELS = ("softmax", "moreh_softmax")


def exact_softmax(x: Values) -> Values:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _softmax(call: ModelCall, x: Values, scale: float | None = None, mask: Values | None = None) -> Values:
    call.ignore("numeric_stable")  # The kernel's defines tell it.
    if not x.size:
        return x
    if call.exact or not call.device_ops:
        scaled = x if scale is None else x * np.float32(scale)
        return exact_softmax(scaled if mask is None else scaled + mask)
    if not call.kernels:
        raise Unmodelled("the headers of its kernel were not found")
    compute, kernel = compute_of(call, "Softmax"), call.kernels[0]
    # The general kernels, for other axes and ranks, always subtract the maximum and take the accurate exp.
    is_general = kernel.name.startswith("moreh")
    if is_general:
        compute = dataclasses.replace(compute, approximate=False)
    stable = is_general or "NUMERIC_STABLE" in kernel.defines
    waiting = buffer_format(kernel, "exps") or compute.dest_format
    held = compute.unpack(np.atleast_2d(x), call[0].format)
    return rows.softmax(compute, held, scale, mask, stable=stable, waiting_format=waiting).reshape(x.shape)


@model("ttnn.softmax", "ttnn.softmax_in_place", label=MODELLED, kernels=_KERNELS)
def softmax(call: ModelCall) -> Values:
    along_rows = np.moveaxis(np.atleast_1d(floats(call[0])), call["dim"], -1)
    return rounded(call, np.moveaxis(_softmax(call, along_rows), -1, call["dim"]))


def _masked(call: ModelCall, scale: float | None, mask: TensorOperand, *, causal: bool) -> Values:
    """A causal mask repeats down the rows. Of any other, each batch's first row serves all its rows."""
    x, width = floats(call[0]), call[0].shape[-1]
    if mask.shape[-1] < width:  # Row-major, and folded into rows of 32.
        added = floats(mask).reshape(mask.shape[0], 1, 1, -1)[..., :width]
    else:
        added = floats(mask).reshape(-1, 1, *mask.shape[-2:])[..., :width]
    if not causal:
        first, others = added[:, :, :1], added[:, :, 1:]
        if (others.any(axis=-1) & (others != first).any(axis=-1)).any():
            call.note = "The device reads only the first row of this mask, since it is not marked as causal."
        added = first
    return rounded(call, _softmax(call, x.reshape(len(added), -1, added.shape[2], width), scale, added))


_SCALE_MASK = "scale_mask_softmax scale_mask_softmax_in_place scale_causal_mask_hw_dims_softmax_in_place"


@model(*in_ttnn(_SCALE_MASK), label=MODELLED, kernels=_KERNELS)
def scale_mask_softmax(call: ModelCall) -> Values:
    causal = call.get("is_causal_mask", True)
    if call["mask"] is None:
        return rounded(call, _softmax(call, floats(call[0]), call["scale"]))
    return _masked(call, call["scale"], call["mask"], causal=causal)


@model(*in_ttnn("attention_softmax attention_softmax_", "transformer"), label=MODELLED, kernels=_KERNELS)
def attention_softmax(call: ModelCall) -> Values:
    scale, causal = (call["head_size"] or 1) ** -0.5, bool(call["causal_mask"])
    if call["attention_mask"] is not None:
        return _masked(call, scale, call["attention_mask"], causal=causal)
    compute = eltwise_compute(call, call[0])
    factor = scalar(scale, "Float32" if call.exact else compute.dest_format)
    scaled = rounded(call, arithmetic(call, compute, "multiply", floats(call[0]), factor))
    return rounded(call, _softmax(call, scaled))
