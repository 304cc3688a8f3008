"""TT-NN programs on the real wheel, through everything that a toolchain gets."""

import json
import re
import shutil
import textwrap
import zipfile

import numpy as np
import pytest
from support import tilescope, tilescope_json, wait_for
from support.ttnn import real_ttnn, ttnn_with_torch

import tilescope as ts
from tilescope.constraints import query_for_op
from tilescope.toolchains.ttnn_golden.adapter import EXAMPLES

KNOB = "TILESCOPE_OP_OVERRIDES"
GUILTY = "linear@test_mlp.py:19"
START = """\
import os, time, torch, ttnn
device = ttnn.open_device(device_id=0)
torch.manual_seed(0)
def load(*shape):
    return ttnn.from_torch(torch.randn(shape), dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
"""


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    """The bundled example's run, and what the command line printed of it."""
    ttnn_with_torch()
    folder = tmp_path_factory.mktemp("mlp")
    shutil.copy(EXAMPLES / "test_mlp.py", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILESCOPE_HOME", str(folder / "store"))
        words = ["run", "--toolchain", "ttnn-golden", "--json", "--", "pytest", "test_mlp.py"]
        status, printed = tilescope_json(*words, cwd=folder)
    return ts.Run(printed["folder"]), status, printed


@pytest.fixture
def bench(failing):
    run = failing[0]
    bench = ts.Workbench(home=run.folder.parents[1])
    bench.take_up(run)
    yield bench
    bench.close()


@pytest.fixture
def program(tmp_path):
    """Gives a workbench on a script, whose line 6 is the first of the text that is given."""
    ttnn_with_torch()

    def make(text, **options):
        (tmp_path / "p.py").write_text(START + textwrap.dedent(text).lstrip("\n"))
        return ts.Workbench(command="python p.py", toolchain="ttnn-golden", cwd=tmp_path, **options)

    return make


def test_an_ordinary_test_fails_by_its_own_assertion_and_the_line_is_named(failing):
    run, status, printed = failing
    assert (status, printed["status"], printed["unmodelled_ops"]) == (1, "mismatch", [])
    own_pcc = float(re.search(r"PCC (0\.\d+) is below", printed["message"])[1])
    assert printed["pcc"] == pytest.approx(own_pcc, abs=2e-6)
    assert "ttnn.linear at test_mlp.py:19" in printed["message"] and "core_grid=" in printed["message"]
    rows = [
        row for row in tilescope_json("ops", run.folder, "--json")[1]["ops"] if row["type"] == "ttnn.linear"
    ]
    assert [(row["source"], row["fidelity"]) for row in rows] == [
        ("test_mlp.py:16", "HiFi2"),
        ("test_mlp.py:19", "LoFi"),
    ]


def test_an_override_passes_compares_and_its_code_gives_the_same_bits(bench, failing, tmp_path):
    bench.run_on_change = True
    bench.set({KNOB: {"test_mlp.py:19": {"fidelity": "HiFi4"}, "test_mlp.py:2": {"fidelity": "LoFi"}}})
    wait_for(lambda: bench.job is None)
    fixed = bench.current
    assert fixed.status == "passed" and "test_mlp.py:2 did nothing" in fixed.report.warnings[0]
    changed = ts.compare(failing[0], fixed).changed_ops.set_index("name")
    assert changed.settings.dropna().to_dict() == {GUILTY: "fidelity LoFi → HiFi4"}

    lines = (EXAMPLES / "test_mlp.py").read_text().split("\n")
    lines[18] = textwrap.indent(ts.hand_off(fixed).text, "    ")
    (tmp_path / "test_mlp.py").write_text("\n".join(lines))
    edited = ts.Workbench(command="pytest test_mlp.py", toolchain="ttnn-golden", cwd=tmp_path).run()
    assert (edited.status, edited.figures) == ("passed", fixed.figures)


def test_advice_mends_the_guilty_line(bench):
    advice = ts.advise(bench).try_it(1)
    first = advice.suggestions[0]
    assert (advice.op, list(json.loads(first.changes[KNOB])), first.run.status) == (
        GUILTY,
        [GUILTY],
        "passed",
    )


def test_bisection_finds_the_one_override_that_matters(bench):
    good = {"TILESCOPE_FIDELITY": "HiFi4"}
    bad = good | {KNOB: {"test_mlp.py:16": {"fp32_dest": True}, GUILTY: {"fidelity": "LoFi"}}}
    assert list(map(str, ts.bisect(bench, good, bad).changes)) == [f"fidelity of {GUILTY}: unset → LoFi"]


def test_a_sweep_goes_over_devices(program):
    bench = program("ttnn.to_torch(ttnn.relu(load(1024, 1024)))")
    sweep = ts.sweep(bench, {"TILESCOPE_DEVICE": ["blackhole", "wormhole_b0_1x2"]})
    assert [(point.run.status, point.run.report.chip.cols) for point in sweep.points] == [
        ("passed", 13),
        ("passed", 8),
    ]


def test_an_op_gives_its_tensors_and_opens_in_constraints(bench):
    device, reference = bench.tensors(GUILTY)
    row = bench.ops.set_index("name").loc[GUILTY]
    assert np.linalg.norm(device - reference) / np.linalg.norm(reference) == pytest.approx(
        row.rel_rms, rel=1e-3
    )
    answer = real_ttnn().ask(query_for_op(bench.report, GUILTY)[0])
    assert (answer.legal, answer.query.compute_config["math_fidelity"]) == (True, "LoFi")
    assert answer.cb_peak == row.cb_bytes


def test_a_bundle_holds_no_source_unless_asked_and_never_runs_unasked(failing, tmp_path):
    def texts(*options):
        bundle = tmp_path / f"{len(options)}.zip"
        assert tilescope("export", failing[0].folder, bundle, *options).returncode == 0
        with zipfile.ZipFile(bundle) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    assert b"hidden = ttnn.relu" not in texts() and b"hidden = ttnn.relu" in texts("--with-model")
    theirs = ts.Workbench()
    theirs.run_on_change = True
    theirs.open(tmp_path / "0.zip")
    assert list(theirs.ops.name) == list(failing[0].ops.name)
    theirs.adopt(theirs.current)
    theirs.set(TILESCOPE_FIDELITY="HiFi4")
    assert theirs.job is None
    for attempt in (
        theirs.run,
        lambda: theirs.tensors(GUILTY),
        ts.advise(theirs).try_it,
        lambda: ts.tune(theirs),
    ):
        with pytest.raises(ts.InputError, match=r"someone else|elsewhere"):
            attempt()


def test_tuning_gives_the_cheapest_by_line(program):
    bench = program("ttnn.to_torch(ttnn.matmul(load(32, 64), load(64, 32)))")
    tuned = ts.tune(bench, 0.9999)
    # In the simulator's recordings LoFi alone costs 2.4% and bfloat4_b 10%, and this floor allows 1.4%.
    (row,) = tuned.table.to_dict("records")
    assert (row["source"], row["fidelity"], row["weight_format"]) == ("p.py:6", "HiFi2", "bfloat8_b")
    assert (row["math_phases"], row["weight_bytes"], row["weight_bytes_before"]) == (
        2 * 2,
        2 * 1088,
        2 * 2048,
    )
    assert tuned.reached and tuned.pcc >= 0.9999 and "dtype=ttnn.bfloat8_b" in tuned.snippet_file.read_text()


def test_a_clash_names_the_tensor_that_could_have_been_freed(program):
    run = program("""
        spare = ttnn.empty([8192, 5120], ttnn.bfloat16, ttnn.TILE_LAYOUT, device, ttnn.L1_MEMORY_CONFIG)
        x = load(256, 256)
        ttnn.matmul(x, x, program_config=ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
            compute_with_storage_grid_size=(2, 2), in0_block_w=4, per_core_M=4, per_core_N=4,
            out_subblock_h=1, out_subblock_w=1, transpose_mcast=False,
        ))
    """).run()
    assert (run.status, run.report.problems.kind[0], run.report.problems.op[0]) == (
        "failed",
        "cb-clash",
        "matmul@p.py:8",
    )
    (row,) = ts.address_map(run.report, "matmul@p.py:8").query("in_the_way").to_dict("records")
    # 8192 x 5120 values of two bytes, over 64 cores.
    assert (row["variables"], row["source"], row["bytes"], row["used_again"]) == (
        ("spare",),
        "p.py:6",
        1310720,
        "no",
    )
    assert "No later line reads `spare`" in run.message


def test_an_op_with_no_model_stops_the_run_or_leaves_it_unverified(program, tmp_path):
    bench = program("ttnn.to_torch(ttnn.atan_bw(load(32, 32), load(32, 32))[0])")
    status, printed = tilescope_json(
        *["run", "--toolchain", "ttnn-golden", "--json", "--", "python", "p.py"], cwd=tmp_path
    )
    assert (status, printed["pcc"], printed["unmodelled_ops"]) == (1, None, ["ttnn.atan_bw"])
    assert "ttnn.atan_bw at p.py:6" in printed["message"]
    went_on = bench.run(TILESCOPE_UNMODELLED="continue")
    assert went_on.status_word == "unverified"
    assert tilescope("ops", went_on.folder).stdout.startswith("UNVERIFIED")


def test_a_crash_and_a_cancel_leave_what_was_done(program):
    bench = program("""
        ttnn.relu(load(32, 32))
        print("so far")
        os.abort() if os.environ.get("CRASH") else time.sleep(600)
    """)
    crashed, job = bench.run(CRASH=1, TT_METAL_WATCHER=1), bench.start()
    wait_for(lambda: "so far" in job.run.log_path.read_text())
    job.cancel()
    assert "signal 6" in crashed.message and crashed.ignored_knobs == ["TT_METAL_WATCHER"]
    assert "last TT-NN call was ttnn.relu at p.py:6" in crashed.message
    assert 'p.py", line 8' in crashed.log_path.read_text()
    for run, status in ((crashed, "failed"), (job.result(), "cancelled")):
        assert (run.status, list(run.ops.source)) == (status, ["p.py:5", "p.py:6"])


def test_a_narrow_weight_from_a_helper_is_named_advised_on_and_handed_off(program):
    bench = program(
        """
        def weight(dtype):
            return ttnn.from_torch(torch.randn(64, 64), dtype=dtype, layout=ttnn.TILE_LAYOUT, device=device)
        first = weight(ttnn.bfloat16)
        second = weight(ttnn.bfloat4_b)
        ttnn.to_torch(load(32, 64) @ first @ second)
        """,
        min_pcc=0.999,
    )
    assert "ttnn.from_torch at p.py:7, called from p.py:9, makes about" in bench.run().message
    changes = ts.advise(bench).suggestions[0].changes[KNOB]
    assert list(json.loads(changes)) == ["from_torch@p.py:7"]
    fixed = bench.run({KNOB: {"p.py:9": {"weight_format": "bfloat8_b"}}})
    assert fixed.status == "passed" and "when called from p.py:9" in ts.hand_off(fixed).text


def test_a_refusal_that_an_override_brought_about_says_so(program):
    run = program("""
        x, w = load(64, 64), load(64, 128)
        ttnn.matmul(x, w, program_config=ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
            compute_with_storage_grid_size=(1, 1), in0_block_w=1, per_core_M=2, per_core_N=4,
            out_subblock_h=2, out_subblock_w=4, transpose_mcast=False,
        ))
    """).run(TILESCOPE_FP32_DEST=1)
    assert run.status == "failed" and "An override changed this call (fp32_dest False → True)" in run.message


def test_a_command_that_makes_no_call_is_not_taken_for_a_pass():
    ttnn_with_torch()
    run = ts.Workbench(command="python -c pass", toolchain="ttnn-golden").run()
    assert run.status_word == "unverified" and "no TT-NN call" in run.report.warnings[0]
