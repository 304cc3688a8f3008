import tilescope as ts

bench = ts.Workbench("example:mlp")
slow = bench.run()

columns = ["name", "grid", "limiter_cycles", "bound", "bottleneck"]
slow.ops[columns]

slowest = slow.ops.nlargest(1, "limiter_cycles")["name"].iloc[0]
wider = bench.run(TILESCOPE_OP_OVERRIDES={slowest: {"grid": "4x2"}})

print(f"{wider.inputs_per_s / slow.inputs_per_s:.2f} times the throughput")
wider.ops[columns]

sweep = ts.sweep(bench, {"PYBUDA_BALANCER_POLICY_TYPE": ["NLP", "Ribbon", "CNN", "MinimizeGrid"]})
sweep

bench.set(PYBUDA_BALANCER_POLICY_TYPE="Ribbon")
fast = bench.run()
bench.baseline, bench.colour_by = slow, "cycles"
ts.show(bench)

from IPython.display import display

PROFILE = None  # "generated/profiler/reports/.../ops_perf_results_....csv"

if PROFILE:
    profile = ts.open(PROFILE)
    longest = profile.ops.nlargest(10, "duration_us")
    display(longest[["name", "duration_us", "share_pct", "bound", "advice"]], ts.show(profile))
