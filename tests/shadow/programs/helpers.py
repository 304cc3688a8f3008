"""Shared by the programs here, which run under pytest in ttnn's Python and know nothing of Tilescope."""

import pytest
import torch
import ttnn


@pytest.fixture(scope="module")
def device():
    opened = ttnn.open_device(device_id=0, l1_small_size=16384, num_command_queues=2)
    yield opened
    ttnn.close_device(opened)


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def whole(*shape, seed=0):
    """Small whole numbers, which every format holds and adds exactly."""
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(seed)).float()


def put(values, device, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, **options):
    return ttnn.from_torch(values, dtype=dtype, layout=layout, device=device, **options)


def get(tensor, **options):
    return ttnn.to_torch(tensor, **options).float()


def cores(x, y):
    return ttnn.CoreGrid(x=x, y=y)
