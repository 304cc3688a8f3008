"""Softmax, with or without a scale and a mask."""

from __future__ import annotations

import dataclasses
import re

import numpy as np

from tilescope.numerics import rows
from tilescope.numerics.compute import ComputeCore, scalar
from tilescope.shadow.call import MODELLED, ModelCall, TensorOperand, Unmodelled, Values, model
from tilescope.shadow.ops.binary import arithmetic
from tilescope.shadow.ops.steps import compute_of, device_op, eltwise_compute, floats, in_ttnn, rounded

_ATTRIBUTES = re.compile(r"SoftmaxParams\([\w:]+, (?P<axis>-?\d+),.*, (?P<stable>\d), (?P<has_config>\d)\)$")


def exact_softmax(x: Values) -> Values:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _kernel_settings(call: ModelCall) -> tuple[ComputeCore, bool, str]:
    """The arithmetic, whether each row's maximum is subtracted, and the format in which the steps wait."""
    chosen, compute = device_op(call, "Softmax"), compute_of(call, "Softmax")
    found = chosen and _ATTRIBUTES.match(chosen.attributes)
    if not found:
        raise Unmodelled("its settings could not be read from ttnn")
    if found["axis"] != "3" or len(call[0].shape) > 4:
        # The general kernels, for other axes and ranks, always take the maximum and the accurate exp.
        return dataclasses.replace(compute, approximate=False), True, compute.dest_format
    stable = found["stable"] == "1"
    if found["has_config"] == "1" or call[0].dtype == "float32":
        return compute, stable, compute.dest_format
    # Without a config the steps wait in bf16, and the sharded kernel has a 16-bit dest too.
    is_sharded = "Sharded" in type(call.get("program_config")).__name__
    return dataclasses.replace(compute, fp32_dest=compute.fp32_dest and not is_sharded), stable, "Float16_b"


def _softmax(call: ModelCall, x: Values, scale: float | None = None, mask: Values | None = None) -> Values:
    call.ignore("numeric_stable")  # The device operation tells it.
    if not x.size:
        return x
    if call.exact or not call.device_ops:
        scaled = x if scale is None else x * np.float32(scale)
        return exact_softmax(scaled if mask is None else scaled + mask)
    compute, stable, waiting = _kernel_settings(call)
    held = compute.unpack(np.atleast_2d(x), call[0].format)
    return rows.softmax(compute, held, scale, mask, stable=stable, waiting_format=waiting).reshape(x.shape)


@model("ttnn.softmax", "ttnn.softmax_in_place", label=MODELLED)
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


@model(*in_ttnn(_SCALE_MASK), label=MODELLED)
def scale_mask_softmax(call: ModelCall) -> Values:
    causal = call.get("is_causal_mask", True)
    if call["mask"] is None:
        return rounded(call, _softmax(call, floats(call[0]), call["scale"]))
    return _masked(call, call["scale"], call["mask"], causal=causal)


@model(*in_ttnn("attention_softmax attention_softmax_", "transformer"), label=MODELLED)
def attention_softmax(call: ModelCall) -> Values:
    scale, causal = (call["head_size"] or 1) ** -0.5, bool(call["causal_mask"])
    if call["attention_mask"] is not None:
        return _masked(call, scale, call["attention_mask"], causal=causal)
    compute = eltwise_compute(call, call[0])
    factor = scalar(scale, "Float32" if call.exact else compute.dest_format)
    scaled = rounded(call, arithmetic(call, compute, "multiply", floats(call[0]), factor))
    return rounded(call, _softmax(call, scaled))
