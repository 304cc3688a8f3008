import tilescope as ts

bench = ts.Workbench("example:encoder", knobs={"PYBUDA_DEFAULT_DF": "Bfp8_b"}, min_pcc=0.998)
failing = bench.run()
print(failing.status, *failing.report.findings, sep="\n")

columns = ["name", "origin", "in_shapes", "rel_rms_alone", "gain_alone"]
ranked = failing.ops.nlargest(6, "rel_rms_alone")
ranked[columns]

import pandas as pd

culprits = list(ranked["name"].head(3))
fixes = {
    "highest fidelity": {"fidelity": "HiFi4"},
    "16-bit output": {"out_format": "Float16_b"},
    "32-bit dest": {"fp32_dest": True},
}
runs = {"as it was": failing}
for title, fix in fixes.items():
    runs[title] = bench.run(TILESCOPE_OP_OVERRIDES=dict.fromkeys(culprits, fix))

pd.DataFrame(
    [(title, run.status, run.pcc, run.inputs_per_s) for title, run in runs.items()],
    columns=["fix", "status", "pcc", "inputs_per_s"],
)

fixed = runs["32-bit dest"]
fixed.ops.set_index("name").loc[culprits, ["rel_rms_alone", "gain_alone"]]

bench.adopt(fixed)
bench.baseline = failing
bench.select(culprits[0])
bench.tab, bench.colour_by = "Precision", "error"
ts.show(bench)
