"""Wander through the app at random. `make walk` takes the long walk that follows any work on views."""

import ast
import json
import os
import socket
import sys
from pathlib import Path

import pytest
from support import lab, session_facts
from support.browser import running
from support.journals import Journal
from support.walk import Walk, disagreements

import tilescope as ts

pytestmark = pytest.mark.browser

STEPS = int(os.environ.get("TILESCOPE_WALK_STEPS", "40"))
SEEDS = [int(seed) for seed in os.environ.get("TILESCOPE_WALK_SEEDS", "1").split(",")]

REAL_FILES = (
    "evidence/data/device/wh_8_cores.csv.gz",
    "evidence/data/noc/wh_reshard_both_nocs.json.gz",
    "ttnn-perf/data/bh_p100_dlv3.csv.gz",
    "pybuda/data/netlists/bert_tiny_2chip_wh.yaml",
    "pybuda/data/netlists/fork_join_hang.yaml",
    "pybuda/recorded/mlp-default",
    "watcher/real/01_2023_gs_cb_wait.log",
    "watcher/real/08_2024_t3000_one_chip_behind.log",
    "ttnn/watcher/wormhole-assert.console.txt",
    "ttnn/graph/graph-mlp-no-dispatch.json",
    "other-compilers/data/ttmlir/mnist_sharded_2026.mlir",
    "other-compilers/data/nvfuser/real_p2c_c2p_2025.log",
    "other-compilers/data/nvfuser/real_prof_2024.log",
    "other-compilers/data/dace/2.0.0b2",
)


@pytest.fixture
def files(corpus, tmp_path):
    """One of each kind that can be opened, and some that cannot."""
    (tmp_path / "empty.txt").touch()
    (tmp_path / "knobs.env").write_text("PYBUDA_AMP_LIGHT=2\n")
    bundle = Path(__file__).parents[1] / "runs/released/bundle-format-1.zip"
    assert all((corpus / name).exists() for name in REAL_FILES)
    journal = Journal()
    journal.buffer(1, 0, 1200, 300)
    calls = [journal.call("relu", 1, error=0.1, alone=0.1, form={"cores": [[0, 0, 3, 1]]}) for _ in range(2)]
    journal.call("to_torch", 2, calls[-1], error=0.1)
    own = [bundle, journal.write(tmp_path), tmp_path / "empty.txt", tmp_path / "knobs.env"]
    return [*(corpus / name for name in REAL_FILES), *own]


def report(walk):
    print(f"{len(walk.trail)} actions on {len(walk.tried)} kinds of control")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_walk_through_the_served_app(visit, files, tmp_path, seed):
    ours, theirs = socket.socketpair()
    command = [
        sys.executable,
        "-P",
        session_facts.__file__,
        theirs.fileno(),
        "serve",
        "--port=0",
        "--no-browser",
    ]
    log = tmp_path / "serve.log"
    with (
        ours,
        theirs,
        ours.makefile("rw") as line,
        running(command, log, cwd=tmp_path, pass_fds=[theirs.fileno()]) as url,
    ):

        def facts():
            print(file=line, flush=True)
            return json.loads(line.readline())

        screen = visit(url, size=(1280, 800))
        walk = Walk(lambda: screen.connected() or screen, facts, files, tmp_path, seed)
        walk.run(STEPS)
        report(walk)
        screen.window.close()
    assert "Traceback" not in log.read_text(), log.read_text()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_walk_through_a_notebook_cell(visit, files, tmp_path, seed):
    lab.write_notebook(
        tmp_path / "walk.ipynb",
        f"import json, sys\nsys.path.append({str(Path(__file__).parents[1])!r})\n"
        "from support.session_facts import facts\nimport tilescope as ts\n"
        "bench = ts.Workbench('example:mlp')\nbench.run()\nts.show(bench)",
    )
    with lab.jupyterlab(tmp_path, "--ServerApp.base_url=/user/x/") as url:
        screen = visit(lab.notebook_url(url, "walk.ipynb"), size=(1440, 900))
        lab.run_all(screen)
        screen.cell()
        lab.save(screen)

        def facts():
            return json.loads(ast.literal_eval(lab.in_kernel(screen, "json.dumps(facts(bench))")))

        walk = Walk(screen.cell, facts, files, tmp_path, 1000 + seed)
        walk.run(STEPS)
        report(walk)
        printed = lab.printed_errors(screen)
        screen.window.close()
    assert printed == []


def test_the_walk_notices_a_screen_that_lags_behind_the_session():
    bench = ts.Workbench.showing("example:wormhole-hang")
    facts = session_facts.facts(bench)
    shown = {
        "shown": "1",
        "status": "passed",
        "figures": {},
        "error": "",
        "tab": "Watcher",
        "tabs": ["Watcher"],
    }
    shown |= {"knobs": {}, "stale": [], "locked": False, "row": "matmul_2"}

    assert disagreements(shown, facts) == {
        "shown": ("1", "example:wormhole-hang"),
        "status": ("passed", "probably-hung"),
        "row": ("matmul_2", None),
    }
