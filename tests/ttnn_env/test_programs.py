import json
import os
import subprocess
import sys

import pytest
from support.ttnn import ttnn_with_torch

from tilescope import SetupError
from tilescope.ttnn_env import install, programs

FACTS = """
import json, sys, ttnn
chips = ttnn.get_num_devices()
device = ttnn.open_mesh_device(ttnn.MeshShape(1, chips))
ttnn.relu(ttnn.allocate_tensor_on_device(
    ttnn.Shape([512, 512]), ttnn.bfloat16, ttnn.TILE_LAYOUT, device, ttnn.DRAM_MEMORY_CONFIG
))
grid = device.compute_with_storage_grid_size()
import os
sockets = [fd for fd in os.listdir("/proc/self/fd") if "socket" in os.path.realpath(f"/proc/self/fd/{fd}")]
print(json.dumps([device.arch().name, chips, grid.x, grid.y, sockets]))
"""


def fake_python(folder, *modules, mock=True):
    """An interpreter that has a ttnn, and these modules."""
    site = folder / "site"
    (site / "ttnn-0.70.dist-info").mkdir(parents=True)
    (site / "ttnn-0.70.dist-info/METADATA").write_text("Name: ttnn\nVersion: 0.70\n")
    for name in ("ttnn", *modules):
        (site / name).mkdir()
        (site / name / "__init__.py").touch()
    (site / "ttnn/libtt_metal.so").write_text("TT_METAL_MOCK_CLUSTER_DESC_PATH" if mock else "a card")
    (folder / "bin").mkdir()
    for name in ("python", "pytest"):
        (folder / "bin" / name).write_text(f'#!/bin/sh\nPYTHONPATH={site} exec {sys.executable} -S "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    return folder / "bin/python"


@pytest.fixture
def bare(monkeypatch, tmp_path):
    monkeypatch.delenv(install.SETTING, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "on_path/bin"))


@pytest.mark.parametrize(
    ("cluster", "facts"),
    [
        ("wormhole_b0", ["WORMHOLE_B0", 1, 8, 8]),
        ("blackhole", ["BLACKHOLE", 1, 13, 10]),
        ("wormhole_b0_1x2", ["WORMHOLE_B0", 2, 8, 8]),
    ],
)
def test_each_cluster_opens_with_no_socket_and_leaves_nothing_behind(cluster, facts, tmp_path):
    found = ttnn_with_torch()
    with programs.environment(found, cluster) as variables:
        command = programs.command_in(found, ["python", "-c", FACTS])
        done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == [*facts, []]
    assert not os.path.exists(variables["TT_METAL_RUNTIME_ROOT"]) and list(tmp_path.iterdir()) == []  # noqa: PTH110


def test_the_users_own_python_comes_first_if_it_has_both(bare, monkeypatch, tmp_path):
    fake_python(tmp_path / "no_torch")
    with pytest.raises(SetupError, match="tilescope setup ttnn --torch"):
        programs.find(["no_torch/bin/python", "a.py"], cwd=str(tmp_path))
    on_path, of_setting, named = (fake_python(tmp_path / name, "torch") for name in ("on_path", "set", "own"))
    assert programs.find(["pytest", "a.py"]).python == on_path
    assert programs.find(["no_torch/bin/python"], python=str(named), cwd=str(tmp_path)).python == named
    monkeypatch.setenv(install.SETTING, str(of_setting))
    assert programs.find(["pytest", "a.py"]).python == of_setting
    assert programs.find(["own/bin/pytest", "a.py"], cwd=str(tmp_path)).python == named


def test_a_ttnn_that_could_only_open_a_card_is_refused(bare, tmp_path):
    fake_python(tmp_path / "on_path", "torch", mock=False)
    with pytest.raises(SetupError, match="never opens a real card"):
        programs.find(["python", "a.py"])


def test_a_command_is_given_to_the_python_that_was_found(bare, tmp_path):
    python = fake_python(tmp_path / "on_path", "torch", "pytest")
    found = programs.find()
    assert programs.command_in(found, ["/usr/bin/python3.11", "-m", "a"]) == [str(python), "-m", "a"]
    assert programs.command_in(found, ["a.py", "-v"]) == [str(python), "a.py", "-v"]
    assert programs.command_in(found, ["pytest", "a"]) == [str(python), str(python.with_name("pytest")), "a"]
    assert programs.command_in(found, ["make", "check"]) == ["make", "check"]
