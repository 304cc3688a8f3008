import tilescope as ts

bench = ts.Workbench("example:encoder")
before = bench.run()
after = bench.run(PYBUDA_AMP_LIGHT=3)  # for this run only; bench.set(...) keeps a knob

worst = after.ops.nsmallest(5, "pcc")
bench.select(worst["name"].iloc[0])  # every view follows
device, reference = bench.tensors()  # of the selected op
print(ts.compare(before, after))
