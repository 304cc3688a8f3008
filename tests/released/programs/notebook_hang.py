import tilescope as ts

script = {
    "PYBUDA_AMP_LIGHT": 1,
    "PYBUDA_DISABLE_FORK_JOIN_BUF": 1,
    "PYBUDA_ENABLE_AUTO_TRANSPOSE": 1,
    "TILESCOPE_MICROBATCH": 32,
}
bench = ts.Workbench("example:fork-join")
hung = bench.run(script)
print(hung.status, hung.message, sep="\n")

view = ts.Workbench.showing(hung)
view.tab = "Watcher"
ts.show(view)

blamed = ts.bisect(bench, good={}, bad=script, hang=True).knobs
blamed

fixed = bench.run({name: value for name, value in script.items() if name not in blamed})
fixed

LOG = "example:wormhole-hang"

report = ts.open(LOG)
report.part(ts.watcher.Finding)

ts.show(report)
