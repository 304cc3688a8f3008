"""The nearest legal value of each shard and matmul rule, and the real ttnn's word on it."""

from unittest.mock import Mock

import pytest
from support.failures import problems
from support.ttnn import real_ttnn

import tilescope as ts
from tilescope.ttnn_env import install

RULES = {
    "Physical shard shape (48, 70) must be tile {32, 32} sized!": "(64, 96)",
    "Number of shards along width 11 must not exceed number of cores 8": "width multiplied by 2",
    "Number of shards along height 9 must not exceed number of rows 4 for row major orientation!": "by 3 is",
    "Shard width 64 must match physical width 160 for height sharded": "width to 160",
    "Kt (24) must be divisible by in0_block_w (5)": "in0_block_w=4`",
    "shard_shape[1] / in0_tile.get_width() (6) must be divisible by in0_block_w (4)": "in0_block_w=3`",
    "out_subblock_w 3 times out_subblock_h 4 needs to be at most 8 to fit": "w=3` and `out_subblock_h=2",
    "out_block_h (10) must be divisible by out_subblock_h (4)": "out_subblock_h=2`",
    "Num output blocks along x (17) must be smaller than or equal to the number of columns "
    "in compute grid (8)!": "`per_core_N` by 3",
    "Number of blocks exceeds number of cores: 20 blocks > 16 cores": "`per_core_N` by 2",
    "compute_with_storage_grid_size (13, 4) must fit within device grid (8, 8)": "=(8, 4)",
    "per_core_M (3) must equal shard_shape[0] / in0_tile.get_height() (2)": "per_core_M=2`",
    "out_subblock_w (1) must equal per_core_N (3) or out_subblock_h (2) must be 1": "out_subblock_h=1`",
}


@pytest.mark.parametrize(("message", "value"), RULES.items())
def test_the_nearest_legal_value(message, value):
    (problem,) = problems(message)

    assert problem["kind"] == "validation" and value in problem["remedies"][0]
    assert "ttnn" not in problem["remedies"][0]


def test_ttnn_confirms_each_but_not_a_rule_that_it_would_not_have_raised():
    real_ttnn()
    untrue = "Kt (24) must be divisible by in0_block_w (6)"
    messages = [*RULES, untrue]

    found = [ts.explain("\n".join(some)).problems for some in (messages[:7], messages[7:])]

    unconfirmed = [
        row.quote for table in found for row in table.itertuples() if "by ttnn" not in row.remedies[0]
    ]
    assert unconfirmed == [untrue]


def test_without_ttnn_the_value_stands_unconfirmed(monkeypatch):
    monkeypatch.setattr(install, "find", Mock(side_effect=ts.SetupError("ttnn is not set up.")))

    (remedy,) = ts.explain("Kt (24) must be divisible by in0_block_w (5)").problems["remedies"][0]

    assert remedy.endswith("[Basis: the rule, worked out]")
