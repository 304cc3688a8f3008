"""Stands in for a script that uses PyBuda: it logs, and writes and deletes files, where PyBuda does.

Arguments: the op's cycles, then Python statements to run before the compile ends.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

NETLIST = """\
devices: {arch: wormhole_b0}
queues:
  x: {input: HOST, type: queue, entries: 1, grid_size: [1, 1], t: 1, mblock: [1, 1], ublock: [1, 1],
      df: Float16_b, target_device: 0, loc: dram, dram: [[0, 0x30000000]]}
graphs:
  fwd_0_0_temporal_epoch_0:
    target_device: 0
    input_count: 1
    exp_1: {type: exp, grid_loc: [0, 0], grid_size: [1, 1], inputs: [x], t: 1, mblock: [1, 1], ublock: [1, 1],
            buf_size_mb: 2, ublock_order: r, in_df: [Float16_b], out_df: Float16_b, intermed_df: Float16_b,
            acc_df: Float16_b, math_fidelity: HiFi3}
programs:
  - run_fwd_0:
    - execute: {graph_name: fwd_0_0_temporal_epoch_0}
"""


def log(message, level="INFO"):
    print(f"2024-07-01 10:00:00.000 | {level:8} | pybuda.compile:run:1 - {message}", file=sys.stderr)


def link(name, target):
    if name.is_symlink() or name.is_file():
        name.unlink()
    elif name.is_dir():
        shutil.rmtree(name)
    name.parent.mkdir(exist_ok=True)
    name.symlink_to(target)


build = Path(os.environ.get("PYBUDA_BUILD_DIR") or tempfile.mkdtemp(), "0123456789ab")
shutil.rmtree(build, ignore_errors=True)
build.mkdir(parents=True)
link(Path("tt_build/test_out"), build)
log(f"Pybuda output build directory for compiled artifacts: {build}")
log("Running compile stage buda_graph_pre_placer")
if os.environ.get("PYBUDA_DUMP_MIXED_PRECISION") == "1":
    report = Path.home() / "testify/ll-sw/net"
    report.mkdir(parents=True, exist_ok=True)
    settings = {"op_type": "exp", "epoch_type": 1, "output_df": 5, "math_fidelity": 3, "accumulate_df": 5}
    (report / "amp_settings.json").write_text(json.dumps({"exp_1": settings}))
log("Running compile stage balancer_pass")
log("Running Balancer with Policy: PolicyType::Ribbon")
if os.environ.get("PYBUDA_OP_PERF") == "1":
    rows = (
        f"name, type, epoch, grid, tiles, cycles, limiter_cycles\nexp_1, exp, 0,1x1, 1, {sys.argv[1]}, 9000\n"
    )
    Path("op_perf.csv").write_text(rows)
for statement in sys.argv[2:]:
    exec(statement)
(build / "net_netlist.yaml").write_text(NETLIST)
link(Path("net_netlist.yaml"), build / "net_netlist.yaml")
in_force = {name: text for name, text in os.environ.items() if name.startswith(("PYBUDA_", "TT_BACKEND_"))}
(build / "compile_and_runtime_config.json").write_text(json.dumps(in_force))
log("Running compile stage backend_golden_verify")
log("Running golden backend verify")
log("PCC (correct) got=0.9971, required=0.99", "DEBUG")
log("Tensors match on exp_1", "DEBUG")
