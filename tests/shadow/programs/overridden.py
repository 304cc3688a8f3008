"""Run with the overrides of test_values.py, which finds its lines by the comments at their ends."""

import torch
import ttnn
from helpers import cores, get, put, randn

X, W = randn(64, 256), randn(256, 64, seed=1)


def project(x, w):
    return ttnn.matmul(x, w, core_grid=cores(2, 2))


def config(fidelity):
    return ttnn.WormholeComputeKernelConfig(
        math_fidelity=fidelity, math_approx_mode=False, packer_l1_acc=True
    )


def test_fidelity(device):
    x, w = put(X, device), put(W, device)
    by_type = project(x, w)
    by_line = project(x, w)  # fidelity
    for result, fidelity in ((by_type, ttnn.MathFidelity.HiFi2), (by_line, ttnn.MathFidelity.HiFi4)):
        edited = ttnn.linear(x, w, core_grid=cores(2, 2), compute_kernel_config=config(fidelity))
        assert torch.equal(get(result), get(edited))
    assert not torch.equal(get(by_type), get(by_line))


def test_approximate(device):
    x = put(X, device)
    ttnn.softmax(x)
    ttnn.exp(x, fast_and_approximate_mode=True)
    ttnn.add(x, x)
    heads = put(randn(1, 1, 64, 64), device)
    chunks = ttnn.SDPAProgramConfig(compute_with_storage_grid_size=(2, 2), q_chunk_size=32, k_chunk_size=64)
    ttnn.transformer.scaled_dot_product_attention(heads, heads, heads, program_config=chunks)
    ttnn.transformer.scaled_dot_product_attention(heads, heads, heads)


def test_weight(device, tmp_path):
    x = put(X, device)
    options = {"layout": ttnn.TILE_LAYOUT, "memory_config": ttnn.DRAM_MEMORY_CONFIG, "device": device}
    options["cache_file_name"] = tmp_path / "w"
    result = ttnn.linear(x, ttnn.as_tensor(W, ttnn.bfloat4_b, **options))  # weight
    assert torch.equal(get(result), get(ttnn.linear(x, put(W, device, ttnn.bfloat8_b))))
    for _ in ("with the cache", "without it"):
        made = ttnn.as_tensor(W, ttnn.bfloat4_b, **options)  # made
        for each in tmp_path.iterdir():
            assert torch.equal(get(ttnn.load_tensor(each)), get(put(W, None, ttnn.bfloat4_b)))
            each.unlink()
        assert made.dtype == ttnn.bfloat16 and torch.equal(ttnn.to_torch(made), W.bfloat16())
    ttnn.dump_tensor(tmp_path / "result.tensorbin", result)
    assert torch.equal(get(ttnn.load_tensor(tmp_path / "result.tensorbin")), get(result))
    assert not list(tmp_path.iterdir())


def test_loading_line(device):
    x, w = put(X, device), put(W, device, ttnn.bfloat4_b)  # weight
    assert x.dtype == ttnn.bfloat16
    assert torch.equal(get(ttnn.linear(x, w)), get(ttnn.linear(x, put(W, device, ttnn.bfloat8_b))))


def test_conv_weight(device):
    x, w = put(randn(1, 8, 8, 32), device, layout=ttnn.ROW_MAJOR_LAYOUT), randn(32, 32, 3, 3)
    sizes = {"in_channels": 32, "out_channels": 32, "batch_size": 1, "input_height": 8, "input_width": 8}
    options = {
        "input_tensor": x,
        "device": device,
        "kernel_size": (3, 3),
        "stride": (1, 1),
        "padding": (1, 1),
    }
    w = ttnn.from_torch(w, ttnn.float32)
    written = ttnn.Conv2dConfig(weights_dtype=ttnn.bfloat16)
    result = ttnn.conv2d(weight_tensor=w, conv_config=written, **options, **sizes)  # weight
    edited = ttnn.Conv2dConfig(weights_dtype=ttnn.bfloat8_b)
    assert torch.equal(get(result), get(ttnn.conv2d(weight_tensor=w, conv_config=edited, **options, **sizes)))
    assert written.weights_dtype == ttnn.bfloat16
