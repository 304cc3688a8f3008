"""How fast a toggle answers, and how time and memory grow. Run: python benchmarks/toggles.py

Times are the worker's CPU time, so that a busy machine moves them little.
"""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import psutil

from tilescope.golden.examples import encoder
from tilescope.knobs import pybuda

MINILM = "hf:Xenova/all-MiniLM-L6-v2"
PLACEMENT_ONLY = {"PYBUDA_COMPILE_DEPTH": "generate_netlist"}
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


class Worker:
    def __init__(self, scratch):
        self.scratch = Path(scratch)
        command = [sys.executable, "-m", "tilescope.golden", "--serve"]
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.process, self.used_s, self.peak_bytes = psutil.Process(self.child.pid), 0.0, 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.child.communicate()

    def compile(self, model, knobs):
        """The CPU seconds since the last compile, or since the process began."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        request = {"model": model, "knobs": dict(pybuda.GOLDEN_PRESET.changed(knobs)), "min_pcc": -1}
        (folder / "run.json").write_text(json.dumps({"format": 1, "request": request}))
        print(json.dumps({"compile": str(folder)}), file=self.child.stdin, flush=True)
        for line in self.child.stdout:
            self.peak_bytes = max(self.peak_bytes, self.process.memory_info().rss)
            if line.startswith("\x1edone"):
                break
        self.summary = json.loads((folder / "files" / "golden.json").read_text())
        assert self.summary["status"] == "passed", self.summary["error"] or self.summary["findings"]
        before, self.used_s = self.used_s, sum(self.process.cpu_times()[:2])
        return self.used_s - before


def toggle_to_placement(scratch):
    with Worker(scratch) as worker:
        cold_s = worker.compile(MINILM, {})
        print(f"MiniLM 1x128, cold compile: {cold_s:.2f} s. To the new netlist and op_perf.csv (target 10%):")
        for toggle in TOGGLES:
            seconds = worker.compile(MINILM, toggle | PLACEMENT_ONLY)
            [(name, value)] = toggle.items()
            print(f"  {f'{name}={value}':42} {seconds:5.2f} s {seconds / cold_s:6.1%}")


def growth(scratch):
    print("Whole compiles of a narrow encoder, beyond what one layer costs (target: level for each op):")
    costs = []
    for layers in (1, 200 // OPS_PER_LAYER + 1, 2000 // OPS_PER_LAYER + 1):
        path = Path(scratch, f"layers{layers}.onnx")
        onnx.save(encoder(layers, width=128, tokens=64), path)
        with Worker(scratch) as worker:
            worker.compile("example:mlp", {})
            seconds = worker.compile(str(path), {})
            costs.append((len(worker.summary["ops"]), seconds, worker.peak_bytes))
    for cost in costs[1:]:
        ops, seconds, size = (value - base for value, base in zip(cost, costs[0], strict=True))
        print(f"  {cost[0]:5,} ops {1e3 * seconds / ops:6.1f} ms an op {size / ops / 1024:6.0f} KiB an op")


def many_toggles(scratch):
    choices = {
        "PYBUDA_AMP_LIGHT": (0, 1, 2, 3),
        "TILESCOPE_FIDELITY": ("LoFi", "HiFi2", "HiFi3", "HiFi4"),
        "PYBUDA_AMP_LEVEL": (0, 1),
        "PYBUDA_DISABLE_OP_FUSING": (None, 1),
        "PYBUDA_EXP_APPROX": (None, 1),
    }
    sizes = []
    with Worker(scratch) as worker:
        for values in itertools.islice(itertools.product(*choices.values()), 100):
            worker.compile("example:encoder", dict(zip(choices, values, strict=True)))
            sizes.append(worker.process.memory_info().rss / MIB)
    quarters = ", ".join(f"{statistics.median(sizes[start : start + 25]):.0f}" for start in range(0, 100, 25))
    print(f"Memory over 100 different settings of example:encoder, by quarter (target: flat): {quarters} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in (toggle_to_placement, growth, many_toggles):
            if not sys.argv[1:] or part.__name__ in sys.argv[1:]:
                part(folder)
