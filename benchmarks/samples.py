"""What threads and samples do to the time and memory of a compile. Run: python benchmarks/samples.py [MODEL]

Each figure is a ratio within one run. Those of threads are wall-clock times, and need two idle cores.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As in the golden device's own process.

from tilescope.golden import stages
from tilescope.golden.driver import GoldenDevice
from tilescope.golden.execution.accuracy import score_samples
from tilescope.golden.execution.cache import Caches
from tilescope.golden.importer import text
from tilescope.knobs import pybuda

MODEL = sys.argv[1] if sys.argv[1:] else "hf:Xenova/all-MiniLM-L6-v2"
SENTENCES = Path(text.__file__).with_name("sample_text.txt").read_text().splitlines()
SAMPLES = (1, 2, 6, 14)
REPEATS = 5


def run_folder(root, samples, **knobs):
    """With no samples, the model gets its default input."""
    folder = Path(tempfile.mkdtemp(dir=root))
    request = {"model": MODEL, "knobs": dict(pybuda.GOLDEN_PRESET.changed(knobs))}
    if samples:
        request["text"] = str(folder / "sample.txt")
        Path(request["text"]).write_text("\n".join(SENTENCES[:samples]))
    (folder / "files").mkdir()
    (folder / "run.json").write_text(json.dumps({"format": 1, "request": request}))
    return folder


def scoring_s(job, threads):
    """The device's arithmetic, the reference and the scores, with nothing remembered."""
    os.environ["TILESCOPE_THREADS"], job.caches = str(threads), Caches()
    start = time.perf_counter()
    score_samples(job.executions(), len(job.samples), job.files, 0.99, job.placed.footprints)
    return time.perf_counter() - start


def threads(root):
    print("Scoring on two threads against one. Aim: 1.6x.")
    device = GoldenDevice()
    for title, samples, knobs in (
        ("the default input", 0, {}),
        ("the same, without the op-alone pass", 0, {"TILESCOPE_OP_ALONE": 0}),
        ("four lines of text", 4, {}),
    ):
        job = stages.Compile(run_folder(root, samples, **knobs), device.models, Caches(), lambda: None)
        with contextlib.redirect_stdout(None):
            for stage in stages.STAGES[:-1]:
                stage.run(job)
            one, two = map(
                min, zip(*((scoring_s(job, 1), scoring_s(job, 2)) for _ in range(REPEATS)), strict=True)
            )
        print(f"  {title:38}{one:6.2f} s {two:6.2f} s {one / two:6.2f}x", flush=True)


def cold_compile(folder):
    """Its CPU seconds and its peak memory in MiB."""
    child = subprocess.Popen([sys.executable, "-m", "tilescope.golden", folder], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return used.ru_utime + used.ru_stime, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def samples(root):
    print(
        "A cold compile by its number of samples. Aims: the same time for each added sample, and flat memory."
    )
    os.environ["TILESCOPE_THREADS"], before = "1", None
    cold_compile(run_folder(root, 1))  # It fills the caches on disk.
    results = {count: cold_compile(run_folder(root, count)) for count in SAMPLES}
    for count, (cpu_s, peak_mib) in results.items():
        each = f"{(cpu_s - results[before][0]) / (count - before):6.2f} s for each added" if before else ""
        print(
            f"  {count:3} {cpu_s:7.1f} s of CPU {peak_mib:6.0f} MiB {peak_mib / results[1][1]:5.2f}x {each}"
        )
        before = count


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        samples(scratch)  # First, since a child starts with the peak memory of its parent.
        threads(scratch)
