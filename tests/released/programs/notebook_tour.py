import tilescope as ts

bench = ts.Workbench("example:encoder")
before = bench.run()
ts.show(bench)

bench.set(PYBUDA_AMP_LIGHT=3)
after = bench.run()
ts.compare(before, after)

worst = after.ops.nlargest(5, "rel_rms_alone")
worst[["name", "grid", "weight_format", "fidelity", "rel_rms_alone"]]

bench.select(worst["name"].iloc[0])
bench.tab, bench.colour_by = "Precision", "error"

ts.save_report(bench, "tour-report.html")
