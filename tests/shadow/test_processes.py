"""How the runtime starts in a command's processes, and what it leaves when they end badly."""

import json
import os
import subprocess
import sys

from support.shadow import run_program

from tilescope.shadow.settings import ShadowSettings, hook_environment

START = """
import os, subprocess, sys, torch, ttnn
device = ttnn.open_device(device_id=0)
x = ttnn.from_torch(torch.full((32, 32), 1.5), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
print("sum", ttnn.to_torch(x + x)[0, 0].item(), flush=True)
"""
PARENT = """
import subprocess, sys
sys.exit(7 if subprocess.run([sys.executable, "child.py"]).returncode == -9 else 1)
"""
KILLED_IN_AN_OP = """
from tilescope.shadow.call import GOLDEN, model
model("ttnn.relu", label=GOLDEN)(lambda call: os.kill(os.getpid(), 9))
ttnn.relu(x)
"""


def test_a_child_that_is_killed_in_an_op_leaves_all_before_it(tmp_path):
    """This also runs on Blackhole, with ttnn's slow runtime, and with the llvmlite that Tilescope lends."""
    (tmp_path / "parent.py").write_text(PARENT)
    own_llvmlite = "import llvmlite; print('llvmlite is', llvmlite.__version__, flush=True)"
    (tmp_path / "child.py").write_text(START + own_llvmlite + KILLED_IN_AN_OP)
    old = tmp_path / "packages"
    for name, text in {
        "llvmlite/__init__.py": "__version__ = '0.40.0'",
        "llvmlite-0.40.0.dist-info/METADATA": "Name: llvmlite\nVersion: 0.40.0\n",
    }.items():
        (old / name).parent.mkdir(parents=True)
        (old / name).write_text(text)
    variables = {
        "TTNN_CONFIG_OVERRIDES": json.dumps({"enable_fast_runtime_mode": False}),
        "PYTHONPATH": str(old),
    }
    run = run_program(["parent.py"], tmp_path, "blackhole", variables)
    assert run.status == 7, run.output
    assert "sum 3.0" in run.output and "llvmlite is 0.40.0" in run.output
    assert run.of_kind("device")[0]["arch"] == "blackhole"
    assert [each["op"] for each in run.ops()] == ["ttnn.from_torch", "ttnn.add", "ttnn.to_torch"]
    assert run.of_kind("enter")[-1]["op"] == "ttnn.relu" and not run.of_kind("end")
    assert len(run.of_kind("start")) == 1


def plain_python(tmp_path, code, **variables):
    environment = hook_environment(
        ShadowSettings(str(tmp_path / "files")), {**os.environ, **variables}, tmp_path
    )
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


def test_a_python_without_ttnn_is_left_alone_and_runs_its_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("OWN = True")
    code = "import sys, sitecustomize; print(sitecustomize.OWN, 'tilescope' in sys.modules); import ttnn"
    done = plain_python(tmp_path, code, PYTHONPATH=str(tmp_path))
    assert done.stdout == "True False\n"
    assert "No module named 'ttnn'" in done.stderr
    assert not (tmp_path / "files").exists()


def test_ttnn_is_not_imported_where_it_could_open_a_card(tmp_path):
    (tmp_path / "ttnn").mkdir()
    (tmp_path / "ttnn/__init__.py").write_text("print('imported')")
    done = plain_python(tmp_path, "import ttnn", PYTHONPATH=str(tmp_path), TT_METAL_MOCK_CLUSTER_DESC_PATH="")
    assert (done.returncode, done.stdout) == (1, "")
    assert "only on the mock device" in done.stderr and "Traceback" not in done.stderr


FORKS_AND_ESCAPES = """
import multiprocessing, os, subprocess, sys, torch, ttnn

def multiply(inner):
    device = ttnn.open_device(device_id=0)
    a, b = (
        ttnn.from_torch(torch.ones(shape), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
        for shape in ((32, inner), (inner, 32))
    )
    print("product", ttnn.to_torch(a @ b)[0, 0].item(), flush=True)

children = [multiprocessing.get_context("fork").Process(target=multiply, args=[each]) for each in (64, 128)]
[each.start() for each in children]
[each.join() for each in children]
opening = "import ttnn; ttnn.open_device(device_id=0); print('opened')"
subprocess.run([sys.executable, "-c", opening], env={**os.environ, "PYTHONPATH": "."})
"""


def test_forked_children_get_values_and_one_that_escapes_the_hook_gets_no_device(tmp_path):
    run = run_program(["-c", FORKS_AND_ESCAPES], tmp_path)
    assert "product 64.0" in run.output and "product 128.0" in run.output
    assert len(run.of_kind("start")) == len(run.ops(op="ttnn.matmul")) == 2
    assert "PYTHONPATH was replaced" in run.output and "opened\n" not in run.output
