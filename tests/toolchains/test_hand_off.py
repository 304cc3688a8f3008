import gzip
import json
import re
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from support import in_process
from support.recorded import RECORDED, model_file, placed

import tilescope as ts
from tilescope.analysis.mapping.ops import OpMapping
from tilescope.netlist import read_netlist
from tilescope.toolchains.golden.carrying import Carried

BERT = RECORDED / "bert_tiny_netlist.yaml.gz"


class Names:
    def __getattr__(self, name):
        return name


def executed(text, monkeypatch, netlist=BERT, environment=()):
    """What a snippet tells PyBuda: its calls, the variables that it leaves, and the rule of each name."""
    config, environment = MagicMock(), dict(environment)
    with monkeypatch.context() as patch:
        patch.setitem(
            sys.modules, "pybuda", SimpleNamespace(config=config, DataFormat=Names(), MathFidelity=Names())
        )
        patch.setattr("os.environ", environment)
        exec(text, {})
    real, rules = read_netlist(netlist), {}
    for call in config.configure_mixed_precision.call_args_list:
        settings = dict(call.kwargs)
        pattern = settings.pop("name_regex")
        matched = [
            name for name in (*real.queues, *(op.name for op in real.ops())) if re.fullmatch(pattern, name)
        ]
        assert matched and not set(matched) & set(rules), "Overlapping rules abort PyBuda's compile."
        rules |= dict.fromkeys(matched, settings)
    return config, environment, rules


@pytest.fixture
def bert(tmp_path):
    model = model_file(RECORDED / "bert_tiny.onnx.gz", tmp_path)
    return lambda overrides, **knobs: placed(model, TILESCOPE_OP_OVERRIDES=json.dumps(overrides), **knobs)


def test_overrides_reach_the_ops_that_pybuda_has_and_defaults_are_options(bert, monkeypatch, tmp_path):
    real = tmp_path / "real_netlist.yaml"
    real.write_bytes(gzip.decompress(BERT.read_bytes()).replace(b"layer_0_key_MatMul", b"matmul_8"))
    overrides = {
        "matmul_8": {"fidelity": "LoFi", "grid": "1x1"},
        "matmul_23": {"weight_format": "Bfp4_b", "out_format": "Bfp8_b", "epoch_break": True},
        "softmax_11.dc.subtract.1+softmax_11.dc.exp.2": {"fp32_dest": False},
    }
    knobs = {"PYBUDA_AMP_LIGHT": 1, "TILESCOPE_FIDELITY": "HiFi4", "TILESCOPE_FP32_DEST": 1}
    run = bert(overrides, PYBUDA_BALANCER_POLICY_TYPE="Ribbon", **knobs)
    found = ts.hand_off(run, real)
    config, environment, rules = executed(found.text, monkeypatch, real, {"PYBUDA_AMP_LIGHT": "3"})

    assert rules == {
        "layer_0_scores_MatMul": {"math_fidelity": "LoFi"},
        "layer_0_up_MatMul": {
            "output_df": "Bfp8_b",
            "input_df": {1: ("Bfp4_b", False), 2: ("Bfp4_b", False)},
        },
        "_fused_op_1": {"accumulate_df": "Float16_b", "intermediate_df": "Float16_b"},
    }
    config.override_op_size.assert_called_once_with("layer_0_scores_MatMul", (1, 1))
    config.set_epoch_break.assert_called_once_with("layer_0_up_MatMul")
    config.set_configuration_options.assert_called_once_with(
        default_df_override="Float16_b", math_fidelity="HiFi4", accumulate_df="Float32"
    )
    config._get_global_compiler_config().enable_amp_light.assert_called_once_with(1)
    assert found.text.index("enable_amp_light") < found.text.index("configure_mixed_precision")
    assert "PYBUDA_AMP_LIGHT" not in environment and environment["PYBUDA_BALANCER_POLICY_TYPE"] == "Ribbon"
    assert not found.unmapped and "an epoch break may renumber them" in found.warnings[0]

    # Without the netlist, matmul_8 would be the key projection.
    alone = ts.hand_off(run)
    config, _, rules = executed(alone.text, monkeypatch, real)
    assert rules == {} and not config.override_op_size.called and config.set_configuration_options.called
    assert len(alone.unmapped) == 6 and "need PyBuda's own netlist" in alone.warnings[0]
    assert "#   matmul_8: fidelity=LoFi" in alone.text


def test_a_fused_ops_weights_are_named_so_that_it_stays_fused(bert, monkeypatch):
    found = ts.hand_off(bert({"layernorm_22.dc.multiply.13": {"weight_format": "Bfp8_b"}}), BERT)
    rules = executed(found.text, monkeypatch)[2]
    assert rules["layer.0.norm1.weight"] == {"output_df": "Bfp8_b"}
    assert all(name.startswith("layer.0.norm1.") for name in rules)
    assert "does not fuse an op that is given input_df" in found.text


