"""The calls on the golden device that the release's manual shows in its tables and sentences."""

from pathlib import Path

import pandas as pd

import tilescope as ts
import tilescope.netlist
from tilescope.constraints import query_for_op
from tilescope.reports.l1 import holdings

bench = ts.Workbench(
    "example:mlp",
    knobs={"PYBUDA_EXP_APPROX": 1},
    inputs=None,
    shapes={},
    min_pcc=0.9,
    timeout_s=600,
    home="kept",
)
bench.reset("PYBUDA_EXP_APPROX")
assert "PYBUDA_EXP_APPROX" not in bench.knobs
before = bench.run()
after = bench.run(PYBUDA_AMP_LIGHT=1, PYBUDA_RIBBON2=1)
assert (bench.current, bench.baseline, len(bench.runs)) == (after, before, 2)

assert before.status == "passed" and f"{before.status}" == "passed" and not before.message
assert 0.9 < after.pcc < before.pcc <= 1 and before.inputs_per_s > 0
assert after.figures["pcc"] == after.pcc and after.knobs["PYBUDA_AMP_LIGHT"] == "1"
assert after.ignored_knobs == ["PYBUDA_RIBBON2"]
assert ts.Store("kept").get(1).folder == before.folder and ts.Store("kept").get("last").pcc == after.pcc

columns = "name type device epoch cores cycles duration_us flops_pct bound l1_bytes out_format fidelity pcc "
columns += "rel_rms gain non_finite masked pcc_alone rel_rms_alone gain_alone legal_grids l1_buffers "
columns += "limiter_cycles bottleneck grid origin in_shapes weight_format"
assert set(columns.split()) <= set(after.ops.columns)
assert {"device", "epoch", "x", "y", "op"} <= set(after.cores.columns)
first = before.ops.iloc[0]
assert (first["name"], first["type"], first["out_format"]) == ("matmul_0", "matmul", "Float16_b")
assert isinstance(first["grid"], str) and isinstance(first["fidelity"], str)

core = after.cores.iloc[-1]
bench.select(core["op"])
assert (bench.op, bench.device, bench.epoch) == (core["op"], core["device"], core["epoch"])
bench.core = (int(core["x"]), int(core["y"]))
assert bench.core == (core["x"], core["y"]) and not bench.dump
device, reference = after.tensors(bench.op)
assert device.shape == reference.shape

report = ts.open(after.folder / "files")
assert isinstance(report, ts.Report) and list(report.ops["name"]) == list(after.report.ops["name"])
assert len(report.cores) == len(after.cores) and report.verdict == "passed"
assert report.figures["pcc"].value == after.pcc and report.figures["pcc"].basis == "simulated"
assert report.basis["cycles"] == "estimated"
assert all(isinstance(text, str) for text in [*report.findings, *report.warnings])
assert all(isinstance(table, pd.DataFrame) for table in report.tables.values())
assert len(holdings(report)) > 0
query, assumed = query_for_op(report, "matmul_0")
assert query.op in ("matmul", "linear")

difference = ts.compare(before, after.folder)
assert len(difference.knobs) == 2 and len(difference.figures) and len(difference.ops)

(path,) = (after.folder / "files").glob("*_netlist.yaml")
assert tilescope.netlist.simulate(tilescope.netlist.read_netlist(path)).cycles_per_input > 0

ts.save_report(bench, "report.html")
bench.export("runs.zip")
bench.share("view")
assert "matmul_0" in Path("report.html").read_text() and Path("view/view.ipynb").is_file()
other = ts.Workbench(home="other")
other.open("runs.zip")
assert (other.current.pcc, other.op) == (after.pcc, bench.op)

sweep = ts.sweep(bench, {"PYBUDA_AMP_LIGHT": [None, 1]}, wait=False)
assert sweep.progress is not None and len(sweep.result().table) == 2
sweep.cancel()
bench.start(PYBUDA_AMP_LIGHT=2)
bench.cancel()
bench.close()

try:
    ts.open("no-such-file")
except ts.InputError as error:
    assert isinstance(error, ts.TilescopeError) and issubclass(ts.SetupError, ts.TilescopeError)
else:
    raise AssertionError("A missing file was opened.")
