"""Arithmetic and activations, value by value."""

from __future__ import annotations

import math
from functools import partial, reduce

import numpy as np

from tilescope.golden.lowering.attention import is_nan_guard
from tilescope.golden.lowering.builder import Builder, Operand
from tilescope.golden.lowering.images import join_unlike_images
from tilescope.golden.lowering.layouts import as_matrices
from tilescope.golden.lowering.rules import Call, NoDeviceForm, lowers
from tilescope.golden.lowering.values import OnnxValue, constant

_DIRECT = {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Abs": "abs",
    "Exp": "exp",
    "Log": "log",
    "Sqrt": "sqrt",
    "Reciprocal": "reciprocal",
    "Tanh": "tanh",
    "Sin": "sine",
    "Cos": "cosine",
}
_MAX_POWER = 16


@lowers(moves_only=False, **_DIRECT)
def _direct(b: Builder, call: Call) -> OnnxValue:
    op_type = _DIRECT[call.type]
    return join_unlike_images(b, op_type, call.operands, call.outputs[0]) or b.elementwise(
        op_type, *call.operands
    )


def _times(b: Builder, x: OnnxValue, factor: Operand) -> OnnxValue:
    return x if factor == 1 else b.elementwise("multiply", x, factor)


def _negated(b: Builder, x: OnnxValue) -> OnnxValue:
    return constant(-x.array, x.name) if x.is_constant else _times(b, x, -1.0)


def _relu(b: Builder, x: OnnxValue, cap: float | None = None) -> OnnxValue:
    limit = {} if cap is None else {"relu_mode": "max", "relu_threshold": cap}
    return b.elementwise("nop", x, relu_en=True, **limit)


