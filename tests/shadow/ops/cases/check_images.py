import pytest
import torch
import torch.nn.functional as F
import ttnn
from common import BFP8, DEVICE, ROWS, assert_close, assert_equal, randn, refused, up

LAYOUTS = ttnn.TensorMemoryLayout


def whole(*shape):
    """Sparse small whole numbers, whose sums every format holds exactly."""
    return (torch.randint(-1, 2, shape) * (torch.rand(shape) < 0.5)).float()


def pixels(x):
    return x.permute(0, 2, 3, 1).reshape(1, 1, -1, x.shape[1])


def on_host(tensor):
    return ttnn.from_torch(tensor, dtype=ttnn.bfloat16)


def sizes(x, outputs, kernel):
    batch, channels, height, width = x.shape
    return {
        "device": DEVICE,
        "in_channels": channels,
        "out_channels": outputs,
        "batch_size": batch,
        "input_height": height,
        "input_width": width,
        "kernel_size": kernel,
    }


CONVOLUTIONS = {
    "height": (3, (7, 7), {"stride": (2, 2), "padding": (3, 3)}, {"shard_layout": LAYOUTS.HEIGHT_SHARDED}),
    "block": (
        64,
        (3, 3),
        {"padding": (1, 1)},
        {"shard_layout": LAYOUTS.BLOCK_SHARDED, "weights_dtype": BFP8},
    ),
    "width": (64, (3, 3), {}, {"shard_layout": LAYOUTS.WIDTH_SHARDED}),
    "pointwise": (96, (1, 1), {}, {}),
    "strided_pointwise": (32, (1, 1), {"stride": (2, 2)}, {}),
    "patches": (3, (4, 4), {"stride": (4, 4)}, {"enable_kernel_stride_folding": True}),
    "groups": (32, (3, 2), {"groups": 4, "dilation": (2, 1)}, {}),
    "depthwise": (32, (3, 3), {"groups": 32, "padding": (1, 1)}, {}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name):
    channels, kernel, options, config = CONVOLUTIONS[name]
    x, weight, bias = (
        whole(2, channels, 12, 8),
        whole(32, channels // options.get("groups", 1), *kernel),
        whole(1, 1, 1, 32),
    )
    config = ttnn.Conv2dConfig(activation=ttnn.UnaryWithParam(ttnn.UnaryOpType.RELU), **config)
    wanted = pixels(F.conv2d(x, weight, bias.flatten(), **options).relu())
    prepared = on_host(weight), on_host(bias)
    for _ in range(2):  # The second call takes the weights that the first prepared.
        result, prepared = ttnn.conv2d(
            input_tensor=up(x.permute(0, 2, 3, 1), layout=ROWS),
            weight_tensor=prepared[0],
            bias_tensor=prepared[1],
            conv_config=config,
            return_weights_and_bias=True,
            **sizes(x, 32, kernel),
            **options,
        )
        assert_equal(result, wanted)


@pytest.mark.parametrize("transposed", [False, True])
def test_weights_prepared_beforehand(transposed):
    x, weight, bias = whole(1, 32, 8, 8), whole(32, 32, 3, 3), whole(1, 1, 1, 32)
    shared = {**sizes(x, 32, (3, 3)), "stride": (2, 2), "padding": (1, 1), "dilation": (1, 1), "groups": 1}
    shared["conv_config"] = ttnn.Conv2dConfig(weights_dtype=ttnn.bfloat16)
    given = {
        "input_memory_config": ttnn.DRAM_MEMORY_CONFIG,
        "input_layout": ROWS,
        "input_dtype": ttnn.bfloat16,
        **shared,
    }
    kind, order = ("conv_transpose2d", "IOHW") if transposed else ("conv", "OIHW")
    weights = getattr(ttnn, f"prepare_{kind}_weights")(
        weight_tensor=on_host(weight), weights_format=order, has_bias=True, **given
    )
    biases = getattr(ttnn, f"prepare_{kind}_bias")(bias_tensor=on_host(bias), **given)
    ours, theirs = (ttnn.conv_transpose2d, F.conv_transpose2d) if transposed else (ttnn.conv2d, F.conv2d)
    result = ours(
        input_tensor=on_host(x.permute(0, 2, 3, 1)), weight_tensor=weights, bias_tensor=biases, **shared
    )
    assert_equal(result, pixels(theirs(x, weight, bias.flatten(), stride=2, padding=1)))


def test_zero_groups_are_one():
    x, weight = whole(1, 3, 4, 4), whole(4, 3, 3, 3)
    operands = {"input_tensor": up(pixels(x), layout=ROWS), "weight_tensor": up(weight, layout=ROWS)}
    assert_equal(ttnn.conv2d(groups=0, **operands, **sizes(x, 4, (3, 3))), pixels(F.conv2d(x, weight)))


def test_uneven_padding_and_a_block_float_result():
    x, weight = randn(1, 32, 8, 8), randn(64, 32, 3, 3)
    operands = {"input_tensor": up(pixels(x)), "weight_tensor": on_host(weight), **sizes(x, 64, (3, 3))}
    result = ttnn.conv2d(padding=(0, 1, 2, 0), dtype=BFP8, **operands)
    assert_close(result, pixels(F.conv2d(F.pad(x, (2, 0, 0, 1)), weight)), 0.04)


def test_transposed_and_one_dimensional_convolutions():
    x, weight = whole(1, 32, 5, 6), whole(32, 8, 3, 2)
    options = {"stride": (2, 3), "padding": (1, 0), "output_padding": (1, 2), "groups": 2}
    result = ttnn.conv_transpose2d(
        input_tensor=up(pixels(x), layout=ROWS),
        weight_tensor=on_host(weight),
        **sizes(x, 16, (3, 2)),
        **options,
    )
    assert_equal(result, pixels(F.conv_transpose2d(x, weight, **options)))
    x, weight = whole(2, 32, 20), whole(32, 32, 3)
    result = ttnn.conv1d(
        input_tensor=up(x.mT, layout=ROWS),
        weight_tensor=on_host(weight),
        device=DEVICE,
        in_channels=32,
        out_channels=32,
        batch_size=2,
        input_length=20,
        kernel_size=3,
        stride=2,
        padding=1,
    )
    assert_equal(result, pixels(F.conv1d(x, weight, stride=2, padding=1)[:, :, None]))


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_pools(ceil_mode):
    x = randn(2, 32, 10, 7)
    given, window = (up(pixels(x), layout=ROWS), 2, 10, 7, 32), ([3, 2], [2, 2], [1, 1])
    assert_equal(
        ttnn.max_pool2d(*given, *window, [1, 1], ceil_mode), pixels(F.max_pool2d(x, *window, 1, ceil_mode))
    )
    for options in ({}, {"count_include_pad": False}, {"divisor_override": 5}):
        assert_close(
            ttnn.avg_pool2d(*given, *window, ceil_mode, **options),
            pixels(F.avg_pool2d(x, *window, ceil_mode, **options)),
        )


def test_global_and_adaptive_pools():
    x = randn(2, 32, 6, 6)
    assert_close(ttnn.global_avg_pool2d(up(x.permute(0, 2, 3, 1))), x.mean((2, 3))[:, None, None], 0.008)
    given = up(pixels(x), layout=ROWS), 2, 6, 6, 32
    assert_close(ttnn.adaptive_avg_pool2d(*given, [2, 3]), pixels(F.adaptive_avg_pool2d(x, (2, 3))))
    assert_equal(ttnn.adaptive_max_pool2d(*given, [2, 3]), pixels(F.adaptive_max_pool2d(x, (2, 3))))


def test_fold_and_upsample():
    x = randn(1, 32, 8, 8)
    image = up(x.permute(0, 2, 3, 1), layout=ROWS)
    patches = F.pixel_unshuffle(x, 2).reshape(1, 32, 4, 4, 4).permute(0, 3, 4, 2, 1)
    assert_equal(ttnn.reshape(ttnn.fold(image, 2, 2), (16, 128)), patches.reshape(16, 128))
    assert_equal(
        ttnn.upsample(image, [2, 3]), x.repeat_interleave(2, 2).repeat_interleave(3, 3).permute(0, 2, 3, 1)
    )
    assert_close(
        ttnn.upsample(image, 2, mode="bilinear"),
        F.interpolate(x, scale_factor=2, mode="bilinear").permute(0, 2, 3, 1),
    )


def test_other_padding_modes_are_refused():
    x = randn(1, 32, 8, 8)
    operands = {
        "input_tensor": up(pixels(x)),
        "weight_tensor": on_host(randn(32, 32, 3, 3)),
        **sizes(x, 32, (3, 3)),
    }
    with refused("padding mode"):
        ttnn.conv2d(
            padding=(1, 1), conv_config=ttnn.Conv2dConfig(padding_mode=ttnn.PaddingMode.Replicate), **operands
        )
