"""Errors of the real ttnn in a program that runs with no card."""

from support.in_process import tilescope_json
from support.ttnn import ttnn_with_torch

PROGRAM = """
import torch, ttnn
device = ttnn.open_device(device_id=0)
def on_device(rows, columns, memory):
    values = torch.zeros(rows, columns)
    tiled = {"dtype": ttnn.bfloat16, "layout": ttnn.TILE_LAYOUT, "device": device}
    return ttnn.from_torch(values, **tiled, memory_config=memory)
try:
    ttnn.matmul(on_device(32, 64, None), on_device(96, 32, None))
except RuntimeError:
    pass
hoard = on_device(4096, 6144, ttnn.L1_MEMORY_CONFIG)
config = ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
    compute_with_storage_grid_size=(1, 1), in0_block_w=4, out_subblock_h=1, out_subblock_w=1,
    per_core_M=16, per_core_N=16, transpose_mcast=False, fused_activation=None,
)
ttnn.matmul(on_device(512, 128, None), on_device(128, 512, None), program_config=config)
"""


def test_a_clash_is_worked_out_with_its_tensor_and_a_caught_error_is_no_problem(tmp_path):
    ttnn_with_torch()
    (tmp_path / "clash.py").write_text(PROGRAM)
    tilescope_json(
        "run", "--json", "-q", "--toolchain", "ttnn-golden", "--", "python", "clash.py", cwd=tmp_path
    )

    status, result = tilescope_json("explain", "last", "--json")

    (problem,) = result["problems"]
    facts = problem["facts"]
    # The tensor has 24,576 tiles of 2,048 B, over 64 banks, at the top of L1.
    assert (status, problem["kind"], facts["l1_buffer_at"]) == (1, "cb-clash", 1_499_136 - 786_432)
    assert problem["short_by_bytes"] == facts["cb_end"] - facts["l1_buffer_at"]
    assert [each["per_bank"] for each in facts["in_the_way"]] == [786_432]
    assert "`hoard`" in problem["message"] and "overlap by" in problem["message"]
