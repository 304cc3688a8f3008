"""Whole compiles: their files, the knobs that steer the stages, and the warm worker."""

import json
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from support import in_process
from support.golden_runs import Compiler, saved, summary_of, write_request
from support.in_process import tilescope

from tilescope.errors import InputError
from tilescope.example_models import EXAMPLES
from tilescope.golden.importer.examples import BUILDERS, Sketch, encoder
from tilescope.knobs import pybuda
from tilescope.model.report import ReadOptions
from tilescope.readers.golden import READER
from tilescope.runs.opening import open_paths

MLP = "example:mlp"


@pytest.fixture(scope="module")
def compile_(tmp_path_factory):
    return Compiler(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def overflowing(tmp_path_factory):
    """Its softmax overflows even in float32, unless the row maximum is taken off."""
    net = Sketch()
    scores = net.op("Softmax", "softmax", net.op("Mul", "scores", net.input("x", (32, 32)), 100.0))
    return saved(net.model(scores), tmp_path_factory.mktemp("overflowing"))


def names(run):
    return {path.name for path in run["files"].iterdir()}


@pytest.mark.parametrize("example", {**EXAMPLES, **BUILDERS})
def test_every_example_passes_and_says_what_it_is(compile_, example):
    run = compile_(f"example:{example}")

    assert (run["status"], run["exit"], run["ignored_knobs"], run["idle_knobs"]) == ("passed", 0, [], [])
    assert 0.99 < run["pcc"] < 1
    assert "untrained" in run["notes"][0]
    assert run["notes"][1].startswith("Inputs are seeded (seed 0)")
    assert {f"{example}_netlist.yaml", "op_perf.csv", "amp_settings.json"} <= names(run)


def test_the_op_table_lists_host_ops(compile_):
    ops = open_paths(compile_("example:encoder", {"PYBUDA_COMPILE_DEPTH": "generate_netlist"})["files"]).ops

    assert ops.set_index("type").loc["embedding", ["host", "cores"]].tolist() == [True, 0]


def test_a_cnn_runs_wholly_on_the_device_and_its_ops_know_their_origins(compile_):
    report = open_paths(compile_("example:cnn")["files"])
    ops = report.ops.set_index("name")

    assert report.verdict == "passed"
    assert report.warnings == []
    assert not ops["host"].any()
    assert ops.loc["conv2d_0.dc.sparse_matmul.0", ["type", "sparse"]].tolist() == ["matmul", True]
    assert ops.loc["conv2d_0.dc.matmul.1", "origin"] == ("stem", "stem/Relu")
    assert ops.loc["conv2d_0.dc.matmul.1", "cycles"] > 0
    assert report.figures["peak_l1_pct"].value == pytest.approx(ops["l1_pct"].max())


def test_amp_settings_are_written_in_pybudas_codes(compile_):
    settings = json.loads((compile_(MLP, {"PYBUDA_AMP_LIGHT": 3})["files"] / "amp_settings.json").read_text())

    assert (settings["first.weight"]["output_df"], settings["matmul_0"]["math_fidelity"]) == (7, 0)
    assert settings["matmul_0"]["tags"] == {"original_op_name": "matmul_0", "original_op_type": "matmul"}


def test_a_pcc_under_the_floor_is_a_mismatch(compile_):
    run = compile_(MLP, {"PYBUDA_AMP_LIGHT": 3}, min_pcc=0.9999)

    assert (run["status"], run["exit"]) == ("mismatch", 1)


def test_knobs_that_did_nothing_are_named_with_the_reason(compile_):
    knobs = {
        "GOLDEN_WORMHOLE_B0": None,
        "PYBUDA_DEVMODE": 1,
        "PYBUDA_FUSE_OP_FIRST_IND": 3,
        "PYBUDA_ENABLE_STOCHASTIC_ROUNDING": 1,
        "PYBUDA_DISABLE_STABLE_SOFTMAX": 1,
        "PYBUDA_AMP_LIGHT": 1,
        "PYBUDA_SCHEDULER_POLICY": "Topological",
        "PYBUDA_LEGACY_UBLOCK_SHAPE": 1,
        "TILESCOPE_MICROBATCH": 64,
    }
    run = compile_(MLP, knobs)

    assert run["ignored_knobs"] == [
        "PYBUDA_DEVMODE",
        "PYBUDA_FUSE_OP_FIRST_IND",
        "PYBUDA_ENABLE_STOCHASTIC_ROUNDING",
    ]
    assert run["idle_knobs"] == ["PYBUDA_DISABLE_STABLE_SOFTMAX", "PYBUDA_SCHEDULER_POLICY"]
    assert (
        f"No effect from PYBUDA_DEVMODE: {pybuda.catalogue()['PYBUDA_DEVMODE'].why_not_golden}."
        in open_paths(run["files"]).warnings
    )


@pytest.mark.parametrize(
    ("model", "others", "reason"),
    [
        (MLP, {}, "no fork-join path"),
        ("example:fork-join", {}, "also set PYBUDA_FORK_JOIN_SKIP_EXPANDING_BUFFERS=1"),
        ("example:fork-join", {"PYBUDA_DISABLE_FORK_JOIN_BUF": 1}, "skips the whole pass"),
    ],
)
def test_buffering_queues_that_were_not_needed_say_why(compile_, model, others, reason):
    knob = "PYBUDA_FORK_JOIN_BUF_QUEUES"
    run = compile_(model, {knob: 1, "PYBUDA_COMPILE_DEPTH": "generate_netlist", **others})

    assert reason in run["ignored_because"][knob]


def test_inputs_outside_the_models_range_are_not_blamed_on_the_device(compile_, tmp_path):
    net = Sketch()
    run = compile_(
        saved(net.model(net.op("Abs", "y", net.op("Log", "log", net.input("x", (8, 8))))), tmp_path)
    )

    assert run["status"] == "mismatch"
    assert run["findings"][0].startswith("The model itself makes NaN of these inputs, first in log")


def test_the_fusing_window_is_recorded_for_a_search(compile_):
    run = compile_(MLP)

    # x, then a weight, a bias and a matmul for each layer, and two activations.
    assert run["fusing_nodes"] == 12
    assert list(run["fusing_index"].values()) == [3, 4, 7, 8, 11]


@pytest.mark.parametrize(
    ("knobs", "stages"),
    [
        ({}, []),
        ({"PYBUDA_VERIFY_POST_AUTOGRAD_PASSES": 1}, ["post_initial_graph_pass"]),
        ({"PYBUDA_VERIFY_POST_PLACER": 1}, ["balancer_pass"]),
        (
            {"PYBUDA_FORCE_VERIFY_ALL": 1},
            ["post_initial_graph_pass", "pre_lowering_pass", "buda_graph_pre_placer", "balancer_pass"],
        ),
    ],
)
def test_stages_are_verified_on_request(compile_, capsys, knobs, stages):
    run = compile_(MLP, knobs)

    assert re.findall(r"Verifying stage (\w+)", capsys.readouterr().out) == stages
    assert set(run["checks"]) == {"post_initial_graph_pass", "buda_graph_pre_placer", *stages}
    assert all(check["tensors"] >= 5 and check["worst_rel_rms"] < 1e-5 for check in run["checks"].values())


def test_a_stage_that_differs_stops_the_compile_unless_told_to_go_on(compile_, overflowing):
    knobs = {"PYBUDA_FORCE_VERIFY_ALL": 1, "PYBUDA_DISABLE_STABLE_SOFTMAX": 1}
    stopped, finished = (
        compile_(overflowing, knobs),
        compile_(overflowing, knobs | {"PYBUDA_CONTINUE_ON_MISMATCH": 1}),
    )

    assert compile_(overflowing, {"PYBUDA_FORCE_VERIFY_ALL": 1})["status"] == "passed"
    assert stopped["status"] == finished["status"] == "mismatch"
    assert re.match(
        r"Stage post_initial_graph_pass: Even in float32, softmax_1\.dc\.", stopped["findings"][0]
    )
    assert names(stopped) == {"golden.json", "stages.json"}
    assert "model_netlist.yaml" in names(finished)


def test_compile_depth(compile_):
    depth = {"PYBUDA_COMPILE_DEPTH": "GENERATE_NETLIST"}
    placed = compile_(MLP, depth)

    assert (placed["pcc"], placed["epochs"]) == (None, 1)
    assert "accuracy was not checked" in placed["warnings"][0]
    assert compile_(MLP, {"PYBUDA_COMPILE_DEPTH": "post_pattern_matcher"})["epochs"] is None
    assert compile_(MLP, depth | {"PYBUDA_FORCE_FULL_COMPILE_DEPTH": 1})["pcc"] > 0.99


def test_verification_can_be_turned_off(compile_):
    off = {"PYBUDA_VERIFY_RESULTS_OFF_BY_DEFAULT": 1}

    assert compile_(MLP, off)["pcc"] is None
    assert compile_(MLP, off | {"PYBUDA_FORCE_VERIFY_ALL": 1})["pcc"] > 0.99


def test_a_pass_without_verification_is_shown_as_unverified():
    done = tilescope("compile", MLP, "--set", "PYBUDA_VERIFY_RESULTS_OFF_BY_DEFAULT=1")

    assert (done.returncode, done.stdout.split()[0]) == (0, "UNVERIFIED")


def test_graph_name_flops_and_seed(compile_):
    run = compile_(
        MLP,
        {"PYBUDA_GRAPH_NAME_SUFFIX": "../mine", "PYBUDA_SHOW_FLOPS_ESTIMATE": 1, "TILESCOPE_INPUT_SEED": 7},
    )

    assert "mine_mlp_netlist.yaml" in names(run)
    flops = 2 * 128 * (256 * 512 + 512 * 256 + 256 * 64)
    assert f"The model's matmuls take {flops:,} FLOPs for one input." in run["notes"]
    assert any("(seed 7)" in note for note in run["notes"])
    assert 0 < abs(run["pcc"] - compile_(MLP)["pcc"]) < 1e-4  # Other values, of the same distribution.


def test_a_model_that_changes_on_disk_is_read_again(compile_, tmp_path):
    for op_type in ("Tanh", "Abs"):
        net = Sketch()
        run = compile_(saved(net.model(net.op(op_type, "y", net.input("x", (4, 4)))), tmp_path))
        assert [op["type"] for op in run["ops"]] == [op_type.lower()]


@pytest.mark.parametrize(
    "text", ['{"tilescope_golden": 2}', '{"tilescope_golden": 1, "ops": [3]}', '{"tilescope_golden": 1, "st']
)
def test_a_damaged_summary_is_refused_by_name(tmp_path, text):
    (tmp_path / "golden.json").write_text(text)

    with pytest.raises(InputError, match=r"golden\.json"):
        READER.read([tmp_path / "golden.json"], ReadOptions())


def test_the_warm_worker_survives_an_abandoned_job_and_equals_a_cold_compile(tmp_path):
    knobs = {"PYBUDA_AMP_LIGHT": 2, "PYBUDA_ENABLE_STOCHASTIC_ROUNDING": 1, "PYBUDA_DISABLE_OP_FUSING": 1}
    model = saved(encoder(layers=3, width=128, tokens=32), tmp_path)
    first, warm, cold = (
        write_request(tmp_path / name, model, changes, min_pcc=0.5)
        for name, changes in (("first", {"SHOW_MATCHING": 1}), ("warm", knobs), ("cold", knobs))
    )
    command = [sys.executable, "-m", "tilescope.golden"]
    # A line for each op overfills this pipe, so the worker cannot finish before it is interrupted.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0, "pipesize": 4096}
    with subprocess.Popen([*command, "--serve"], **pipes) as worker:

        def job(interrupt_at=None, **message):
            worker.stdin.write(f"{json.dumps(message, default=str)}\n".encode())
            for line in map(bytes.decode, worker.stdout):
                if interrupt_at and interrupt_at in line:
                    worker.send_signal(signal.SIGUSR1)
                if line.startswith("\x1edone"):
                    return int(line.split()[-1])

        assert job("backend_golden_verify", compile=first) == 130
        assert summary_of(first)["status"] == "running"
        assert (first / "files" / "op_perf.csv").exists()
        assert job(compile=first) == job(compile=warm) == 0
        assert job(tensors=warm, op="nothing", out=tmp_path / "t.npz") == 2
        assert job(tensors=warm, op=summary_of(warm)["ops"][-1]["name"], out=tmp_path / "t.npz") == 0
    assert worker.returncode == subprocess.run([*command, cold], capture_output=True).returncode == 0

    for path in (cold / "files").iterdir():
        assert path.read_bytes() == (warm / "files" / path.name).read_bytes(), path.name
    with np.load(tmp_path / "t.npz") as tensors:
        pcc = np.corrcoef(tensors["device"].ravel(), tensors["reference"].ravel())[0, 1]
    assert pcc == pytest.approx(summary_of(cold)["pcc"], abs=1e-6)


@pytest.mark.parametrize(
    "knobs", [{}, {"PYBUDA_FUSE_REDUCE": 1, "PYBUDA_FUSE_MATMUL_GELU": 1}, {"PYBUDA_AMP_LEVEL": 1}]
)
def test_every_kind_of_op_is_placed_and_run(compile_, tmp_path, knobs):
    net = Sketch()
    x = net.op("Gelu", "gelu", net.dense("dense", net.input("x", (2, 45, 70)), 70, 96))
    cut = net.op("LeakyRelu", "leaky", net.op("Slice", "cut", x, [32], [96], [2]))
    x = net.norm("norm", net.op("Concat", "joined", cut, net.op("Pow", "cube", x, 3.0), axis=2), 160)
    x = net.op(
        "Clip", "capped", net.op("Max", "larger", net.op("Erf", "host", x), net.op("Cos", "cos", x)), 0.0, 0.9
    )
    run = compile_(saved(net.model(x, net.op("Softmax", "softmax", x, axis=1)), tmp_path), knobs, min_pcc=0.9)

    assert (run["status"], run["error"]) == ("passed", None)
    assert {"splice", "reduce", "fused_op", "power", "erf"} <= {op["type"] for op in run["ops"]}


def test_a_knob_of_the_preset_is_judged_against_the_preset(compile_):
    """The model's own format is Float32, so unsetting the knob would compile to the same."""
    wide = compile_(MLP, {"PYBUDA_DEFAULT_DF": "Float32", "GOLDEN_WORMHOLE_B0": "true"})
    assert wide["pcc"] > compile_(MLP)["pcc"] and wide["idle_knobs"] == []
    on_grayskull = compile_(MLP, {"PYBUDA_DEFAULT_DF": "Float32", "GOLDEN_WORMHOLE_B0": None})
    assert on_grayskull["idle_knobs"] == ["PYBUDA_DEFAULT_DF"]


def test_a_knob_that_moves_only_the_estimate_is_not_idle(compile_):
    knobs = {"PYBUDA_BALANCER_POLICY_TYPE": "MinimizeGrid", "PYBUDA_TEMP_ELT_UNARY_ESTIMATES_LEGACY": 1}

    assert "PYBUDA_TEMP_ELT_UNARY_ESTIMATES_LEGACY" not in compile_(MLP, knobs)["idle_knobs"]


def test_all_of_an_epochs_equal_bottlenecks_are_marked(compile_):
    knobs = {"PYBUDA_COMPILE_DEPTH": "generate_netlist", "PYBUDA_BALANCER_POLICY_TYPE": "MinimizeGrid"}
    files = compile_("example:encoder", knobs)["files"]
    report = open_paths(files)
    ops = report.ops.query("epoch == 0")
    slowest = list(ops.loc[ops["limiter_cycles"] == ops["limiter_cycles"].max(), "name"])
    assert list(ops.query("bottleneck == True")["name"]) == slowest and len(slowest) > 1
    assert report.tables["Epochs"].at[0, "bottleneck"] == ", ".join(slowest)
    assert in_process.tilescope("ops", files).stdout.count("▲") == report.ops["bottleneck"].sum()


def test_a_compile_loads_no_pandas(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "tilescope.golden", write_request(tmp_path, MLP)]

    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "tilescope.accuracy.scorecard" in imports and "pandas" not in imports
