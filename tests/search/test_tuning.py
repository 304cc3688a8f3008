import json
import re
import shlex
import sys
from unittest.mock import MagicMock

import numpy as np
import onnx
import pytest
from support import in_process
from support.recorded import RECORDED
from support.text_models import LINES, saved_lines, text_model

import tilescope as ts
from tilescope.golden.importer.examples import Sketch
from tilescope.knobs import OpOverrides, read_knobs_file
from tilescope.runs.op_rows import placed_ops
from tilescope.search.tune.bounds import TaskBounds
from tilescope.search.tune.parameters import find_parameters, overrides_for
from tilescope.search.tune.search import Tuning
from tilescope.search.tune.widening import widenings


def test_the_knobs_file_reproduces_a_result_that_no_preset_beats(bench, tmp_path, monkeypatch):
    arguments = "tune", "example:mlp", "--min-pcc", 0.9995, "--samples", 4, "--out", tmp_path / "best.env"
    arguments += "--netlist", RECORDED / "mlp_netlist.yaml.gz"
    code, tuned = in_process.tilescope_json(*arguments, "--set", "TILESCOPE_NUMERICS=preview", "--json")

    again = bench.run(read_knobs_file(tuned["knobs_file"]).settings)
    assert (code, again.pcc, again.inputs_per_s) == (0, tuned["pcc"], tuned["inputs_per_s"])
    assert again.pcc >= 0.9995
    assert again.knobs["TILESCOPE_NUMERICS"] is None
    presets = [
        bench.run(),
        bench.run(PYBUDA_AMP_LEVEL=1),
        *(bench.run(PYBUDA_AMP_LIGHT=n) for n in (1, 2, 3)),
    ]
    best = max(run.inputs_per_s for run in presets if run.pcc >= 0.9995)
    assert tuned["speedup"] == again.inputs_per_s / best > 1
    unseen = [bench.run(again.knobs, TILESCOPE_INPUT_SEED=seed).pcc for seed in (1, 2, 3)]
    assert tuned["unseen_pcc"] == min(unseen) != tuned["pcc"]

    pybuda = MagicMock()
    monkeypatch.setitem(sys.modules, "pybuda", pybuda)
    monkeypatch.setattr("os.environ", {})
    exec((tmp_path / "best_pybuda.py").read_text(), {})
    real_names = {"matmul_0": "dense_0_MatMul", "matmul_3": "dense_1_MatMul", "matmul_6": "dense_2_MatMul"}
    told = {
        name: call.kwargs["math_fidelity"]
        for call in pybuda.config.configure_mixed_precision.call_args_list
        for name, real_name in real_names.items()
        if "math_fidelity" in call.kwargs and re.fullmatch(call.kwargs["name_regex"], real_name)
    }
    lowered = again.ops[again.ops["fidelity"] != "HiFi3"].set_index("name")["fidelity"]
    assert told == {name: getattr(pybuda.MathFidelity, level) for name, level in lowered.items()} != {}


def test_a_tuned_override_of_a_fused_op_names_its_parts(bench):
    bench.target = "example:encoder"
    ops = placed_ops(bench.run(PYBUDA_COMPILE_DEPTH="generate_netlist"))
    parameters = find_parameters(ops, OpOverrides())
    keys = json.loads(
        overrides_for(parameters, tuple(len(each.values) - 1 for each in parameters), OpOverrides())
    )
    assert "softmax_47.dc.subtract.1+softmax_47.dc.exp.2" in keys
    assert not [key for key in keys if "_fused_op" in key]


def test_the_slowest_op_is_widened_unless_its_grid_is_the_users(bench):
    run = bench.run(PYBUDA_COMPILE_DEPTH="generate_netlist")
    slowest = run.ops.loc[run.ops["limiter_cycles"].idxmax()]
    assert (slowest["name"], slowest["grid"]) == ("matmul_0", "1x1")

    [change] = widenings(run, OpOverrides())

    assert json.loads(change["TILESCOPE_OP_OVERRIDES"]) == {"matmul_0": {"grid": "2x1"}}
    assert bench.run(change).inputs_per_s > run.inputs_per_s
    assert list(widenings(run, OpOverrides({"matmul_*": {"grid": "1x1"}}))) == []


def test_with_every_format_fixed_a_tune_still_gains_by_grids(bench):
    fixed = {"fidelity": "HiFi3", "out_format": "Float16_b", "weight_format": "Float16_b", "fp32_dest": False}
    bench.set(TILESCOPE_OP_OVERRIDES={"*": fixed})
    tuning = ts.tune(bench, 0.999, samples=4)
    assert json.loads(tuning.knobs["TILESCOPE_OP_OVERRIDES"]) == {"*": fixed, "matmul_0": {"grid": "2x1"}}
    assert tuning.speedup > 1


def test_a_floor_out_of_reach_gives_the_closest_also_after_a_cancel(bench):
    first = Tuning(bench, 1.0)
    first.events = MagicMock(append=lambda _: first.cancel())
    assert (first.start().result().status, list(first.presets)) == ("cancelled", ["no AMP"])
    assert first.summary.startswith("No setting so far") and first.knobs_file.exists()

    tuning = ts.tune(bench, 1.0)
    assert tuning.reused == 1
    assert not tuning.reached
    assert tuning.summary.startswith("No setting reaches a PCC of 1 ")
    assert tuning.pcc > max(run.pcc for run in tuning.presets.values())


