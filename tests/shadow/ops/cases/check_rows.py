import pytest
import torch
import torch.nn.functional as F
import ttnn
from common import PRECISE, ROWS, assert_close, down, error, randn, shards, up


@pytest.mark.parametrize(
    ("shape", "dim"), [((2, 3, 40, 70), -1), ((2, 3, 40, 70), 1), ((40, 70), 0), ((2, 1, 2, 32, 32), -1)]
)
def test_softmax_along_any_axis(shape, dim):
    x = randn(*shape)
    assert_close(ttnn.softmax(up(x), dim, compute_kernel_config=PRECISE), x.softmax(dim), 0.003)


def test_softmax_without_its_maximum_is_lossy():
    x = randn(1, 1, 32, 32) + 100
    assert_close(ttnn.softmax_in_place(up(x)), x.bfloat16().float().softmax(-1), 0.03)
    assert error(ttnn.softmax_in_place(up(x), numeric_stable=False), x.softmax(-1)) > 0.5


def test_a_mask_of_one_row_for_each_batch():
    x, mask = randn(2, 3, 64, 64), (torch.rand(2, 1, 1, 64) > 0.5) * -1e4
    wanted = (x * 0.5 + mask).softmax(-1)
    assert_close(ttnn.scale_mask_softmax(up(x), 0.5, up(mask), compute_kernel_config=PRECISE), wanted)
    in_tiles = up(F.pad(mask, (0, 0, 0, 31)))
    assert_close(ttnn.scale_mask_softmax_in_place(up(x), 0.5, in_tiles), wanted, 0.03)
    assert_close(
        ttnn.transformer.attention_softmax_(up(x), head_size=4, attention_mask=up(mask)), wanted, 0.03
    )
    assert_close(ttnn.transformer.attention_softmax(up(x), head_size=4), (x * 0.5).softmax(-1), 0.03)


def test_the_same_softmax_has_the_same_values_when_l1_is_fuller():
    x, mask, kept = randn(1, 1, 32, 64), up(torch.zeros(1, 1, 1, 64)), []
    results = []
    for _ in range(2):
        results.append(down(ttnn.transformer.attention_softmax_(up(x), head_size=1, attention_mask=mask)))
        results.append(down(ttnn.softmax(up(x), -1)))
        kept.append(up(x, memory_config=ttnn.L1_MEMORY_CONFIG))
    assert all(torch.equal(each, results[0]) for each in results)


def test_causal_masks():
    x, mask = randn(1, 2, 64, 64), torch.full((1, 1, 64, 64), -1e4).triu(1)
    wanted = (x * 0.5 + mask).softmax(-1)
    options = {"compute_kernel_config": PRECISE}
    assert_close(
        ttnn.scale_mask_softmax_in_place(up(x), 0.5, up(mask), is_causal_mask=True, **options), wanted
    )
    config = ttnn.SoftmaxShardedMultiCoreProgramConfig(
        compute_with_storage_grid_size=(2, 1), subblock_w=2, block_h=2, block_w=2
    )
    sharded = up(x, memory_config=shards("HEIGHT", (2, 1), (64, 64)))
    result = ttnn.scale_causal_mask_hw_dims_softmax_in_place(
        sharded, 0.5, up(mask), program_config=config, **options
    )
    assert_close(result, wanted)


def torch_norm(name, x, weight, bias):
    return getattr(F, name)(x, x.shape[-1:], weight.flatten(), eps=1e-3) + bias.flatten()


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
@pytest.mark.parametrize("form", ["tiles", "folded", "sharded"])
def test_norms_with_a_residual(name, form):
    x, residual, weight, bias = (
        randn(1, 1, 64, 128, scale=0.05),
        randn(1, 1, 64, 128, scale=0.05),
        randn(1, 128),
        randn(1, 128),
    )
    factors = [
        up(each) if form == "tiles" else up(each.reshape(1, 1, 4, 32), layout=ROWS) for each in (weight, bias)
    ]
    memory, config = ttnn.DRAM_MEMORY_CONFIG, None
    if form == "sharded":
        memory = shards("BLOCK", (2, 2), (32, 64))
        config = ttnn.LayerNormShardedMultiCoreProgramConfig(
            compute_with_storage_grid_size=(2, 2), subblock_w=1, block_h=1, block_w=2, inplace=False
        )
    result = getattr(ttnn, name)(
        up(x, memory_config=memory),
        residual_input_tensor=up(residual, memory_config=memory),
        weight=factors[0],
        bias=factors[1],
        epsilon=1e-3,
        program_config=config,
        memory_config=memory,
    )
    assert_close(result, torch_norm(name, x + residual, weight, bias), 0.008)


def test_rms_norm_in_two_halves():
    x, weight = randn(1, 1, 32, 128), randn(1, 128)
    x[..., 64:] *= 4
    halves = [up(half) for half in x.chunk(2, -1)]
    stats = ttnn.concat([ttnn.rms_norm_pre_all_gather(half) for half in halves], -1)
    folded = up(weight[:, :64].reshape(1, 1, 2, 32), layout=ROWS)
    result = ttnn.rms_norm_post_all_gather(halves[0], stats, weight=folded, epsilon=1e-5)
    assert_close(result, F.rms_norm(x, (128,), weight[0], 1e-5)[..., :64], 0.01)


def test_batch_and_group_norms():
    x, mean, weight, bias = randn(2, 64, 8, 8), randn(64), randn(64), randn(64)
    factors = {"running_mean": mean, "running_var": mean.abs(), "weight": weight, "bias": bias}
    result = ttnn.batch_norm(
        up(x), eps=0.1, **{name: up(each.reshape(1, 64, 1, 1)) for name, each in factors.items()}
    )
    assert_close(result, F.batch_norm(x, eps=0.1, **factors))
    pixels = x[:1].permute(0, 2, 3, 1).reshape(1, 1, 64, 64)
    sharded = up(pixels, layout=ROWS, memory_config=shards("HEIGHT", (1, 1), (64, 64)))
    result = ttnn.group_norm(
        sharded, num_groups=2, core_grid=ttnn.CoreGrid(y=1, x=1), memory_config=sharded.memory_config()
    )
    assert_close(down(result).reshape(1, 8, 8, 64).permute(0, 3, 1, 2), F.group_norm(x[:1], 2))


def test_layer_norm_in_two_halves():
    x, weight, bias = randn(1, 1, 32, 128) + 0.5, randn(128), randn(128)
    halves = [up(half) for half in x.chunk(2, -1)]
    stats = ttnn.concat([ttnn.layer_norm_pre_all_gather(half) for half in halves], -1)
    factors = {"weight": weight, "bias": bias}
    first = {name: up(each[:64].reshape(1, 1, 2, 32), layout=ROWS) for name, each in factors.items()}
    wanted = torch.nn.functional.layer_norm(x, (128,), eps=0.1, **factors)[..., :64]
    assert_close(ttnn.layer_norm_post_all_gather(halves[0], stats, epsilon=0.1, **first), wanted)