def test_what_pybuda_fuses_and_we_do_not_is_named(bert, monkeypatch):
    overrides = {
        "layernorm_22.dc.multiply.7": {"fidelity": "LoFi"},
        "layernorm_22.dc.sqrt.10": {"out_format": "Bfp8_b", "grid": "1x1"},
        "layernorm_22.dc.add.14": {"out_format": "Bfp8_b"},
    }
    run = bert(overrides, PYBUDA_DISABLE_OP_FUSING=1)
    code, told = in_process.tilescope_json("handoff", run.id, "--netlist", BERT, "--json")
    assert executed(told["snippet"], monkeypatch)[2] == {"_fused_op_4": {"output_df": "Bfp8_b"}}
    reasons = [row["why_not"] for row in told["overrides"]]
    assert code == 1 and reasons[3] is None
    assert "which differ in this" in reasons[0] and "only a part of _fused_op_4" in reasons[1]
    assert "does other work" in reasons[2]
    assert (
        "PYBUDA_DISABLE_OP_FUSING may renumber" in told["warnings"][0]
        and "3 could not" in told["warnings"][1]
    )


def test_a_fused_op_and_a_bias_are_spread_over_the_ops_that_pybuda_keeps_apart(corpus):
    def carried(overridden, ours, theirs):
        return Carried(
            overridden, OpMapping(*(read_netlist(corpus / "pybuda" / name) for name in (ours, theirs)))
        )

    ours = "recorded/bert_tiny-default/netlist.yaml.gz"
    fields = {"fidelity": "LoFi", "out_format": "Bfp8_b"}
    assert carried({"_fused_op_0": fields}, ours, "recorded/bert_tiny-nofuse/netlist.yaml.gz").ops == {
        "layer_0_scores_Mul": {"fidelity": "LoFi"},
        "layer_0_scores_Add": fields,
    }
    overridden = {"layer_0_key_MatMul": {"out_format": "Bfp8_b", "weight_format": "Bfp4_b"}}
    found = carried(overridden, ours, "data/netlists/bert_encoder_perf_wh.yaml")
    assert found.ops == {
        "mha_0_key": {"weight_format": {1: "Bfp4_b"}},
        "mha_0_key.bias": {"out_format": "Bfp8_b"},
    }
    assert found.weights == {"ff.bert.encoder.layer.0.attention.self.key.bias": "Bfp4_b"}


def test_the_command_writes_a_file_and_refuses_what_is_no_real_netlist(tmp_path, monkeypatch):
    model, real = model_file(RECORDED / "mlp.onnx.gz", tmp_path), RECORDED / "mlp_netlist.yaml.gz"
    run = placed(model, TILESCOPE_OP_OVERRIDES=json.dumps({"matmul_3": {"fidelity": "HiFi2"}}))
    done = in_process.tilescope("handoff", "--netlist", real, "--out", tmp_path / "told.py")
    assert (done.returncode, done.stderr) == (0, "") and "1 of 1 per-op override" in done.stdout
    assert executed((tmp_path / "told.py").read_text(), monkeypatch, real)[2] == {
        "dense_1_MatMul": {"math_fidelity": "HiFi2"}
    }

    done = in_process.tilescope("handoff", "--netlist", BERT)
    assert done.returncode == 1 and "different models" in done.stderr and "configure_mixed" not in done.stdout
    assert "Give it with --netlist" in " ".join(in_process.tilescope("handoff").stderr.split())
    for wrong, message in (
        (run.id, "is of the golden device"),
        (run.files / "op_perf.csv", "holds no netlist"),
    ):
        done = in_process.tilescope("handoff", run.id, "--netlist", wrong)
        assert done.returncode == 2 and message in " ".join(done.stderr.split())


def test_the_snippet_says_where_pybuda_takes_its_chips_from(bert):
    found = ts.hand_off(bert({}, PYBUDA_OVERRIDE_NUM_CHIPS=2))
    assert "num_chips=2" in found.text and "give TTDevice num_chips=2" in found.warnings[0]


def test_a_note_that_pybuda_would_fail_is_a_warning(tmp_path):
    model = model_file(RECORDED / "mlp.onnx.gz", tmp_path)
    found = ts.hand_off(placed(model, PYBUDA_OVERRIDE_NUM_CHIPS=2, GOLDEN_WORMHOLE_B0=None))
    assert "PyBuda's compile would fail, as its usual placer" in found.warnings[0]
    assert "# PyBuda's compile would fail" in found.text


def test_what_the_golden_run_did_not_take_is_not_handed_over(bert, monkeypatch):
    overrides = {
        "matmul_4": {"out_format": "Float16"},
        "matmul_8": {"weight_format": "Bfp8_b", "fidelity": "LoFi"},
        "nothing*": {"fidelity": "LoFi"},
    }
    run = bert(overrides)
    code, told = in_process.tilescope_json("handoff", run.id, "--netlist", BERT, "--json")
    assert executed(told["snippet"], monkeypatch)[2] == {"layer_0_scores_MatMul": {"math_fidelity": "LoFi"}}
    reasons = {(row["op"], row["field"]): row["why_not"] for row in told["overrides"]}
    assert reasons == {
        ("matmul_8", "fidelity"): None,
        ("matmul_4", "out_format"): "the golden run could not take it, and ran with Float16_b",
        ("matmul_8", "weight_format"): "matmul_8 has no weights",
        ("nothing*", "fidelity"): "it matches no name in the golden run's op table",
    }
    assert code == 1 and "3 overrides that the golden run did not take" in told["warnings"][0]
    assert "matmul_8 has no weights" in ts.hand_off(run).text
    assert not ts.hand_off(bert({"matmul_*": {"weight_format": "Bfp8_b"}}), BERT).unmapped