def test_the_gain_bound_and_the_users_own_overrides_hold(bench):
    bench.set(TILESCOPE_OP_OVERRIDES={"matmul_0": {"fidelity": "HiFi4"}})
    tuning = ts.tune(bench, 0.9, max_gain_error=0.003, samples=3)
    assert tuning.presets["PYBUDA_AMP_LIGHT=3"].pcc > 0.9
    assert not tuning.holds(tuning.presets["PYBUDA_AMP_LIGHT=3"])
    assert abs(tuning.run.figures["gain"] - 1) <= 0.003
    assert tuning.run.ops.set_index("name").at["matmul_0", "fidelity"] == "HiFi4"
    assert bench.runs == [tuning.run]


def test_the_users_own_inputs_and_unseen_ones(bench, tmp_path):
    # One unnamed array, in a size that the model leaves open.
    net = Sketch()
    onnx.save(net.model(net.dense("only", net.input("x", ("rows", 256)), 256, 64)), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.random.default_rng(3).normal(size=(64, 256)))
    bench.target, bench.inputs = str(tmp_path / "m.onnx"), str(tmp_path / "x.npy")
    tuning = ts.tune(bench, 0.9, samples=0)
    assert tuning.pcc == bench.run(tuning.knobs).pcc
    assert shlex.split(tuning.command)[-4:] == ["--inputs", bench.inputs, "--min-pcc", "0.9"]
    assert [(run.request.inputs, run.request.shapes) for run in tuning.unseen] == [
        (None, {"x": (64, 256)})
    ] * 3
    assert "seeded" in tuning.warnings[0]

    np.savez(tmp_path / "other.npz", x=np.random.default_rng(4).normal(size=(32, 256)))
    tuning = ts.tune(bench, 0.9, samples=0, unseen_inputs=tmp_path / "other.npz")
    with pytest.raises(ts.InputError, match="not unseen"):
        ts.tune(bench, unseen_inputs=bench.inputs)
    bench.inputs = str(tmp_path / "other.npz")
    assert tuning.unseen_pcc == bench.run(tuning.knobs).pcc != tuning.pcc


def test_bad_requests_are_refused_before_any_work(bench, tmp_path):
    with pytest.raises(ts.InputError, match="needs a model"):
        ts.tune(ts.Workbench(command="true"))
    with pytest.raises(ts.InputError, match="cannot be a floor"):
        ts.tune(bench, 99)
    with pytest.raises(ts.InputError, match="folder that exists"):
        ts.tune(bench, out=tmp_path / "absent" / "best.env")


def test_a_trial_that_misses_says_on_what(bench):
    first = Tuning(bench, 0.9, max_gain_error=0)
    lines = []
    first.events = MagicMock(append=lambda line: (lines.append(line), first.cancel()))
    first.start().result()
    assert re.fullmatch(r"misses no AMP .*\(gain [\d.]+ is not within 0\S*% of 1\)", lines[0])


def test_a_tune_holds_bounds_on_the_task_and_checks_them_on_other_text(bench, tmp_path):
    bench.target = text_model(tmp_path / "m", "language")
    bench.use_inputs(text=LINES)
    free = ts.tune(bench, 0.5, max_gain_error=1, samples=2)
    bound = 2 * free.presets["no AMP"].figures["kl"]
    assert free.presets["PYBUDA_AMP_LIGHT=3"].figures["kl"] > bound

    unseen = saved_lines(tmp_path, ["the dog sat"])
    held = ts.tune(bench, 0.5, max_gain_error=1, max_kl=bound, samples=2, unseen_inputs=unseen)

    assert held.reached and held.run.figures["kl"] <= bound
    assert free.holds(free.presets["PYBUDA_AMP_LIGHT=3"]) and not held.holds(
        held.presets["PYBUDA_AMP_LIGHT=3"]
    )
    assert held.unseen[0].task["compared"] == 3 and "The KL there is" in held.summary
    assert shlex.split(held.command)[-4:-2] == ["--text", bench.text]
    with pytest.raises(ts.InputError, match=r"no cosine to hold to a bound\. Its task has agreement, kl"):
        ts.tune(bench, min_cosine=0.9)


@pytest.mark.parametrize(
    ("bounds", "figures", "holds"),
    [
        ({"min_agreement": 0.95}, {"agreement": 19 / 20}, True),
        ({"min_agreement": 0.95}, {"agreement": 18 / 20}, False),
        ({"min_agreement": 1}, {"agreement": 1.0}, True),
        ({"min_agreement": 0.99}, {"cosine": 0.98}, False),
        ({"max_kl": 1}, {"agreement": 1.0}, False),
        ({"max_perplexity_rise": 0.02}, {"perplexity": 103, "reference_perplexity": 100}, False),
        ({"max_perplexity_rise": 0}, {"perplexity": 99, "reference_perplexity": 100}, True),
    ],
)
def test_a_bound_is_held_up_to_its_edge_and_never_by_a_missing_figure(bounds, figures, holds):
    [use] = TaskBounds(**bounds).uses(figures)
    assert (use.share <= 1) == holds
