import tilescope as ts

bench = ts.Workbench("example:mlp", min_pcc=0.999)
ts.sweep(bench, {"PYBUDA_AMP_LIGHT": [None, 1, 2]}).table
ts.bisect(bench, good={}, bad={"PYBUDA_AMP_LIGHT": 2, "TILESCOPE_MICROBATCH": 8}).knobs
bench.run(ts.tune(bench).knobs)
ts.advise(bench).try_it(1)
