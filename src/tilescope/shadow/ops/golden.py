"""The long tail: ttnn's own golden function in float32, rounded once to the output's format.

Most golden functions end in `**kwargs` and drop what they do not know. So an argument is handed over, and
counts as used, only if the function has a parameter for it that its code reads. Any other argument that the
program gave makes the op unmodelled.
"""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from tilescope.shadow.call import GOLDEN, PLACEMENT, ModelCall, TensorOperand, Unmodelled, model
from tilescope.shadow.ops.steps import in_ttnn, rounded

_UNARY = """acos acosh asin asinh atan atanh bitwise_not cbrt celu cos cosh deg2rad digamma elu erf erfc
    erfinv exp2 expm1 frac hardmish hardshrink hardsigmoid hardswish heaviside i0 i1 isneginf isposinf
    leaky_relu lgamma log log10 log1p log2 log_sigmoid logit mish multigammaln normalize_global normalize_hw
    polygamma polyval rad2deg rdiv relu_max relu_min round rpow selu signbit sin sinh softplus softshrink
    softsign square std_hw tan tanhshrink threshold tril triu var_hw"""
_BINARY = """addalpha atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    div_no_nan floor_div fmod gcd hypot isclose l1_loss lcm ldexp logaddexp logaddexp2 mse_loss outer pow
    prelu remainder subalpha xlogy"""
_TERNARY = "addcdiv addcmul lerp mac"


@functools.cache
def _unwrapped(function: Callable[..., Any]) -> Any:
    """ttnn wraps some golden functions in one that only converts the result, and hides their parameters."""
    return inspect.getclosurevars(function).nonlocals.get("golden_function", function)


@functools.cache
def _parameters(function: Callable[..., Any]) -> tuple[list[str], set[str]]:
    """The names that a function takes by position, and those of all its parameters that its code reads."""
    code = function.__code__
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    read = set(code.co_cellvars)
    for step in dis.get_instructions(code):
        if step.opname.startswith("LOAD_FAST"):
            read.update(step.argval if isinstance(step.argval, tuple) else [step.argval])
    return list(named[: code.co_argcount]), read.intersection(named)


def _for_torch(argument: Any) -> Any:
    import torch

    # A copy, since some golden functions write into their inputs.
    return torch.tensor(argument.values) if isinstance(argument, TensorOperand) else argument


def _keywords(call: ModelCall, function: Callable[..., Any]) -> dict[str, Any]:
    """ttnn's arguments under the function's names, which often differ for those that come first."""
    positional, read = _parameters(function)
    declared = inspect.signature(function).parameters
    keywords = {}
    for position, name in enumerate(call.names):
        target = name
        if name not in declared and position < len(positional) and positional[position] not in call:
            is_required = declared[positional[position]].default is inspect.Parameter.empty
            target = positional[position] if is_required or position < call.positional_count else name
        if target in read and name not in PLACEMENT and call[name] is not None:
            keywords[target] = _for_torch(call[name])
    return keywords


@model(*in_ttnn(f"{_UNARY} {_BINARY} {_TERNARY}"), label=GOLDEN)
def golden(call: ModelCall) -> Any:
    if not inspect.isfunction(call.golden_function):
        raise Unmodelled("ttnn has no golden function for it")
    if call.get("fast_and_approximate_mode"):
        raise Unmodelled("its golden function does not know the approximate mode")
    function = _unwrapped(call.golden_function)
    try:
        result = function(**_keywords(call, function))
    except (TypeError, RuntimeError, KeyError) as error:
        raise Unmodelled(f"ttnn's golden function fails on these arguments ({error})") from None
    return rounded(call, np.asarray(result.double() if result.is_floating_point() else result))
