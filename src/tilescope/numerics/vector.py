"""The vector unit's functions. Approximate: the formulas are those of ttnn 0.81's kernels, which are software
and change between releases. Reference arrays cover only exp, gelu and silu with a 16-bit dest."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from tilescope.numerics import bits as b
from tilescope.numerics.convert import masked, pack_lanes, packed
from tilescope.numerics.kernels import Floats, as_stack, kernel
from tilescope.numerics.lanes import INTS, LANES, Code, Stack, Value

FUNCTIONS = ("exp", "gelu", "reciprocal", "rsqrt", "sigmoid", "silu", "sqrt", "tanh")

_EXP2_QUADRATIC = (0.33718944, 0.65763629, 1.0017248)
_EXP_TAYLOR = tuple(1 / math.factorial(power) for power in range(7, -1, -1))
_ERFC_CHEBYSHEV = (  # Numerical Recipes' erfcc, which keeps a relative error of 1.2e-7 far into the tail.
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.times_plus(*coefficients[:2])
    for coefficient in coefficients[2:]:
        result = result.times_plus(x, coefficient)
    return result


def _exp(x: Value, *, coarse: bool = False) -> Value:
    z = (x * (1 / math.log(2))).max(-127).min(129)
    whole = (z if coarse else z + 0.5).call("floor")
    if coarse:
        fraction = _polynomial(z - whole, _EXP2_QUADRATIC)
    else:
        # ln 2 in two parts, the first short enough for its product to be exact.
        rest = whole.times_plus(2.12194440e-4, whole.times_plus(-0.693359375, x))
        fraction = _polynomial(rest.max(-1).min(1), _EXP_TAYLOR)
    power = whole.convert("fptosi", INTS)
    exponent = b.exponent(fraction.bits) + power
    result = (exponent > 254).where(b.INFINITY, (exponent > 0).where(fraction.bits + (power << 23), 0))
    return x.equals(x).where(result.real, x)


def _gelu(x: Value) -> Value:
    z = abs(x) * math.sqrt(0.5)
    t = 1 / z.times_plus(0.5, 1)
    # Cut off before the tail turns denormal, which the vector unit flushes and a CPU is slow on.
    tail = (z < 9).where(t * 0.5 * _exp((_polynomial(t, _ERFC_CHEBYSHEV) - z * z).max(-83)), 0)
    return x * (x < 0).where(tail, 1 - tail)


def _function(code: Code, source: Stack, out: Stack, *, name: str, dest_format: str) -> None:
    with code.loop(out.depth) as z, code.loop(out.rows) as row, code.loop(out.cols, LANES) as col:
        x = source.at(z, row, col).load(out.cols - col).real
        coarse = dest_format != "Float32"
        if name == "gelu":
            result = _gelu(x)
        elif name == "exp":
            result = _exp(x, coarse=coarse)
        else:
            sigmoid = 1 / (_exp(0 - x, coarse=coarse) + 1)
            result = x * sigmoid if name == "silu" else sigmoid
        out.at(z, row, col).store(pack_lanes(result.bits, dest_format), out.cols - col)


def _table(
    edges: Sequence[float], slopes: Sequence[float], offsets: Sequence[float]
) -> Callable[..., Floats]:
    """A piecewise-linear function of |x|, with its entries stored as half floats."""
    slope, offset = (np.array(each, np.float16).astype(np.float32) for each in (slopes, offsets))

    def look_up(x: Floats) -> Floats:
        size = np.abs(x)
        piece = sum((size >= edge).view(np.int8) for edge in edges)
        return np.asarray(slope[piece] * np.minimum(size, np.finfo(np.float32).max) + offset[piece])

    return look_up


_GELU = _table(
    (0.5, 1, 1.5, 2, 3),
    (0.1928, 0.4939, 0.6188, 0.6099, 0.5402, 0.5),
    (-0.00010443, -0.1604, -0.2796, -0.2635, -0.1194, 0),
)
_TANH = _table(
    (0.5, 1, 1.5, 2, 3),
    (0.96191406, 0.57617188, 0.28710938, 0.09643555, 0.0390625, 0),
    (0, 0.19287109, 0.48193359, 0.76806641, 0.8828125, 1),
)
_SIGMOID = _table((1, 2), (0.2265625, 0.265625, 0), (0, -0.046875, 0.5))


def _sawtooth_exp(x: Floats) -> Floats:
    # One fused multiply-add in float32, and then a conversion to an integer with ties away from zero.
    exact = (
        np.float64(np.float32(256 / math.log(2))) * np.maximum(x, -88.5).astype(np.float64) + 32500.818359375
    )
    steps = np.floor(exact.astype(np.float32) + np.float32(0.5))
    bits = np.clip(steps, 0, b.INFINITY >> 15).astype(np.int32) << 15
    return np.where(np.isnan(x), x, bits.view(np.float32))


def _rough_reciprocal(x: Floats, arch: str) -> Floats:
    half, power = np.frexp(np.abs(x))
    m = 2 * half
    if arch == "blackhole":
        inverse = np.rint(256 / (1 + (np.floor((m - 1) * 128) + 0.5) / 128)) / 256
    else:
        seed = 2.1212125 - 1.4545460 * m + 0.3232325 * m * m
        inverse = seed * (2 - m * seed)
    return np.where(np.isfinite(x) & (x != 0), np.copysign(np.ldexp(inverse, 1 - power), x), 1 / x)


def _rough_root(name: str, x: Floats) -> Floats:
    y = (np.int32(0x5F0B3892) - (x.view(np.int32) >> 1)).view(np.float32)
    inverse = y * (1.89099015 - x * y * y)
    return np.where(np.isfinite(x) & (x > 0), x * inverse if name == "sqrt" else inverse, _ACCURATE[name](x))


_ACCURATE: dict[str, Callable[..., Floats]] = {
    "reciprocal": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}
_TABLE_BASED: dict[str, Callable[..., Floats]] = {
    "exp": _sawtooth_exp,
    "gelu": lambda x: x / 2 + _GELU(x),
    "sigmoid": lambda x: 0.5 + np.sign(x) * _SIGMOID(x),
    "tanh": lambda x: np.sign(x) * _TANH(x),
}


def apply_function(name: str, x: Floats, dest_format: str, *, approximate: bool, arch: str) -> Floats:
    """The contents of dest after one of `FUNCTIONS`. silu has no approximate mode."""
    if name == "silu" or (not approximate and name not in _ACCURATE):
        source = as_stack(x)
        out = np.empty(source.shape, np.float32)
        kernel(_function, name=name, dest_format=dest_format)((source, out))
        return out.reshape(x.shape)
    with np.errstate(all="ignore"):
        if not approximate:
            result = _ACCURATE[name](x)
        elif name in _TABLE_BASED:
            # A store to a 16-bit dest truncates, and these kernels do not round first.
            result = masked(_TABLE_BASED[name](x), 7) if dest_format == "Float16_b" else _TABLE_BASED[name](x)
        else:
            result = _rough_reciprocal(x, arch) if name == "reciprocal" else _rough_root(name, x)
    return packed(result, dest_format, in_place=True)
