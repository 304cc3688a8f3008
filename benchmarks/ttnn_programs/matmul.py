"""A repeated ttnn.matmul, in turns with the same arithmetic called directly. Prints median CPU seconds."""

import json
import statistics
import time

import torch
import ttnn

from tilescope import numerics

SHAPES = [(128, 768, 768), (512, 1024, 1024), (32, 4096, 4096), (32, 256, 256)]
BLOCK_TILES = 2


def seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def measure(rows, inner, columns):
    a, b = torch.randn(rows, inner), torch.randn(inner, columns)
    left, right = (
        ttnn.from_torch(each, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device) for each in (a, b)
    )
    in0, in1 = (numerics.quantize(each.numpy(), "Float16_b") for each in (a, b))
    # The blocking is given, so that both sides are known to do the same arithmetic.
    config = ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(
        compute_with_storage_grid_size=(8, 8),
        in0_block_w=BLOCK_TILES,
        out_subblock_h=1,
        out_subblock_w=1,
        per_core_M=rows // 32,
        per_core_N=-(-columns // (64 * 32)),
        fuse_batch=True,
        mcast_in0=True,
    )
    compute = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi2)

    def through_ttnn():
        return ttnn.matmul(left, right, program_config=config, compute_kernel_config=compute)

    def direct():
        dest = numerics.matmul(in0, in1, "HiFi2", block_tiles=BLOCK_TILES)
        return numerics.pack(dest, "Float16_b"), a.numpy() @ b.numpy()

    assert (ttnn.to_torch(through_ttnn()).float().numpy() == direct()[0]).all()
    turns = [(seconds(through_ttnn), seconds(direct)) for _ in range(7)]
    return [statistics.median(each) for each in zip(*turns, strict=True)]


device = ttnn.open_device(device_id=0)
results = {" x ".join(map(str, shape)): measure(*shape) for shape in SHAPES}
ttnn.close_device(device)
print(json.dumps(results))
