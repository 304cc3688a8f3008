"""Elementwise ops on two or three operands, any of which may be a number."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tilescope.numerics.compute import ComputeCore, scalar
from tilescope.numerics.convert import packed
from tilescope.shadow.call import BIT_EXACT, MODELLED, ModelCall, TensorOperand, Unmodelled, Values, model
from tilescope.shadow.ops.activations import Activation, apply_all
from tilescope.shadow.ops.steps import (
    BLOCK_FLOATS,
    check_recorded,
    device_op,
    eltwise_compute,
    floats,
    in_ttnn,
    lower_label,
    rounded,
    short_name,
)

_Step = Callable[[ComputeCore, Values, Values], Values]

_ARITHMETIC = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}
_COMPARISONS: dict[str, Callable[[Values, Values], Values]] = {
    "eq": np.equal,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "lt": np.less,
    "ne": np.not_equal,
}


def _with_in_place(names: str) -> list[str]:
    return [name + ending for name in in_ttnn(names) for ending in ("", "_")]


@functools.lru_cache(maxsize=1024)
def _names_vector_unit(attributes: str) -> bool:
    flag = re.search(r"SubtileBroadcastType::\w+, \d, (\d)", attributes)
    if flag is None:
        raise Unmodelled("the unit that ttnn chose for it could not be read")
    return flag[1] == "1"


def arithmetic(
    call: ModelCall, compute: ComputeCore, operation: str, first: Values, second: Values
) -> Values:
    """One of `_ARITHMETIC`, on the unit that ttnn chose for the call's binary device operation."""
    if call.exact or first.dtype.kind == second.dtype.kind == "i":
        return np.asarray(_ARITHMETIC[operation](first, second))
    first, second = np.asarray(first, np.float32), np.asarray(second, np.float32)
    chosen = device_op(call, "BinaryNg")
    if chosen is None or _names_vector_unit(chosen.attributes):
        if operation != "multiply":
            lower_label(call, MODELLED, "Of the vector unit's arithmetic, only multiply was recorded.")
        return compute.on_vector_unit(operation, first, second)
    if operation == "divide":
        return compute.multiply(first, compute.function("reciprocal", np.atleast_2d(second)))
    result: Values = getattr(compute, operation)(first, second)
    return result


def _check_numbers(call: ModelCall, *operands: Any) -> None:
    """For ops whose handling of a number was not recorded, unless bf16 holds that number exactly."""
    numbers = [each for each in operands if not isinstance(each, TensorOperand)]
    if call.outputs[0].format and any(scalar(each) != each for each in numbers):
        lower_label(call, MODELLED, "The number is taken to be rounded to the tensor's format first.")


def _side(call: ModelCall, compute: ComputeCore, given: Any, other: Any, activations: Any) -> Values:
    """One operand after its own activations. A number is put into a tile of the other operand's type."""
    if isinstance(given, TensorOperand):
        values, held = given.values, given.format
    elif other.format is None:
        values, held = np.asarray(given), None
    else:
        held = "Float32" if call.exact or other.dtype == "float32" else "Float16_b"
        values = scalar(given, held).reshape(())
        if other.dtype in BLOCK_FLOATS:
            lower_label(call, MODELLED, "No op between a block float and a number was recorded.")
    if not activations:
        return values
    values = apply_all(call, compute, values, activations)
    return values if call.exact or held is None else packed(values, held)


def _binary(call: ModelCall, step: _Step) -> Values:
    compute = eltwise_compute(call, call[0], call[1])
    first = _side(call, compute, call[0], call[1], call.get("input_tensor_a_activations"))
    second = _side(call, compute, call[1], call[0], call.get("input_tensor_b_activations"))
    result = step(compute, first, second)
    if call.get("activations"):
        result = apply_all(call, compute, np.asarray(result, np.float32), call["activations"])
    return rounded(call, result)


def _arithmetic_op(call: ModelCall, step: _Step) -> Values:
    call.ignore("fast_and_approximate_mode")  # It chooses the unit, which the device operation tells.
    check_recorded(call, call[0], call[1])
    return _binary(call, step)


@model(*_with_in_place("add subtract multiply"), label=BIT_EXACT)
def plain(call: ModelCall) -> Values:
    operation = short_name(call).rstrip("_")
    return _arithmetic_op(call, lambda compute, a, b: arithmetic(call, compute, operation, a, b))


@model(*_with_in_place("rsub"), label=MODELLED)
def reversed_subtract(call: ModelCall) -> Values:
    return _arithmetic_op(call, lambda compute, a, b: arithmetic(call, compute, "subtract", b, a))


@model(*in_ttnn("div divide_"), label=MODELLED)
def divide(call: ModelCall) -> Values:
    rounding = call.get("rounding_mode")

    def step(compute: ComputeCore, a: Values, b: Values) -> Values:
        quotient = arithmetic(call, compute, "divide", a, b)
        return quotient if rounding is None else np.asarray(getattr(np, rounding)(quotient))

    return _arithmetic_op(call, step)


@model(*_with_in_place("squared_difference"), label=MODELLED)
def squared_difference(call: ModelCall) -> Values:
    return _arithmetic_op(call, lambda compute, a, b: np.square(arithmetic(call, compute, "subtract", a, b)))


@model(*_with_in_place("bias_gelu"), label=MODELLED)
def bias_gelu(call: ModelCall) -> Values:
    gelu = Activation("gelu", (), call.get("fast_and_approximate_mode", False))
    return _binary(
        call, lambda compute, a, b: gelu.apply(call, compute, arithmetic(call, compute, "add", a, b))
    )


@model(*_with_in_place(" ".join(_COMPARISONS)), label=BIT_EXACT)
def compare(call: ModelCall) -> Values:
    _check_numbers(call, call[0], call[1])
    return _binary(call, lambda _, a, b: _COMPARISONS[short_name(call).rstrip("_")](a, b))


@model("ttnn.maximum", "ttnn.minimum", label=BIT_EXACT)
def larger_or_smaller(call: ModelCall) -> Values:
    _check_numbers(call, call[0], call[1])
    return _binary(call, lambda _, a, b: getattr(np, short_name(call))(a, b))


@model("ttnn.bcast", label=MODELLED)
def broadcast_first_row_or_column(call: ModelCall) -> Values:
    operation = {"ADD": "add", "SUB": "subtract", "MUL": "multiply"}[call["math_op"].name]
    axes = call["dim"].name
    second = floats(call[1])[..., : 1 if "H" in axes else None, : 1 if "W" in axes else None]
    step = _ARITHMETIC[operation] if call.exact else getattr(eltwise_compute(call, call[0]), operation)
    return rounded(call, step(floats(call[0]), second))


@model("ttnn.where", label=BIT_EXACT)
def where(call: ModelCall) -> Values:
    _check_numbers(call, call[1], call[2])
    choices = [each.values if isinstance(each, TensorOperand) else each for each in (call[1], call[2])]
    return rounded(call, np.broadcast_to(np.where(call[0].values != 0, *choices), call.outputs[0].shape))
