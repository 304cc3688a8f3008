import tilescope as ts

bench = ts.Workbench("example:encoder")
bench.set(PYBUDA_AMP_LIGHT=3, PYBUDA_DISABLE_OP_FUSING=False, PYBUDA_DEFAULT_DF=None)
ts.widgets(bench, "PYBUDA_AMP_LEVEL", "PYBUDA_EXP_APPROX")  # ipywidgets, linked both ways with the editor
