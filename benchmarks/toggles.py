"""How fast a toggle answers, and how time and memory grow. Run: python benchmarks/toggles.py [PART...]

A toggle is timed by the clock, as a user waits for it, so it wants an idle machine. Growth is in CPU time.
"""

import itertools
import random
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import onnx
import psutil

import tilescope as ts
from tilescope.golden.importer.examples import encoder

MINILM = "hf:Xenova/all-MiniLM-L6-v2"
TOGGLES = [
    {"PYBUDA_AMP_LIGHT": 3},
    {"PYBUDA_AMP_LEVEL": 1},
    {"TILESCOPE_FIDELITY": "HiFi4"},
    {"PYBUDA_DISABLE_OP_FUSING": 1},
    {"PYBUDA_DISABLE_STABLE_SOFTMAX": 1},
    {"PYBUDA_BALANCER_POLICY_TYPE": "Ribbon"},
    {"PYBUDA_NLP_MANUAL_TARGET": 80_000},
]
OPS_PER_LAYER = 26
MIB = 2**20


def workbench(model, home):
    bench = ts.Workbench(model, home=home, min_pcc=-1)
    bench.run_on_change = True
    return bench


def cpu_s(bench):
    """Of this process and the worker together."""
    return time.process_time() + sum(psutil.Process(bench.worker.pid).cpu_times()[:2])


def toggle(bench, knobs):
    """Clock and CPU seconds from a change of knobs until the new run's grid and op-perf table are on show."""
    before, shown, ends = bench.current, threading.Event(), []

    def look(_):
        if bench.current != before and len(bench.report.cores) and bench.ops["limiter_cycles"].notna().any():
            ends.append((time.perf_counter(), cpu_s(bench)))
            shown.set()

    watcher = bench.param.watch(look, "report")
    began = time.perf_counter(), cpu_s(bench)
    bench.knobs = bench.preset.changed(knobs)
    assert shown.wait(60), bench.error
    bench.param.unwatch(watcher)
    while bench.job is not None:
        time.sleep(0.05)
    return [end - start for end, start in zip(ends[0], began, strict=True)]


def toggle_to_placement(home):
    # A first compile, thrown away, leaves the model downloaded and the kernels compiled.
    for _ in range(2):
        bench = workbench(MINILM, home)
        began, began_cpu_s = time.perf_counter(), time.process_time()
        assert bench.run().status == "passed"
        cold_s, cold_cpu_s = time.perf_counter() - began, cpu_s(bench) - began_cpu_s
    print(f"MiniLM 1x128, cold compile: {cold_s:.2f} s, {cold_cpu_s:.2f} s of CPU.")
    print("From a toggle to the new grid and op-perf table in the workbench (target: at most 20% of that):")
    for knobs in TOGGLES:
        [(name, value)] = knobs.items()
        clock, cpu = toggle(bench, knobs)
        print(f"  {f'{name}={value}':38} {clock:5.2f} s {clock / cold_s:6.1%}   CPU {cpu / cold_cpu_s:6.1%}")
    bench.close()


def compile_cost(path, home):
    """Ops, peak bytes, and CPU seconds: the worker's in user code and in the kernel, and the workbench's."""
    bench = workbench("example:mlp", home)
    bench.run()  # Loads the worker's code.
    bench.target, worker = str(path), psutil.Process(bench.worker.pid)
    began = *worker.cpu_times()[:2], time.process_time()
    job, peak_bytes = bench.start(), 0
    while bench.job is not None:
        peak_bytes = max(peak_bytes, worker.memory_info().rss)
        time.sleep(0.02)
    ended = *worker.cpu_times()[:2], time.process_time()
    bench.close()
    return len(job.result().ops), peak_bytes, *(end - start for end, start in zip(ended, began, strict=True))


def growth(home):
    print("Whole compiles of a narrow encoder, for each op beyond one layer's (target: level). Median of 5:")
    print("    ops   KiB  compiler ms  kernel ms  workbench ms  total ms")
    costs = []
    for layers in (1, *(ops // OPS_PER_LAYER + 1 for ops in (200, 1000, 2000))):
        path = Path(home, f"layers{layers}.onnx")
        onnx.save(encoder(layers, width=128, tokens=64), path)
        tries = [compile_cost(path, home) for _ in range(5)]
        costs.append([statistics.median(each) for each in zip(*tries, strict=True)])
    for cost in costs[1:]:
        ops, size, *seconds = (value - base for value, base in zip(cost, costs[0], strict=True))
        own, kernel, shown = (1e3 * each / ops for each in seconds)
        print(
            f"  {cost[0]:5,}{size / ops / 1024:6.0f}{own:13.2f}{kernel:11.2f}{shown:14.2f}"
            f"{own + kernel + shown:10.2f}"
        )


def many_toggles(home, amount=100):
    choices = {
        "PYBUDA_AMP_LIGHT": (0, 1, 2, 3),
        "TILESCOPE_FIDELITY": ("LoFi", "HiFi2", "HiFi3", "HiFi4"),
        "PYBUDA_AMP_LEVEL": (0, 1),
        "PYBUDA_DISABLE_OP_FUSING": (None, 1),
        "PYBUDA_EXP_APPROX": (None, 1),
        "PYBUDA_BALANCER_POLICY_TYPE": ("NLP", "Ribbon", "CNN"),
    }
    bench, sizes = workbench("example:encoder", home), []
    # Shuffled, so that every stretch asks as much of the caches as any other.
    for values in random.Random(0).sample(list(itertools.product(*choices.values())), amount):
        bench.run(dict(zip(choices, values, strict=True)))
        sizes.append([psutil.Process(pid).memory_info().rss / MIB for pid in (bench.worker.pid, None)])
    bench.close()
    print(f"Memory over {amount} different settings of example:encoder, by tenth (target: flat), in MiB:")
    for label, series in zip(("worker", "workbench"), zip(*sizes, strict=True), strict=True):
        tenths = (statistics.median(series[at : at + amount // 10]) for at in range(0, amount, amount // 10))
        print(f"  {label:10}", *(f"{size:5.0f}" for size in tenths))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in (toggle_to_placement, growth, many_toggles):
            if not sys.argv[1:] or part.__name__ in sys.argv[1:]:
                part(folder)
