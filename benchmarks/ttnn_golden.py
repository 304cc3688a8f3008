"""What it costs to give a TT-NN program its values. Name the parts to run, or none for all.

Targets, in CPU time on one thread: a matmul whose configuration has been seen takes at most 1.5x the same
`tilescope.numerics` call plus its float32 reference; a small op adds at most 3 ms to what the mock takes; a
BERT-base at 1 x 128 takes at most 40x its torch float32 forward; memory is flat over 1,000 decode steps.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import llvmlite

from tilescope.shadow.settings import ShadowSettings, hook_environment
from tilescope.ttnn_env import programs

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TILESCOPE_THREADS"), "1")


def run(program, *, hooked=True):
    installation = programs.find()
    with (
        programs.environment(installation, "wormhole_b0") as environment,
        tempfile.TemporaryDirectory() as name,
    ):
        folder, environment = Path(name), {**environment, **ONE_THREAD}
        if hooked:
            (folder / "llvmlite").symlink_to(Path(llvmlite.__file__).parent)
            environment = hook_environment(ShadowSettings(name, libraries=(name,)), environment, folder)
        command = [installation.python, Path(__file__).absolute().parent / "ttnn_programs" / program]
        printed = subprocess.check_output(command, env=environment, cwd=folder, text=True)
    return json.loads(next(line for line in printed.splitlines() if line.startswith("{")))


def matmul():
    for shape, (through_ttnn, direct) in run("matmul.py").items():
        print(f"matmul {shape}: {1e3 * through_ttnn:.1f} ms, {through_ttnn / direct:.2f}x the direct call")


def small_ops():
    mock = run("small_ops.py", hooked=False)
    for op, seconds in run("small_ops.py").items():
        print(f"{op}, 32 x 1024: {1e3 * (seconds - mock[op]):.2f} ms over the mock's {1e3 * mock[op]:.2f} ms")


def bert():
    result = run("bert.py")
    torch_s, (first_s, *later_s) = min(result["torch_s"]), result["ttnn_s"]
    print(f"BERT-base: torch {torch_s:.2f} s; the result is {result['error']:.1%} from it")
    steps = {"first pass": first_s, "later pass": min(later_s), "loading the weights": result["load_s"]}
    for name, seconds in steps.items():
        print(f"  {name}: {seconds:.2f} s, {seconds / torch_s:.1f}x")


def decode():
    result = run("decode.py")
    print("resident MB at each 100th decode step:", *(f"{each:.1f}" for each in result["resident_mb"]))
    print(f"deallocating a shadow of {result['held_mb']:.0f} MB frees {result['released_mb']:.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (matmul, small_ops, bert, decode)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
