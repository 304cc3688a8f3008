"""Whole ops against what Tenstorrent's simulator computed, and against torch where nothing was recorded."""

import enum

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.truth import assert_same_bits, truth

from tilescope import numerics

PRECISE = {"fidelity": "HiFi3", "fp32_dest": True}


def recorded(prefix, *names):
    return [truth("ttnn_ops")[f"{prefix}/{name}"] for name in names]


def bf16(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).bfloat16()


@pytest.mark.parametrize("width", [64, 1024])
def test_softmax(width):
    x, default, precise = recorded(f"softmax_{width}", "x", "default", "precise")
    assert_same_bits(numerics.softmax(x), default)
    assert_same_bits(numerics.softmax(x, approximate=False, intermediate_format="float32"), precise)


@pytest.mark.parametrize("width", [128, 2048])
@pytest.mark.parametrize(
    ("config", "options"), [("default", {}), ("precise", {**PRECISE, "approximate": False})]
)
def test_norms(width, config, options):
    names = "x", "weight", "bias", f"layer_norm_{config}", f"rms_norm_{config}"
    x, weight, bias, layer_norm, rms_norm = recorded(f"norm_{width}", *names)
    assert_same_bits(numerics.layer_norm(x, weight, bias, epsilon=1e-5, **options), layer_norm)
    assert_same_bits(numerics.rms_norm(x, weight, epsilon=1e-5, **options), rms_norm)


def test_attention_with_a_16_bit_dest():
    *qkv, causal, full = recorded("sdpa", "q", "k", "v", "causal_default", "full_default")
    assert_same_bits(numerics.scaled_dot_product_attention(*qkv), causal)
    assert_same_bits(numerics.scaled_dot_product_attention(*qkv, causal=False), full)


def test_attention_with_a_32_bit_dest_has_the_simulators_error():
    *qkv, device = recorded("sdpa", "q", "k", "v", "causal_precise")
    model = numerics.scaled_dot_product_attention(*qkv, key_chunk=128, approximate=False, **PRECISE)
    exact = F.scaled_dot_product_attention(*map(torch.tensor, qkv), is_causal=True)
    ours, theirs = numerics.compare(model, exact), numerics.compare(device, exact)
    assert ours.rel_rms == pytest.approx(theirs.rel_rms, rel=0.05)
    assert ours.gain == pytest.approx(theirs.gain, abs=0.0005)
    assert np.mean(model == device) > 0.9


def test_attention_with_shared_key_heads_and_a_mask():
    q, k, v, mask = bf16(2, 4, 40, 32), bf16(2, 2, 70, 32, seed=1), bf16(2, 2, 70, 16, seed=2), bf16(40, 70)
    mask[:, 5:45] = -torch.inf
    options = {"causal": False, "mask": mask, "scale": 0.25, "approximate": False, **PRECISE}
    exact = F.scaled_dot_product_attention(*(x.float() for x in (q, k, v, mask)), scale=0.25, enable_gqa=True)
    assert numerics.compare(numerics.scaled_dot_product_attention(q, k, v, **options), exact).rel_rms < 0.007


@pytest.mark.parametrize(("config", "options"), [("default", {}), ("precise", PRECISE)])
def test_convolution(config, options):
    *operands, device = recorded("conv2d", "x", "weight", "bias", config)
    model = numerics.conv2d(*operands, padding=1, channel_shards=8, **options)
    assert_same_bits(model.reshape(device.shape), device)


@pytest.mark.parametrize("seed", range(8))
def test_any_window_gives_what_torch_does_on_small_whole_numbers(seed):
    random = np.random.default_rng(seed)
    groups, shards, height, width = map(int, random.integers(1, 4, 4))
    stride, dilation, padding = (tuple(map(int, random.integers(least, 3, 2))) for least in (1, 1, 0))
    x = torch.tensor(random.integers(-1, 2, (2, 5 * groups, 9, 7))).float()
    weight = torch.tensor(random.integers(-1, 2, (2 * groups, 5, height, width))).float()
    options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
    model = numerics.conv2d(x.permute(0, 2, 3, 1), weight, channel_shards=shards, **options)
    np.testing.assert_array_equal(model, F.conv2d(x, weight, **options).permute(0, 2, 3, 1))


def test_typecast_and_the_vector_units_multiply():
    names = "a", "b", "multiply", "multiply_by_0.3", "a_to_bfp8", "a_to_bfp4"
    a, b, product, scaled, bfp8, bfp4 = recorded("binary", *names)
    assert_same_bits(numerics.elementwise("multiply", a, b, unit="vector"), product)
    assert_same_bits(
        numerics.elementwise("multiply", a, numerics.quantize(0.3, "bf16"), unit="vector"), scaled
    )
    assert_same_bits(numerics.typecast(a, "bfloat8_b"), bfp8)
    assert_same_bits(numerics.typecast(a, "bfloat4_b"), bfp4)


@pytest.mark.parametrize(
    ("name", "equal"),
    [("exp", 0.96), ("exp_approximate", 1), ("gelu", 0.93), ("gelu_approximate", 1), ("silu", 0.99)],
)
def test_the_vector_units_tables(name, equal):
    x, device = recorded("unary", "x", name)
    usual = (abs(x) >= 1 / 64) & (abs(x) <= 8)
    model = numerics.vector_unit(name.partition("_")[0], x[usual], approximate="approximate" in name)
    assert np.mean(model == device[usual]) >= equal
    np.testing.assert_allclose(model, device[usual], rtol=2**-7, atol=1e-5)


def test_a_fused_bias_is_added_after_the_sum_is_rounded():
    # 256 + 1 rounds away from zero to 258 in bf16, and only then loses the bias of 256.
    assert numerics.matmul([256, 1], [[1], [1]], bias=[-256]) == [2]


def test_ttnns_names_and_torch_tensors_are_taken():
    data_type = enum.Enum("DataType", "BFLOAT8_B")
    fidelity, arch = enum.Enum("MathFidelity", "HiFi2"), enum.Enum("Arch", "BLACKHOLE")
    tensor = bf16(32, 32).requires_grad_()
    array = tensor.detach().float().numpy()
    for name in (data_type.BFLOAT8_B, "bfloat8_b", "ttnn.bfloat8_b"):
        assert_same_bits(numerics.quantize(tensor, name), numerics.quantize(array, "Bfp8_b"))
    by_enums = numerics.matmul(tensor, tensor.T, fidelity.HiFi2, arch=arch.BLACKHOLE)
    assert_same_bits(by_enums, numerics.matmul(array, array.T, "HiFi2", arch="blackhole"))
