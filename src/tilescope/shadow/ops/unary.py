"""Unary ops with a model of their own. The others are in golden.py."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tilescope.shadow.call import BIT_EXACT, MODELLED, ModelCall, TensorOperand, Unmodelled, Values, model
from tilescope.shadow.ops.activations import Activation, apply_all
from tilescope.shadow.ops.steps import eltwise_compute, floats, in_ttnn, rounded, short_name

_WITHOUT_ROUNDING: dict[str, Callable[[Values], Values]] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "eqz": lambda x: x == 0,
    "floor": np.floor,
    "gez": lambda x: x >= 0,
    "gtz": lambda x: x > 0,
    "identity": lambda x: x,
    "isfinite": np.isfinite,
    "isinf": np.isinf,
    "isnan": np.isnan,
    "lez": lambda x: x <= 0,
    "logical_not": lambda x: x == 0,
    "logical_not_": lambda x: x == 0,
    "ltz": lambda x: x < 0,
    "neg": np.negative,
    "nez": lambda x: x != 0,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sign": np.sign,
    "trunc": np.trunc,
}


@model(*in_ttnn(" ".join(_WITHOUT_ROUNDING)), label=BIT_EXACT)
def without_rounding(call: ModelCall) -> Values:
    return rounded(call, _WITHOUT_ROUNDING[short_name(call)](call[0].values))


def _function(call: ModelCall, activation: Activation) -> Values:
    return rounded(call, activation.apply(call, eltwise_compute(call, call[0]), floats(call[0])))


@model(*in_ttnn("exp reciprocal rsqrt silu sqrt tanh"), label=MODELLED)
def function(call: ModelCall) -> Values:
    return _function(call, Activation(short_name(call), (), call.get("fast_and_approximate_mode", False)))


@model("ttnn.swish", label=MODELLED)
def swish(call: ModelCall) -> Values:
    return _function(call, Activation("silu"))


def _gelu(call: ModelCall) -> Activation:
    variant = getattr(call.get("variant"), "name", "Accurate")
    fast = variant == "FastLut" or call.get("fast_and_approximate_mode", False)
    return Activation("gelu_tanh" if variant == "Tanh" else "gelu", (), fast)


@model("ttnn.gelu", label=MODELLED)
def gelu(call: ModelCall) -> Values:
    return _function(call, _gelu(call))


@model("ttnn.sigmoid", "ttnn.sigmoid_accurate", label=MODELLED)
def sigmoid(call: ModelCall) -> Values:
    mode = getattr(call.get("mode"), "name", "Accurate")
    if (mode == "AccurateWithFastExp" or call.get("fast_and_approximate_mode")) and not call.exact:
        compute = eltwise_compute(call, call[0])
        power = compute.function("exp", -floats(call[0]), approximate=True)
        return rounded(call, compute.function("reciprocal", compute.stored(power + 1)))
    return _function(call, Activation("sigmoid", (), mode == "FastApproximate"))


@model("ttnn.unary_chain", label=MODELLED)
def chain(call: ModelCall) -> Values:
    return rounded(call, apply_all(call, eltwise_compute(call, call[0]), floats(call[0]), call[1]))


@model(*in_ttnn("clamp clip hardtanh"), label=MODELLED)
def clamp(call: ModelCall) -> Values:
    low, high = (each.values if isinstance(each, TensorOperand) else each for each in (call[1], call[2]))
    return rounded(call, np.clip(call[0].values, low, high))


@model(*in_ttnn("glu reglu geglu swiglu"), label=MODELLED)
def gated(call: ModelCall) -> Values:
    if call["dim"] not in (-1, len(call[0].shape) - 1):
        raise Unmodelled("only the last axis can be split")
    name = {"glu": "sigmoid", "reglu": "relu", "swiglu": "silu"}.get(short_name(call))
    compute, (first, second) = eltwise_compute(call, call[0]), np.split(floats(call[0]), 2, axis=-1)
    gate = rounded(call, (Activation(name) if name else _gelu(call)).apply(call, compute, second))
    return rounded(call, first * gate if call.exact else compute.on_vector_unit("multiply", first, gate))
