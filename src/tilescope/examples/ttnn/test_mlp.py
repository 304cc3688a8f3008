"""An ordinary TT-NN test of a two-layer MLP. It misses its PCC, and one line is at fault."""

import pytest
import torch
import ttnn


@pytest.fixture
def device():
    device = ttnn.open_device(device_id=0)
    yield device
    ttnn.close_device(device)


def mlp(x, up, down):
    hidden = ttnn.linear(x, up, memory_config=ttnn.L1_MEMORY_CONFIG)
    hidden = ttnn.relu(hidden)
    grid = ttnn.CoreGrid(y=2, x=4)
    return ttnn.linear(hidden, down, core_grid=grid)


def test_mlp(device):
    torch.manual_seed(0)
    x = torch.randn(64, 128)
    up = torch.randn(128, 512) / 128**0.5
    down = torch.randn(512, 128) / 512**0.5
    expected = torch.relu(x @ up) @ down

    tiled = {"dtype": ttnn.bfloat16, "layout": ttnn.TILE_LAYOUT, "device": device}
    tt_x = ttnn.from_torch(x, **tiled)
    tt_up = ttnn.from_torch(up, **tiled)
    tt_down = ttnn.from_torch(down, **tiled)
    actual = ttnn.to_torch(mlp(tt_x, tt_up, tt_down)).float()

    pcc = torch.corrcoef(torch.stack([actual.flatten(), expected.flatten()]))[0, 1].item()
    assert pcc > 0.9999, f"PCC {pcc:.6f} is below 0.9999"
