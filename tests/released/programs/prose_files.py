"""The calls on files and commands that the release's manual shows in its tables and sentences."""

import sys
from pathlib import Path

import numpy as np

import tilescope as ts
from tilescope import numerics, watcher
from tilescope.reports.l1 import holdings
from tilescope.reports.nvfuser import Propagation
from tilescope.reports.profiler import Profile

profile = ts.open("profile.csv", arch="p100")
columns = "name id op_id duration_us gap_us share_pct tflops flops_pct useful_pct "
columns += "dram_gb_per_s dram_pct bound section advice"
assert set(columns.split()) <= set(profile.ops.columns)
assert list(profile.ops["duration_us"]) == [1, 90, 3, 1] and profile.ops["out_format"].iloc[1] == "BFLOAT16"
assert len(profile.part(Profile).stacked("type")) == 2
assert len(ts.open("profile.csv", start_signpost="decode", end_signpost="end").ops) == 2
assert len(ts.open("profile.csv", like_tt_perf_report=True).ops) == 1
assert len(ts.open("profile.csv", ignore_signposts=True, merge_devices=False).ops) == 4

propagation = ts.open("CONSTRUCTED_shardings.log").part(Propagation)
assert len(propagation.table()) > 0 and len(propagation.explain("T2", fusion=1)) > 0
assert len(holdings(ts.open("attention.mlir"))) > 0

log = watcher.read("console.txt")
for name in [
    "records",
    "dumps",
    "kernels",
    "faults",
    "stacks",
    "rings",
    "buffers",
    "pauses",
    "links",
    "unread",
]:
    assert log.table(name).ndim == 2
assert len(log.table("faults")) == 1 and watcher.diagnose(log).verdict == "fault"
with Path("followed.log").open("w") as stream:
    stream.write(
        "Device 0 worker core(x= 0,y= 0) virtual(x=18,y=18): CWFW,W,W,W,W rmsg:D0G|BNT h_id:7 smsg:DDDD\n"
    )
follower = watcher.Follower("followed.log")
follower.poll()
assert len(follower.log.table("records")) == 1

x = np.ones((32, 32), np.float32)
assert (numerics.quantize(x, "Bfp8_b") == 1).all() and (numerics.pack(x, "Bfp8_b") == 1).all()
product = numerics.matmul(in0=x, in1=x, fidelity="HiFi4", fp32_dest=True, arch="blackhole")
assert (product == 32).all()
assert (numerics.elementwise(operation="add", in0=x, in1=x, fidelity="HiFi4", fp32_dest=False) == 2).all()
assert np.allclose(numerics.vector_unit(function="sqrt", x=4 * x, approximate=False), 2, rtol=0.01)
errors = numerics.compare(device=2 * np.eye(4), reference=np.eye(4))
assert np.allclose(
    [errors.pcc, errors.rel_rms, errors.gain, errors.non_finite, errors.masked], [1, 1, 2, 0, 0]
)

script = "import os; print('tilescope figure: size =', os.environ['SIZE'], 'B (lower is better)')"
bench = ts.Workbench(command=["python", "-c", script], toolchain="plain", python=sys.executable, cwd=".")
bench.approve()
assert bench.run(SIZE=3).figures["size"] == 3
found = ts.bisect(bench, good={"SIZE": 1}, bad={"SIZE": 9, "OTHER": 1}, fails_if="size>5")
assert dict(found.knobs) == {"SIZE": "9"} and found.failing.figures["size"] == 9
assert found.steps[0].run.figures["size"] == 1 and not ts.compare(found.steps[0].run, found.failing).texts
assert ts.Workbench(command="sh -c 'exit 3'").run(PYBUDA_AMP_LIGHT=3).status == "failed"
assert ts.Store().get("last").status == "failed"
