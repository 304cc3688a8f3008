"""A real scheduler and two workers, each in a folder of its own, on loopback."""

import contextlib
import os
import socket
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import onnx
import psutil
import pytest
from support import lacking, wait_for
from support.browser import running
from support.searching import shell

import tilescope as ts
from tilescope.golden.importer import examples
from tilescope.search.engine.cluster import ClusterExecutor

_DASK = [sys.executable, "-m", "dask"]
_QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    """The scheduler's address, and each worker's process by its name."""
    if find_spec("distributed") is None:
        lacking("Dask is not installed. Install it: pip install 'dask[distributed]'")
    from distributed import Client

    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")  # It wakes every 10 ms.
    scheduler = [*_DASK, "scheduler", "--port", "0", *_QUIET]
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(
            running(scheduler, tmp_path / "scheduler.log", r"tcp://127\.0\.0\.1:\d+")
        )
        workers = {}
        for name in ("a", "b"):
            (folder := tmp_path / name).mkdir()
            workers[name] = subprocess.Popen(
                [*_DASK, "worker", address, "--nthreads", "1", "--no-nanny", *_QUIET],
                cwd=folder,
                env={**os.environ, "WORKER": name, "TMPDIR": str(folder)},
                stderr=subprocess.DEVNULL,
            )
            stack.callback(workers[name].wait)
            stack.callback(workers[name].kill)
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


def test_sweeps_on_a_cluster_that_loses_a_worker(cluster, bench, tmp_path):
    address, workers = cluster

    # Cancelling ends the command on the worker.
    hanging = shell("echo $$ > p; mv p pid; exec sleep {n}", tmp_path)
    sweep = ts.sweep(hanging, {"n": [300]}, scheduler=address, wait=False)
    wait_for((tmp_path / "pid").exists)
    sweep.cancel()
    assert sweep.result().status == "cancelled"
    wait_for(lambda: not psutil.pid_exists(int((tmp_path / "pid").read_text())))

    # The worker that has point 3 is killed in the middle of it.
    script = """echo {n} $WORKER; [ {n} = 3 ] || exit 0; [ -e go ] && exit
        echo $WORKER > v; mv v victim; while [ ! -e go ]; do sleep 0.1; done"""
    sweep = ts.sweep(shell(script, tmp_path), {"n": range(1, 7)}, scheduler=address, jobs=2, wait=False)
    try:
        wait_for((tmp_path / "victim").exists)
        victim = (tmp_path / "victim").read_text().strip()
        workers[victim].kill()
        workers.pop(victim).wait()
    finally:
        (tmp_path / "go").touch()
    [survivor] = workers
    assert sweep.result().counts == {"passed": 6, "failed": 0, "hung": 0}
    assert sweep.points[2].run.log_path.read_text() == f"3 {survivor}\n"

    # The worker compiles its own copy of the model, its external data and the inputs.
    (mine := tmp_path / "mine").mkdir()
    model = examples.mlp()
    onnx.save(model, mine / "m.onnx", save_as_external_data=True, location="weights.bin")
    [given] = model.graph.input
    shape = [dimension.dim_value or 1 for dimension in given.type.tensor_type.shape.dim]
    np.savez(mine / "in.npz", **{given.name: np.random.default_rng(5).normal(size=shape).astype("f4")})
    bench.target, bench.inputs = str(mine / "m.onnx"), str(mine / "in.npz")
    sweep = ts.sweep(bench, {"PYBUDA_AMP_LIGHT": [None, 1]}, scheduler=address)
    remote = sweep.points[1].run
    local = bench.run(PYBUDA_AMP_LIGHT=1)
    assert (remote.figures, remote.request) == (local.figures, local.request)
    assert remote.ops["pcc"].equals(local.ops["pcc"])
    assert all(
        remote.record["ran_on"][name].startswith(f"{tmp_path / survivor}/") for name in ("model", "inputs")
    )
    assert bench.store.made(remote)

    # A client closes itself some time after it has lost its scheduler.
    executor = ClusterExecutor(address, 1)
    executor.close()
    with pytest.raises(ts.TilescopeError, match="scheduler is gone"):
        executor.run(hanging, bench.store, (), lambda: False)
    with pytest.raises(ts.InputError, match="tcp://HOST:8786"):
        ClusterExecutor("127.0.0.1:port", 1)


def test_a_search_does_not_wait_for_an_address_that_says_nothing(tmp_path, monkeypatch):
    if find_spec("distributed") is None:
        lacking("Dask is not installed. Install it: pip install 'dask[distributed]'")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        sweep = ts.sweep(shell("echo {n}", tmp_path), {"n": [1]}, scheduler=address, wait=False)
        with silent.accept()[0]:
            sweep.cancel()
            assert (sweep.result().status, sweep.error) == ("cancelled", None)

        monkeypatch.setattr("tilescope.search.engine.cluster._READY_S", 0.2)
        with pytest.raises(ts.InputError, match="No Dask scheduler answers"):
            ts.sweep(shell("echo {n}", tmp_path), {"n": [1]}, scheduler=address)


def test_cancel_does_not_wait_for_a_scheduler_that_has_frozen(cluster, tmp_path):
    address, _ = cluster
    [scheduler] = (each for each in psutil.Process().children() if "scheduler" in each.cmdline())
    hanging = shell("touch started; exec sleep {n}", tmp_path)
    sweep = ts.sweep(hanging, {"n": [300]}, scheduler=address, wait=False)
    wait_for((tmp_path / "started").exists)
    scheduler.suspend()
    try:
        sweep.cancel()
        assert (sweep.wait(60), sweep.status) == (True, "cancelled")
    finally:
        scheduler.resume()
