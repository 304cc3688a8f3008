import math

import pytest
import torch
import torch.nn.functional as F
import ttnn
from common import BFP8, DEVICE, assert_close, assert_equal, down, error, integers, randn, refused, up

SAME_IN_TORCH = (
    "abs ceil floor isfinite isinf isnan isneginf isposinf logical_not neg relu sign signbit trunc"
)
EXACT = {
    **{name: getattr(torch, name) for name in SAME_IN_TORCH.split()},
    **{
        f"{name}z": lambda x, name=name: getattr(torch, name)(x, 0)
        for name in ("eq", "ne", "ge", "gt", "le", "lt")
    },
    "logical_not_": torch.logical_not,
    "identity": torch.clone,
    "relu6": F.relu6,
    "hardtanh": F.hardtanh,
}


@pytest.mark.parametrize("name", EXACT)
def test_unary_without_rounding(name):
    x = randn(32, 32, scale=4)
    x[0, :8] = 0
    assert_equal(getattr(ttnn, name)(up(x)), EXACT[name](x))


def in_torch(name):
    renamed = {"swish": "silu", "sigmoid_accurate": "sigmoid", "log_sigmoid": "logsigmoid"}.get(name, name)
    others = {"cbrt": lambda x: x ** (1 / 3), "hardmish": lambda x: x * (x + 2).clamp(0, 2) / 2}
    return others.get(name) or next(
        getattr(each, renamed) for each in (torch, F, torch.special) if hasattr(each, renamed)
    )


@pytest.mark.parametrize(
    "name",
    ["exp", "gelu", "reciprocal", "rsqrt", "sigmoid", "sigmoid_accurate", "silu", "sqrt", "swish", "tanh"],
)
def test_modelled_unary(name):
    x = randn(32, 32).abs() + 0.125
    assert_close(getattr(ttnn, name)(up(x)), in_torch(name)(x))


GOLDEN_UNARY = """acos acosh asin asinh atan atanh cbrt celu cos cosh deg2rad digamma elu erf erfc erfinv exp2
    expm1 frac hardmish hardshrink hardsigmoid hardswish i0 i1 lgamma log log10 log1p log2 log_sigmoid logit
    mish rad2deg round selu sin sinh softplus softshrink softsign square tan tanhshrink tril triu"""


@pytest.mark.parametrize("name", GOLDEN_UNARY.split())
def test_golden_unary(name):
    x = torch.rand(1, 1, 32, 32) * 0.9 + 0.05
    if name in ("celu", "elu", "frac", "hardmish", "hardshrink", "hardswish", "round", "selu", "softshrink"):
        x = x * 8 - 4
    x = (x + (name == "acosh")).bfloat16().float()
    assert_close(getattr(ttnn, name)(up(x)), in_torch(name)(x), 0.003)


def normalised(x, axes):
    return (x - x.mean(axes, keepdim=True)) / x.std(axes, keepdim=True, correction=0)


WITH_ARGUMENTS = {
    "celu": (lambda x: ttnn.celu(x, alpha=0.5), lambda x: F.celu(x, 0.5)),
    "clamp": (lambda x: ttnn.clamp(x, min=-0.5), lambda x: x.clamp(min=-0.5)),
    "clip": (lambda x: ttnn.clip(x, -0.5, 1.0), lambda x: x.clamp(-0.5, 1)),
    "elu": (lambda x: ttnn.elu(x, alpha=3.0), lambda x: F.elu(x, 3.0)),
    "gelu_tanh": (
        lambda x: ttnn.gelu(x, variant=ttnn.GeluVariant.Tanh),
        lambda x: F.gelu(x, approximate="tanh"),
    ),
    "geglu": (ttnn.geglu, lambda x: x[..., :32] * F.gelu(x[..., 32:])),
    "glu": (ttnn.glu, F.glu),
    "reglu": (ttnn.reglu, lambda x: x[..., :32] * F.relu(x[..., 32:])),
    "swiglu": (ttnn.swiglu, lambda x: x[..., :32] * F.silu(x[..., 32:])),
    "hardshrink": (lambda x: ttnn.hardshrink(x, lambd=1.5), lambda x: F.hardshrink(x, 1.5)),
    "heaviside": (lambda x: ttnn.heaviside(x, 0.5), lambda x: x.heaviside(torch.tensor(0.5))),
    "leaky_relu": (lambda x: ttnn.leaky_relu(x, 0.25), lambda x: F.leaky_relu(x, 0.25)),
    "multigammaln": (lambda x: ttnn.multigammaln(ttnn.abs(x) + 2), lambda x: (x.abs() + 2).mvlgamma(4)),
    "normalize_global": (ttnn.normalize_global, lambda x: normalised(x, (0, 1, 2, 3))),
    "normalize_hw": (ttnn.normalize_hw, lambda x: normalised(x, (2, 3))),
    "polygamma": (lambda x: ttnn.polygamma(ttnn.abs(x) + 1, 1), lambda x: (x.abs() + 1).polygamma(1)),
    "polyval": (lambda x: ttnn.polyval(x, [2.0, 0.0, 1.0]), lambda x: 2 * x * x + 1),
    "pow": (lambda x: ttnn.pow(x, 3), lambda x: x**3),
    "prelu": (lambda x: ttnn.prelu(x, 0.25), lambda x: F.leaky_relu(x, 0.25)),
    "rdiv": (lambda x: ttnn.rdiv(x, 2.0), lambda x: 2 / x),
    "relu_max": (lambda x: ttnn.relu_max(x, 1.0), lambda x: x.clamp(0, 1)),
    "relu_min": (lambda x: ttnn.relu_min(x, 0.5), lambda x: x.clamp(min=0.5)),
    "round": (lambda x: ttnn.round(x, decimals=1), lambda x: x.round(decimals=1)),
    "rpow": (lambda x: ttnn.rpow(x, 2.0), lambda x: 2**x),
    "softplus": (lambda x: ttnn.softplus(x, beta=2.0, threshold=1.0), lambda x: F.softplus(x, 2, 1)),
    "std_hw": (ttnn.std_hw, lambda x: x.std((2, 3), keepdim=True, correction=0)),
    "threshold": (lambda x: ttnn.threshold(x, 0.5, -3.0), lambda x: F.threshold(x, 0.5, -3)),
    "tril": (lambda x: ttnn.tril(x, diagonal=3), lambda x: x.tril(3)),
    "var_hw": (ttnn.var_hw, lambda x: x.var((2, 3), keepdim=True, correction=0)),
    "chain": (
        lambda x: ttnn.unary_chain(
            x, [ttnn.UnaryWithParam(ttnn.UnaryOpType.RELU), ttnn.UnaryWithParam(ttnn.UnaryOpType.EXP, 0)]
        ),
        lambda x: x.relu().exp(),
    ),
}


