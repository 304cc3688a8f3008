"""What a tune gains, and what it costs. Run: python benchmarks/search.py [FLOOR...]

The cost is the CPU time of the whole command and its children, over that of a cold `tilescope compile`.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile

import psutil

MINILM = "hf:Xenova/all-MiniLM-L6-v2"


def timed(home, *arguments):
    """A command's JSON, and the CPU seconds of its process tree."""
    command = [sys.executable, "-m", "tilescope", *arguments, "--json"]
    before = sum(psutil.Process().cpu_times()[2:4])
    done = subprocess.run(command, stdout=subprocess.PIPE, env={**os.environ, "TILESCOPE_HOME": home})
    return json.loads(done.stdout), sum(psutil.Process().cpu_times()[2:4]) - before


def main(floors):
    kept = os.environ.get("TILESCOPE_HOME")
    with contextlib.nullcontext(kept) if kept else tempfile.TemporaryDirectory() as home:
        timed(home, "compile", "example:encoder")  # Compiles the kernels, which would flatter the ratio.
        _, cold_s = timed(home, "compile", MINILM)
        print(f"MiniLM 1x128, cold compile: {cold_s:.1f} s. Aims: 1.2x the best preset, under 40 compiles.")
        print("floor   PCC      unseen   inputs/s  margin  runs  cold compiles  best preset")
        for floor in floors:
            tuned, tune_s = timed(home, "tune", MINILM, "--min-pcc", floor, "--fresh")
            print(
                f"{floor:7} {tuned['pcc']:.5f}  {tuned['unseen_pcc']:.5f}  {tuned['inputs_per_s']:8,.0f}"
                f"  {tuned['speedup']:5.2f}x  {tuned['runs']:4}  {tune_s / cold_s:13.1f} ",
                tuned["best_preset"],
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:] or ["0.99", "0.998"])