def _minimum(b: Builder, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    return _negated(b, b.elementwise("maximum", _negated(b, x), _negated(b, y)))


def _logistic(b: Builder, x: OnnxValue) -> OnnxValue:
    if not b.options.decompose_sigmoid:
        return b.elementwise("sigmoid", x)
    return b.elementwise("reciprocal", b.elementwise("add", b.elementwise("exp", _negated(b, x)), 1.0))


@lowers(Div="divide")
def _divide(b: Builder, call: Call) -> OnnxValue:
    divisor = call[1]
    if not divisor.is_constant:
        return b.elementwise("multiply", call[0], b.elementwise("reciprocal", divisor))
    with np.errstate(all="ignore"):
        return b.elementwise("multiply", call[0], constant(1 / divisor.array.astype("f4"), divisor.name))


@lowers(Neg="multiply")
def _negate(b: Builder, call: Call) -> OnnxValue:
    return _negated(b, call[0])


@lowers(Sum="add", Mean="mean", Max="maximum", Min="minimum")
def _variadic(b: Builder, call: Call) -> OnnxValue:
    if call.type == "Min":
        return reduce(partial(_minimum, b), call.operands)
    result = reduce(partial(b.elementwise, "maximum" if call.type == "Max" else "add"), call.operands)
    return _times(b, result, 1 / len(call.operands) if call.type == "Mean" else 1)


@lowers(Pow="power")
def _power(b: Builder, call: Call) -> OnnxValue:
    exponents = np.unique(call.setting("", 1))
    if len(exponents) != 1 or call[0].shape != call.shape:
        raise NoDeviceForm
    size = abs(float(exponents[0]))
    if size == 0.5:
        result = b.elementwise("sqrt", call[0])
    elif size == 2:
        result = b.elementwise("multiply", call[0], call[0])
    elif size in range(1, _MAX_POWER + 1):
        result = b.elementwise("power", call[0], exp=int(size)) if size > 1 else call[0]
    else:
        raise NoDeviceForm
    return b.elementwise("reciprocal", result) if exponents[0] < 0 else result


@lowers(Relu="relu")
def _rectify(b: Builder, call: Call) -> OnnxValue:
    return _relu(b, call[0])


@lowers(LeakyRelu="lrelu")
def _leaky(b: Builder, call: Call) -> OnnxValue:
    return b.elementwise("lrelu", call[0], slope=call.attrs.get("alpha", 0.01))


@lowers(PRelu="prelu")
def _parametric(b: Builder, call: Call) -> OnnxValue:
    return b.elementwise("subtract", _relu(b, call[0]), _times(b, _relu(b, _negated(b, call[0])), call[1]))


@lowers(Clip="clip")
def _clip(b: Builder, call: Call) -> OnnxValue:
    low, high = (np.ravel(call.setting(name, at)).item() for name, at in (("min", 1), ("max", 2)))
    if low == 0 and (high is None or high > 0):
        return _relu(b, call[0], high)
    result = call[0] if low is None else b.elementwise("maximum", call[0], low)
    return result if high is None else _minimum(b, result, constant(high))


@lowers(Sigmoid="sigmoid")
def _sigmoid(b: Builder, call: Call) -> OnnxValue:
    return _logistic(b, call[0])


@lowers(Swish="swish")
def _swish(b: Builder, call: Call) -> OnnxValue:
    return _times(b, call[0], _logistic(b, _times(b, call[0], call.attrs.get("alpha", 1.0))))


@lowers(HardSigmoid="hardsigmoid", HardSwish="hardswish")
def _hard(b: Builder, call: Call) -> OnnxValue:
    slope = 1 / 6 if call.type == "HardSwish" else call.attrs.get("alpha", 0.2)
    gate = _relu(b, b.elementwise("add", _times(b, call[0], slope), call.attrs.get("beta", 0.5)), 1.0)
    return _times(b, call[0], gate) if call.type == "HardSwish" else gate


@lowers(Softplus="softplus", Mish="mish")
def _softplus(b: Builder, call: Call) -> OnnxValue:
    """As relu(x) + log(1 + exp(-|x|)), which cannot overflow."""
    decay = b.elementwise("exp", _negated(b, b.elementwise("abs", call[0])))
    result = b.elementwise("add", _relu(b, call[0]), b.elementwise("log", b.elementwise("add", decay, 1.0)))
    return _times(b, call[0], b.elementwise("tanh", result)) if call.type == "Mish" else result


@lowers(Elu="elu")
def _elu(b: Builder, call: Call) -> OnnxValue:
    positive = _relu(b, call[0])
    curve = b.elementwise("subtract", b.elementwise("exp", b.elementwise("subtract", call[0], positive)), 1.0)
    return b.elementwise("add", positive, _times(b, curve, call.attrs.get("alpha", 1.0)))


@lowers(Gelu="gelu")
def _gelu(b: Builder, call: Call) -> OnnxValue:
    """Decomposed, it takes the tanh form, which is within 5e-4 of the exact one."""
    x = call[0]
    if call.attrs.get("approximate", "none") == "none" and not b.options.decompose_gelu:
        return b.elementwise("gelu", x)
    scale = math.sqrt(2 / math.pi)
    slope = b.elementwise("add", _times(b, _times(b, x, x), 0.044715 * scale), scale)
    gate = b.elementwise("add", b.elementwise("tanh", _times(b, x, slope)), 1.0)
    return _times(b, _times(b, x, 0.5), gate)


@lowers(Where="where")
def _masked_fill(b: Builder, call: Call) -> OnnxValue:
    """x * keep + fill, for a fill that is constant and a condition that the host knows beforehand."""
    condition, chosen, other = call.operands
    if is_nan_guard(b, condition, chosen, other):
        return other
    x, fill = (other, chosen) if chosen.is_constant else (chosen, other)
    if not (fill.is_constant and b.on_device(x) and (condition.is_constant or condition.name in b.masks)):
        raise NoDeviceForm

    def choose(where_x: float, where_fill: OnnxValue) -> OnnxValue:
        yes, no = (where_fill.array, where_x) if x is other else (where_x, where_fill.array)
        if condition.is_constant:
            return constant(np.where(condition.array, yes, no))
        shape = np.broadcast_shapes(condition.shape, where_fill.shape)
        return b.host("where", [condition], as_matrices(shape), lambda c: np.where(c, yes, no)).reshape(shape)

    return b.elementwise("add", b.elementwise("multiply", x, choose(1.0, constant(0.0))), choose(0.0, fill))


@lowers(BatchNormalization="batchnorm")
def _batch_norm(b: Builder, call: Call) -> OnnxValue:
    x, gain, bias, mean, variance = call.operands
    if not all(value.is_constant for value in call.operands[1:]) or call.attrs.get("training_mode"):
        raise NoDeviceForm
    scale = gain.array / np.sqrt(variance.array + call.attrs.get("epsilon", 1e-5))
    by_channel = (-1, *[1] * (x.rank - 2))
    scaled = b.elementwise("multiply", x, constant(scale.reshape(by_channel), gain.name))
    shift = bias.array - mean.array * scale
    return b.elementwise("add", scaled, constant(shift.reshape(by_channel), bias.name))
