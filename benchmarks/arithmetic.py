"""Device arithmetic on MiniLM at 1x128, as a multiple of one thread of onnxruntime in float32.

Each figure is a whole verification with the weights prepared and the float32 reference at hand: every op is
executed and scored, and accuracy.json is written. The op-alone phase is off. Times are the best of several,
taken in turn with onnxruntime's so that both meet the same load.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["VECLIB_MAXIMUM_THREADS"] = "1"

import contextlib
import resource
import sys
import tempfile
import time
from pathlib import Path

import onnxruntime

from tilescope.accuracy.file import worst
from tilescope.golden.balancer import choose_target, place
from tilescope.golden.execution.accuracy import Execution
from tilescope.golden.execution.cache import Caches, RunCache
from tilescope.golden.frontend import Models
from tilescope.golden.importer import sources
from tilescope.knobs import KnobValues, pybuda

MODEL = "hf:Xenova/all-MiniLM-L6-v2"
SHAPES = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), (1, 128))
REPEATS = 7
CASES = [
    ("exact, LoFi", {"TILESCOPE_FIDELITY": "LoFi"}),
    ("exact, HiFi2", {"TILESCOPE_FIDELITY": "HiFi2"}),
    ("exact, HiFi3", {"TILESCOPE_FIDELITY": "HiFi3"}),
    ("exact, HiFi4", {"TILESCOPE_FIDELITY": "HiFi4"}),
    ("exact, HiFi4, Float32 dest", {"TILESCOPE_FIDELITY": "HiFi4", "TILESCOPE_FP32_DEST": 1}),
    ("preview", {"TILESCOPE_NUMERICS": "preview"}),
]
models, caches = Models(), Caches()


def knob_values(changes):
    return KnobValues(pybuda.GOLDEN_PRESET.changed({"TILESCOPE_OP_ALONE": 0, **changes}), pybuda.catalogue())


def verification(changes, files, threads=1):
    knobs = knob_values(changes)
    frontend, sample = models.open(MODEL, SHAPES, None, knobs)
    target = choose_target(knobs)
    placed = place(frontend.formatted(knobs, target.arch), knobs)
    inputs, cores = frontend.lowered(knobs).feed(sample.arrays), placed.footprints

    def run():
        os.environ["TILESCOPE_THREADS"] = str(threads)
        caches.results, caches.scores = RunCache(0), RunCache(0)
        with contextlib.redirect_stdout(None):
            execution = Execution(caches, placed.graph, inputs, sample.token, target.arch, knobs)
            return worst(execution.score(files, 0.99, cores).outputs.values())

    return run


def peer():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(sources.locate(MODEL).path, options, ["CPUExecutionProvider"])
    feed = dict(models.open(MODEL, SHAPES, None, knob_values({}))[1].arrays)
    return lambda: session.run(None, feed)


def best_times(works, clock):
    def timed(work):
        start = clock()
        work()
        return clock() - start

    rounds = [[timed(work) for work in works] for _ in range(REPEATS + 1)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def main(files):
    baseline = peer()
    print(f"{'CPU time, one thread':28}    ms  onnxruntime   ratio       PCC")
    for title, changes in CASES:
        run = verification(changes, files)
        ours, theirs = best_times([run, baseline], time.process_time)
        print(f"{title:28}{1e3 * ours:6.0f}{1e3 * theirs:13.1f}{ours / theirs:7.1f}x{run().pcc:10.5f}")
    for fidelity in ("LoFi", "HiFi4"):
        runs = [verification({"TILESCOPE_FIDELITY": fidelity}, files, threads) for threads in (1, 2)]
        one, two = best_times(runs, time.perf_counter)
        print(f"Two threads, {fidelity}: {one / two:.2f}x as fast as one (wall time on idle cores)")
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(f"Peak memory, onnxruntime's session included: {peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
