"""A cold `tilescope compile` of MiniLM, against the same command of the last release, in turns.

It needs a clone with history, and installs numba, which that release used, into a scratch folder.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RELEASE = "13c8b4d"
ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "tilescope", "compile", "hf:Xenova/all-MiniLM-L6-v2", "--json"]
REPEATS = 3


def released_source(folder):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "src"]
    subprocess.run([*pip, "numba==0.68.1"], check=True)
    return folder / "src"


def timed(source, home):
    """Seconds by the clock, and of CPU time."""
    environment = os.environ | {"PYTHONPATH": str(source), "TILESCOPE_HOME": str(home)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    began, cpu_before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(COMMAND, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    sources = released_source(folder), ROOT / "src"
    # The first round is thrown away: it compiles the kernels and the bytecode.
    rounds = [[timed(source, folder / "home") for source in sources] for _ in range(REPEATS + 1)][1:]
    released, today = (min(times) for times in zip(*rounds, strict=True))
    print(f"By the clock: {today[0]:.2f} s against {released[0]:.2f} s, {today[0] / released[0]:.2f}")
    print(f"In CPU time: {today[1]:.2f} s against {released[1]:.2f} s, {today[1] / released[1]:.2f}")
