import subprocess
import sys
import time

import numpy as np
import pytest

import tilescope as ts


@pytest.fixture(scope="module")
def shared_bench(tmp_path_factory):
    bench = ts.Workbench("example:encoder", home=tmp_path_factory.mktemp("store"))
    yield bench
    bench.close()


@pytest.fixture
def bench(shared_bench):
    shared_bench.param.update(run_on_change=False, pinned=False, target="example:encoder")
    shared_bench.reset()
    return shared_bench


def settle(bench):
    deadline = time.monotonic() + 120
    while bench.job is not None:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_knobs_given_to_a_run_hold_for_that_run_only(bench):
    first, second, third = bench.run(), bench.run(PYBUDA_AMP_LIGHT=3), bench.run()
    assert second.pcc < first.pcc == third.pcc
    assert (bench.current, bench.baseline) == (third, second)


def test_a_pinned_baseline_stays(bench):
    first = bench.run()
    bench.param.update(baseline=first, pinned=True)
    bench.run(), bench.run()
    assert bench.baseline == first


def test_the_preset_is_visible_and_can_be_unset_or_replaced(bench):
    assert dict(bench.knobs) == {
        "GOLDEN_WORMHOLE_B0": "1",
        "PYBUDA_DEFAULT_DF": "Float16_b",
        "TT_BACKEND_GOLDEN_QUANTIZE": "1",
    }
    assert bench.run(GOLDEN_WORMHOLE_B0=None).report.chip.arch == "grayskull"
    assert bench.run(PYBUDA_GOLDEN_BLACKHOLE=1).report.chip.arch == "blackhole"


def test_selecting_an_op_or_a_core_selects_the_other(bench):
    cores = bench.run(PYBUDA_SINGLE_OP_EPOCHS=1).cores
    last = cores.iloc[-1]
    bench.op = last["op"]
    assert bench.epoch == last["epoch"] > 0
    bench.select(None)
    bench.select(core=(last["x"], last["y"]))
    assert bench.op == last["op"]
    with pytest.raises(ts.InputError, match="no op called 'nope'"):
        bench.select("nope")
    with pytest.raises(ts.InputError, match=f"Did you mean {last['op']}"):
        bench.select(last["op"] + "x")


def test_the_tensors_of_an_op_give_the_pcc_in_its_row(bench):
    op = bench.run(PYBUDA_AMP_LIGHT=2).ops.query("type == 'matmul'").iloc[0]
    device, reference = bench.tensors(op["name"])
    assert np.corrcoef(device.ravel(), reference.ravel())[0, 1] == pytest.approx(op["pcc"], abs=1e-6)


def test_a_newer_change_supersedes_a_running_compile(bench):
    bench.run()
    bench.run_on_change = True
    with bench.worker.turn:  # So that the first compile cannot end before the second change.
        bench.set(PYBUDA_AMP_LIGHT=1)
        superseded = bench.job
        bench.set(PYBUDA_AMP_LIGHT=2)
    settle(bench)
    superseded.wait()
    assert superseded.run.status == "cancelled"
    assert bench.current.knobs["PYBUDA_AMP_LIGHT"] == "2"
    assert bench.current.pcc is not None


def test_a_bad_model_is_an_error_that_leaves_the_last_result_on_show(bench, tmp_path):
    good = bench.run()
    bench.target = str(tmp_path / "missing.onnx")
    with pytest.raises(ts.InputError, match=r"missing\.onnx"):
        bench.run()
    bench.start()
    settle(bench)
    assert bench.error.startswith(f"Run {bench.runs[-1].id} failed: ") and "missing.onnx" in bench.error
    assert (bench.current, good.status) == (good, "passed")


def test_importing_the_package_or_asking_for_help_loads_nothing_heavy():
    script = """
import sys, tilescope, tilescope.cli
sys.argv = ["tilescope", "--help"]
try:
    tilescope.cli.main()
finally:
    print(sorted({"panel", "bokeh", "llvmlite", "onnx", "pandas"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "compile" in done.stdout
    assert done.stdout.endswith("[]\n")


def test_every_public_name_can_be_imported():
    assert all(callable(getattr(ts, name)) for name in ts.__all__)