@pytest.mark.parametrize("name", WITH_ARGUMENTS)
def test_unary_with_arguments(name):
    x, (ours, theirs) = randn(1, 2, 32, 64), WITH_ARGUMENTS[name]
    assert_close(ours(up(x)), theirs(x))


def test_fast_modes_lose_what_their_formulas_do():
    x = randn(32, 32)
    assert 0.012 < error(ttnn.exp(up(x), fast_and_approximate_mode=True), x.exp()) < 0.03
    assert 0.03 < error(ttnn.sigmoid(up(x), mode=ttnn.SigmoidMode.FastApproximate), x.sigmoid()) < 0.07
    assert 0.003 < error(ttnn.sigmoid(up(x), mode=ttnn.SigmoidMode.AccurateWithFastExp), x.sigmoid()) < 0.02


BINARY = {
    **{name: getattr(torch, name) for name in ("add", "subtract", "multiply", "divide", "rsub")},
    **{
        name: getattr(torch, name)
        for name in ["eq", "ne", "ge", "gt", "le", "lt", "logical_and", "logical_or", "logical_xor"]
    },
    "squared_difference": lambda a, b: (a - b) ** 2,
    "bias_gelu": lambda a, b: F.gelu(a + b),
}


@pytest.mark.parametrize("name", BINARY)
def test_binary_with_broadcasting_and_in_place(name):
    a, b = randn(2, 32, 32, scale=2).round(), randn(1, 32).sign() * torch.randint(1, 3, (1, 32))
    wanted, tt_a = BINARY[name](a, b).float(), up(a)
    assert_close(getattr(ttnn, name)(tt_a, up(b)), wanted)
    getattr(ttnn, f"{name}_")(tt_a, up(b))
    assert_close(tt_a, wanted)


OTHER_BINARY = {
    **{
        name: getattr(torch, name)
        for name in [
            "atan2",
            "div",
            "fmod",
            "hypot",
            "isclose",
            "ldexp",
            "logaddexp",
            "logaddexp2",
            "maximum",
            "minimum",
            "pow",
            "remainder",
            "xlogy",
        ]
    },
    "div_no_nan": torch.div,
    "floor_div": torch.floor_divide,
    "l1_loss": lambda a, b: (a - b).abs(),
    "mse_loss": lambda a, b: (a - b) ** 2,
}


@pytest.mark.parametrize("name", OTHER_BINARY)
def test_other_binary(name):
    a, b = (torch.randint(1, 9, (32, 32)).float() for _ in range(2))
    assert_close(getattr(ttnn, name)(up(a), up(b)), OTHER_BINARY[name](a, b).float())


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "multiply",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
        "bitwise_left_shift",
        "bitwise_right_shift",
        "gcd",
        "lcm",
    ],
)
def test_integers_wrap_at_32_bits(name):
    a, b = (
        torch.randint(1, 2**15 if name == "lcm" else 2**30, (32, 32)).int(),
        torch.randint(1, 9, (32, 32)).int(),
    )
    tt_a, tt_b = (integers(each, layout=ttnn.TILE_LAYOUT) for each in (a, b))
    assert_equal(getattr(ttnn, name)(tt_a, tt_b), getattr(torch, name)(a, b))
    assert_equal(ttnn.bitwise_not(tt_a), ~a)


