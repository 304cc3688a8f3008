import pytest
import torch
import torch.nn.functional as F
import ttnn
from common import BFP8, PRECISE, assert_close, assert_equal, down, error, randn, refused, shards, up

BLOCKS = {"in0_block_w": 2, "out_subblock_h": 1, "out_subblock_w": 1}
CONFIGS = {
    "1d": lambda **more: ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(
        compute_with_storage_grid_size=(2, 1),
        per_core_M=2,
        per_core_N=1,
        fuse_batch=True,
        mcast_in0=True,
        **BLOCKS,
        **more,
    ),
    "2d": lambda **more: ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
        compute_with_storage_grid_size=(2, 2),
        per_core_M=1,
        per_core_N=1,
        transpose_mcast=False,
        **BLOCKS,
        **more,
    ),
    "reuse": lambda: ttnn.MatmulMultiCoreReuseProgramConfig(
        compute_with_storage_grid_size=(2, 2), per_core_M=2, per_core_N=2, **BLOCKS
    ),
}


def whole(*shape):
    """Small whole numbers, whose products and sums every fidelity and dest holds exactly."""
    return torch.randint(-1, 2, shape).float()


@pytest.mark.parametrize("config", CONFIGS)
def test_matmul_in_each_program_config(config):
    a, b = whole(1, 1, 64, 256), whole(1, 1, 256, 64)
    assert_equal(ttnn.matmul(up(a), up(b), program_config=CONFIGS[config]()), a @ b)


def test_a_ring_of_cores():
    a, b = whole(1, 1, 32, 256), whole(1, 1, 256, 128)
    config = ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(
        compute_with_storage_grid_size=(4, 1),
        per_core_M=1,
        per_core_N=1,
        fuse_batch=True,
        mcast_in0=False,
        gather_in0=True,
        fused_activation=ttnn.UnaryWithParam(ttnn.UnaryOpType.SILU),
        **BLOCKS,
    )
    left, right, out = (shards("WIDTH", (4, 1), shape) for shape in ((32, 64), (256, 32), (32, 32)))
    operands = up(a, memory_config=left), up(b, memory_config=right)
    assert_close(ttnn.matmul(*operands, program_config=config, memory_config=out), F.silu(a @ b))


def test_a_config_without_a_fidelity_is_refused():
    with refused("Set math_fidelity"):
        config = ttnn.WormholeComputeKernelConfig(fp32_dest_acc_en=True)
        ttnn.matmul(up(whole(32, 32)), up(whole(32, 32)), compute_kernel_config=config)


def test_dram_sharded_matmul():
    a, b, bias = whole(1, 1, 32, 256), whole(256, 384), whole(1, 384)
    config = ttnn.MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig(
        in0_block_w=2, per_core_M=1, per_core_N=3
    )
    tt_a = up(a, memory_config=shards("WIDTH", (4, 1), (32, 64)))
    tt_b = up(b, memory_config=shards("WIDTH", (12, 1), (256, 32), ttnn.BufferType.DRAM))
    tt_bias = up(bias, memory_config=shards("WIDTH", (12, 1), (32, 32), ttnn.BufferType.DRAM))
    options = {"program_config": config, "memory_config": ttnn.L1_WIDTH_SHARDED_MEMORY_CONFIG}
    assert_equal(ttnn.linear(tt_a, tt_b, bias=tt_bias, **options), a @ b + bias)
    assert_equal(ttnn.matmul(tt_a, tt_b, **options), a @ b)


@pytest.mark.parametrize(
    ("left", "right"),
    [((70,), (70,)), ((5, 70), (70,)), ((70,), (70, 9)), ((2, 3, 5, 70), (70, 9)), ((3, 5, 70), (3, 70, 9))],
)
def test_shapes(left, right):
    a, b = whole(*left), whole(*right)
    assert_equal(ttnn.matmul(up(a), up(b)), a @ b)


def test_transposes():
    a, b = whole(70, 40), whole(50, 70)
    assert_equal(ttnn.matmul(up(a), up(b, BFP8), transpose_a=True, transpose_b=True), a.T @ b.T)


@pytest.mark.parametrize(
    ("weight", "bias"), [((64, 32), (32,)), ((64, 32), (40, 32)), ((2, 64, 32), (1, 32))]
)
def test_fused_and_separate_biases(weight, bias):
    a, b, c = whole(2, 40, 64), whole(*weight), whole(*bias)
    assert_equal(ttnn.linear(up(a), up(b), bias=up(c), activation="relu"), F.relu(a @ b + c))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(
    "name", ["gelu", "silu", "sigmoid", "tanh", "relu6", "hardsigmoid", "selu", "softplus", "relu"]
)
def test_activations(name, fused):
    a, b = randn(32, 64), randn(64, 32, scale=0.4)
    grid = ttnn.CoreGrid(y=1, x=1) if fused else None
    result = ttnn.linear(up(a), up(b), activation=name, core_grid=grid, compute_kernel_config=PRECISE)
    assert_close(result, getattr(F, name)(a @ b))


def test_a_fused_approximate_gelu_is_lossy():
    a, b = randn(64, 64, scale=0.3), torch.eye(64)
    results = [
        ttnn.matmul(
            up(a), up(b), compute_kernel_config=PRECISE, program_config=CONFIGS["2d"](fused_activation=each)
        )
        for each in (ttnn.UnaryWithParam(ttnn.UnaryOpType.GELU, flag) for flag in (0, 1))
    ]
    assert error(results[0], F.gelu(a)) < 0.003
    assert float((down(results[1]) - F.gelu(a)).abs().max()) == pytest.approx(0.023, abs=0.003)


def test_a_32_bit_dest_is_more_exact():
    a, b = randn(32, 2048), randn(2048, 32)
    narrow = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4)
    assert error(ttnn.matmul(up(a), up(b), compute_kernel_config=narrow), a @ b) > 0.02
    assert error(ttnn.matmul(up(a), up(b), compute_kernel_config=PRECISE), a @ b) < 0.002


def test_addmm_and_minimal_matmul():
    a, b, c = whole(32, 64), whole(64, 32), whole(32, 32)
    assert_equal(
        ttnn.addmm(up(c), up(a), up(b), alpha=2.0, beta=0.5), torch.addmm(c, a, b, alpha=2, beta=0.5)
    )
    assert_equal(ttnn.experimental.minimal_matmul(up(a), up(b), bias_tensor=up(c[:1])), a @ b + c[:1])
