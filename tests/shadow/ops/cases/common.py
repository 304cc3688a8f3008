"""What the cases share. They run in ttnn's Python, as a user's tests would."""

import pytest
import torch
import ttnn

DEVICE = ttnn.open_device(device_id=0, l1_small_size=32768)
ROWS, BFP8 = ttnn.ROW_MAJOR_LAYOUT, ttnn.bfloat8_b
PRECISE = ttnn.WormholeComputeKernelConfig(
    math_fidelity=ttnn.MathFidelity.HiFi4, math_approx_mode=False, fp32_dest_acc_en=True, packer_l1_acc=False
)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def pytest_unconfigure():
    ttnn.close_device(DEVICE)


def randn(*shape, scale=1.0):
    """Values that bf16 holds exactly."""
    return (torch.randn(*shape) * scale).bfloat16().float()


def up(tensor, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, **options):
    return ttnn.from_torch(tensor, dtype=dtype, layout=layout, device=DEVICE, **options)


def integers(values, dtype=ttnn.int32, layout=ROWS):
    return up(torch.as_tensor(values, dtype=torch.int32), dtype, layout)


def down(tensor):
    return ttnn.to_torch(tensor).double()


def cores(x, y):
    return ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(x - 1, y - 1))])


def shards(kind, grid, shape, buffer=ttnn.BufferType.L1):
    spec = ttnn.ShardSpec(cores(*grid), shape, ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(getattr(ttnn.TensorMemoryLayout, f"{kind}_SHARDED"), buffer, spec)


def error(tensor, wanted):
    got = tensor if isinstance(tensor, torch.Tensor) else down(tensor)
    assert got.shape == wanted.shape
    return float((got - wanted).norm() / wanted.double().norm())


def assert_close(tensor, wanted, most=0.006):
    assert error(tensor, wanted) <= most


def assert_equal(tensor, wanted):
    torch.testing.assert_close(down(tensor), wanted.double(), rtol=0, atol=0)


def refused(words):
    return pytest.raises(Exception, match=rf"check_\w+\.py:\d+.*{words}")