def test_arithmetic_with_a_number():
    x = randn(32, 32)
    assert_close(up(x) + 0.5, x + 0.5)
    assert_close(ttnn.rsub(up(x), 2.0), 2 - x)
    assert_close(ttnn.subtract(2.0, up(x)), 2 - x)
    assert_close(ttnn.div(2.0, up(x)), 2 / x)
    assert_close(ttnn.pow(2.0, up(x)), 2**x)
    assert_close(ttnn.remainder(up(x), 0.5), x % 0.5)
    assert_close(ttnn.lerp(up(x), up(x * 2), 0.5), x * 1.5)
    assert_equal(ttnn.maximum(up(x), 0), x.relu())
    assert_close(up(x, BFP8) * 3.0, x * 3, 0.015)
    assert_equal(ttnn.div(up(x), 0.25, rounding_mode="floor"), (x * 4).floor())
    assert_equal(ttnn.gt(up(x), 0.5), x > 0.5)


def test_activations_on_either_side_and_after():
    a, b, kinds = randn(32, 32), randn(32, 32), ttnn.UnaryOpType
    assert_close(ttnn.mul(up(a), up(b), input_tensor_a_activations=[kinds.SILU]), F.silu(a) * b)
    options = {"input_tensor_b_activations": [kinds.NEG], "activations": [ttnn.UnaryWithParam(kinds.RELU)]}
    assert_close(ttnn.add(up(a), up(b), **options), F.relu(a - b))


def test_float32_tensors():
    a, b = torch.randn(32, 32), torch.randn(32, 32)
    assert_equal(ttnn.add(up(a, ttnn.float32), up(b, ttnn.float32)), a + b)


def test_three_operands():
    a, b, c = (randn(1, 1, 32, 32) for _ in range(3))
    operands = up(a), up(b), up(c)
    assert_equal(ttnn.where(ttnn.gtz(up(a)), up(b), -2.0), torch.where(a > 0, b, -2))
    assert_close(ttnn.addcmul(*operands, value=0.5), a + 0.5 * b * c)
    assert_close(ttnn.addcdiv(*operands, value=0.5), a + 0.5 * b / c)
    assert_close(ttnn.lerp(*operands), a + (b - a) * c)
    assert_close(ttnn.mac(*operands), a * b + c)
    assert_close(ttnn.addalpha(up(a), up(b), 3.0), a + 3 * b)
    assert_close(ttnn.subalpha(up(a), up(b), 3.0), a - 3 * b)
    assert_close(ttnn.bcast(up(a), up(b), ttnn.BcastOpMath.MUL, ttnn.BcastOpDim.H), a * b[:, :, :1])
    assert_close(ttnn.outer(up(a[0, 0, 0]), up(b[0, 0, 0])), a[0, 0, 0].outer(b[0, 0, 0]))


def test_creation():
    options, x = {"device": DEVICE, "layout": ttnn.TILE_LAYOUT}, up(randn(3, 40))
    for zeros in (ttnn.zeros([3, 40], **options), ttnn.zeros_like(x)):
        assert_equal(zeros, torch.zeros(3, 40))
    for ones in (ttnn.ones([3, 40], **options), ttnn.ones_like(x), ttnn.fill(x, 1.0)):
        assert_equal(ones, torch.ones(3, 40))
    for full in (ttnn.full([3, 40], math.e, **options), ttnn.full_like(x, math.e)):
        assert_equal(full, torch.full((3, 40), math.e).bfloat16())
    assert_equal(ttnn.arange(3, 900, 7, dtype=ttnn.int32, device=DEVICE), torch.arange(3, 900, 7))
    listed = torch.arange(120.0).reshape(3, 40) / 7
    assert_equal(
        ttnn.from_buffer(listed.flatten().tolist(), [3, 40], dtype=ttnn.bfloat16, **options),
        listed.bfloat16(),
    )
    assert_equal(ttnn.moreh_arange(1, 5, 0.125, DEVICE, untilize_out=True), torch.arange(1, 5, 0.125))


def test_fill_cuts_its_number():
    assert_equal(ttnn.fill(up(randn(32, 32)), 1 + 2**-7 - 2**-12), torch.ones(32, 32))


def test_random_tensors():
    first, second = (down(ttnn.rand([64, 64], device=DEVICE, low=2.0, high=4.0)) for _ in range(2))
    assert 2 <= first.min() < 2.1 and 3.9 < first.max() < 4 and not torch.equal(first, second)
    first, second = (down(ttnn.randn([64, 64], device=DEVICE, seed=5)) for _ in range(2))
    assert torch.equal(first, second) and first.std() == pytest.approx(1, abs=0.05)


def test_what_a_golden_function_would_drop_is_refused():
    x = up(randn(32, 32))
    with refused("approximate"):
        ttnn.erf(x, fast_and_approximate_mode=True)
    with refused("activations="):
        ttnn.logaddexp(x, x, activations=[ttnn.UnaryOpType.RELU])
    with refused("activation erfinv"):
        ttnn.add(x, x, activations=[ttnn.UnaryOpType.ERFINV])
    with refused("no model"):
        ttnn.bernoulli(x)
