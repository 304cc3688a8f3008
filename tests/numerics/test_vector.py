"""Each function's worst error against float64 is the one that follows from its kernel's formula."""

import math

import numpy as np
import pytest

from tilescope.numerics import quantize, vector_unit

EXACT = {
    "exp": np.exp,
    "gelu": np.vectorize(lambda x: x * math.erfc(-x / math.sqrt(2)) / 2),
    "reciprocal": np.reciprocal,
    "rsqrt": lambda x: x**-0.5,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}


def worst_error(function, *, relative, **options):
    x = np.linspace(0.01 if function in ("reciprocal", "rsqrt", "sqrt") else -8, 8, 20_000, dtype=np.float32)
    wanted = EXACT[function](x.astype(np.float64))
    return np.abs((vector_unit(function, x, **options) - wanted) / (wanted if relative else 1)).max()


@pytest.mark.parametrize("function", EXACT)
def test_accurate_mode(function):
    assert worst_error(function, relative=True, fp32_dest=True) < (1e-5 if function == "gelu" else 3e-7)
    from_coarse_exp = 0.0018 if function in ("exp", "sigmoid", "silu") else 1e-5
    assert 0.002 < worst_error(function, relative=True) < 2**-8 + from_coarse_exp


@pytest.mark.parametrize(
    ("function", "arch", "relative", "worst"),
    [
        ("exp", "wormhole_b0", True, 0.031),
        ("gelu", "wormhole_b0", False, 0.023),
        ("tanh", "wormhole_b0", False, 0.019),
        ("sigmoid", "wormhole_b0", False, 0.12),
        ("reciprocal", "wormhole_b0", True, 1e-4),
        ("reciprocal", "blackhole", True, 0.0056),
        ("sqrt", "wormhole_b0", True, 0.0009),
        ("rsqrt", "wormhole_b0", True, 0.0009),
    ],
)
def test_approximate_mode(function, arch, relative, worst):
    error = worst_error(function, relative=relative, approximate=True, fp32_dest=True, arch=arch)
    assert error == pytest.approx(worst, rel=0.1)


@pytest.mark.parametrize("approximate", [False, True])
def test_limits(approximate):
    def apply(function, *values):
        return vector_unit(function, values, approximate=approximate).tolist()

    assert apply("exp", -math.inf, -1e4, 100, math.inf) == [0, 0, math.inf, math.inf]
    assert apply("reciprocal", 0, math.inf) == [math.inf, 0]
    assert apply("gelu", -1e4, 8192) == [0, 8192]
    assert apply("sqrt", 0) == [0]


def test_table_results_are_truncated_into_a_bf16_dest():
    x = quantize(np.linspace(0.1, 3, 200), "Float16_b")
    narrow, wide = (vector_unit("tanh", x, approximate=True, fp32_dest=flag) for flag in (False, True))
    assert (narrow <= wide).all() and (narrow < wide).any()
