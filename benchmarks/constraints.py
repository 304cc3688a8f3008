"""A warm query through Tilescope, against the same calls made directly in ttnn's own process.

Target: at most 1.5x, in CPU time; for Tilescope, the parent's and the child's together. The sides take short
turns, so that they share the machine's load, and each is charged its median turn.

A query that is new finds its kernels built, but no answer in Tilescope's cache and no program in ttnn's.
A repeated one finds both.
"""

import itertools
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tilescope.constraints import Ttnn
from tilescope.ttnn_env import mock_device

PASSES, REPEATS = 21, 5
CONFIG = {
    "compute_with_storage_grid_size": [8, 8],
    **{"in0_block_w": 4, "out_subblock_h": 2, "out_subblock_w": 2, "per_core_M": 4, "per_core_N": 4},
}
TENSOR = {"shape": [1024, 1024]}
QUERIES = {
    "relu": {"inputs": [TENSOR]},
    "add": {"inputs": [TENSOR] * 2},
    "layer_norm": {"inputs": [TENSOR]},
    "matmul": {
        "inputs": [TENSOR] * 2,
        "program_config": {"type": "MatmulMultiCoreReuseMultiCastProgramConfig", **CONFIG},
    },
}

# Written as a user would, and sharing no code with Tilescope's child.
DIRECT = """
import json, os, sys, time
results = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)
import ttnn
graph, device = ttnn._ttnn.graph, ttnn.open_device(device_id=0)

def ask(op, count, config, is_new):
    if is_new:
        device.clear_program_cache()
    tensor = ttnn.Shape([1024, 1024]), ttnn.bfloat16, ttnn.TILE_LAYOUT, device, ttnn.DRAM_MEMORY_CONFIG
    inputs = [ttnn.allocate_tensor_on_device(*tensor) for _ in range(count)]
    options = {"memory_config": ttnn.L1_MEMORY_CONFIG}
    if config:
        kind = ttnn.MatmulMultiCoreReuseMultiCastProgramConfig
        options["program_config"] = kind(transpose_mcast=False, **config)
    graph.begin_graph_capture(graph.RunMode.NO_DISPATCH)
    getattr(ttnn, op)(*inputs, **options)
    usage = graph.extract_resource_usage_per_core(graph.end_graph_capture())
    getattr(ttnn, op)(*inputs, **options)
    return usage.peak_cb + usage.peak_dataflow_buffer + usage.peak_scratchpad

for line in sys.stdin:
    op, count, config, is_new, repeats = json.loads(line)
    if config:
        config["compute_with_storage_grid_size"] = ttnn.CoreCoord(*config["compute_with_storage_grid_size"])
    began = time.process_time()
    answers = [ask(op, count, config, is_new) for _ in range(repeats)]
    print(json.dumps([time.process_time() - began, answers[-1]]), file=results)
"""


def cpu_s(pid):
    """From the process's own CPU clock, which is far finer than the ticks that psutil reads."""
    return time.process_time() + time.clock_gettime((~pid << 3) | 2)


def main():
    with Ttnn(cache=False) as ttnn, Ttnn() as cached, tempfile.TemporaryDirectory() as folder:
        ttnn.chip()
        (child,) = psutil.Process().children()
        environment = mock_device.prepare(ttnn.installation, "wormhole_b0", Path(folder))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            [ttnn.installation.python, "-c", DIRECT], env=environment, cwd=folder, text=True, **pipes
        ) as direct:
            print(f"{'op':12}{'query':10}{'direct ms':>10}{'Tilescope ms':>14}{'ratio':>7}")
            for (op, fields), is_new in itertools.product(QUERIES.items(), (True, False)):
                query, session = {"op": op, "output_memory": "l1", **fields}, ttnn if is_new else cached
                request = [op, len(fields["inputs"]), CONFIG if op == "matmul" else None, is_new, REPEATS]
                passes = []
                for _ in range(PASSES):
                    print(json.dumps(request), file=direct.stdin, flush=True)
                    direct_s, cb_peak = json.loads(direct.stdout.readline())
                    began = cpu_s(child.pid)
                    assert all(session.ask(query).cb_peak == cb_peak for _ in range(REPEATS))
                    passes.append([direct_s, cpu_s(child.pid) - began])
                theirs, ours = (1000 * statistics.median(s) / REPEATS for s in zip(*passes, strict=True))
                kind = "new" if is_new else "repeated"
                print(f"{op:12}{kind:10}{theirs:10.2f}{ours:14.2f}{ours / theirs:7.2f}")
    print("Target: a ratio of at most 1.5")


if __name__ == "__main__":
    main()
