import json

import pytest
from support.golden_runs import Compiler
from support.layered_models import layered_model

import tilescope as ts
from tilescope.knobs.override_rules import with_rule
from tilescope.knobs.overrides import KNOB, OpOverrides
from tilescope.model.module_paths import is_within, respelt

MODULES = {
    "matmul_1": "model.layers.3.mlp.up_proj",
    "matmul_2": "model.layers.3.self_attn.v_proj",
    "matmul_3": "model.layers.30.mlp.up_proj",
    "matmul_4": "pooler.dense",
    "max_pool2d_5": "stem",
    "conv2d_6.dc.sparse_matmul.1": "stem",
}


def formats(*rules):
    overrides = OpOverrides()
    for rule in rules:
        overrides = with_rule(overrides, rule)
    found = {name: overrides.among(MODULES).for_op(name).weight_format for name in MODULES}
    return {name: value for name, value in found.items() if value}


@pytest.mark.parametrize(
    ("path", "pattern", "expected"),
    [
        ("model.layers.3.mlp.up_proj", "*.mlp.*", True),
        ("model.layers.3.mlp", "*.mlp.*", True),
        ("mlp.fc", "*.mlp.*", True),
        ("model.mlp_norm", "*.mlp.*", False),
        ("model.layers.3.mlp", "model.layers.3", True),
        ("model.layers.30.mlp", "model.layers.3", False),
        ("model.layers.28.mlp", "*.layers.2[89]", True),
        ("model.layers.3.mlp.up_proj", "*_proj", True),
        ("model.layers.3.mlp", "layers.3", False),
        ("", "*", False),
        ("model.layers.3", "model.layers.3.", True),
        ("model.layers.3.mlp", "model.layers.3.", False),
        ("layer1.0.conv2", ".*conv2*", True),
    ],
)
def test_a_pattern_matches_a_module_and_all_inside_it(path, pattern, expected):
    assert is_within(path, pattern) is expected


@pytest.mark.parametrize("order", [1, -1])
def test_the_narrower_pattern_wins_in_either_order(order):
    rules = ["model.layers.3.mlp=Bfp2_b", "*.mlp.*=Bfp4_b", "*=Bfp8_b"][::order]

    assert formats(*rules) == {
        "matmul_1": "Bfp2_b",
        "matmul_2": "Bfp8_b",
        "matmul_3": "Bfp4_b",
        "matmul_4": "Bfp8_b",
        "max_pool2d_5": "Bfp8_b",
    }


def test_of_patterns_that_only_overlap_the_later_wins_and_a_name_wins_over_both():
    assert formats("*.mlp.*=Bfp4_b", "model.layers.3=Bfp8_b")["matmul_1"] == "Bfp8_b"
    assert formats("model.layers.3=Bfp8_b", "*.mlp.*=Bfp4_b")["matmul_1"] == "Bfp4_b"
    assert formats("matmul_1=Bfp2_b", "model.layers.3.mlp.up_proj=Bfp4_b") == {"matmul_1": "Bfp2_b"}


def test_a_key_that_names_ops_keeps_its_meaning_and_a_sparse_matmul_is_passed_over():
    assert formats("*pool*=Bfp4_b") == {"max_pool2d_5": "Bfp4_b"}
    assert formats("pooler*=Bfp4_b") == {"matmul_4": "Bfp4_b"}
    assert formats("stem=Bfp4_b") == {"max_pool2d_5": "Bfp4_b"}


def test_a_key_with_two_meanings_earns_a_caution_and_a_dot_in_front_chooses_modules():
    def caution(key):
        return OpOverrides({key: {"fidelity": "LoFi"}}, MODULES).other_meaning(key)

    assert caution("*pool*") == (
        "*pool* means ops by name, such as max_pool2d_5. For modules, such as pooler.dense, write .*pool*"
    )
    assert formats(".*pool*=Bfp4_b") == {"matmul_4": "Bfp4_b"}
    assert [key for key in ("*", "matmul_*", "*.mlp.*", ".*pool*", "stem", "*.3.*") if caution(key)] == []


@pytest.mark.parametrize("pattern", ["*.1.*", "*.1", "*.[1-2].*"])
def test_a_number_between_dots_is_a_layers_and_not_that_of_an_ops_step(pattern):
    modules = {
        "softmax_1.dc.subtract.1": "h.0.attn",
        "layernorm_2.dc.sum.1.lc1": "h.0.ln",
        "add_3": "h.1.mlp",
    }
    overrides = with_rule(OpOverrides(), f"{pattern}=LoFi").among(modules)

    assert [name for name in modules if overrides.for_op(name).fidelity] == ["add_3"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("v_proj", "*.v_proj"),
        ("layers.3", "*.layers.3"),
        ("model.layers[3].mlp", "model.layers.3.mlp"),
        ("/model/layers.3/mlp", "model.layers.3.mlp"),
        ("pooler.dense.weight", "pooler.dense"),
        ("model.layers.{2,3}.mlp", "model.layers.[23].mlp"),
        ("model.layers.3.", "model.layers.3"),
        ("model.layers.4", None),
    ],
)
def test_a_module_as_other_tools_write_it_is_respelt(written, meant):
    assert respelt(written, MODULES.values()) == meant


def test_a_compile_warns_of_a_key_with_two_meanings_and_suggests_a_spelling(tmp_path):
    rules = {"*ad*": {"fidelity": "LoFi"}, "up": {"fidelity": "LoFi"}}

    unmatched, ambiguous = Compiler(tmp_path)(layered_model(tmp_path, 1), {KNOB: rules})["warnings"]

    assert unmatched == "The override for up matches no op. Did you mean *.up?"
    assert "such as add_" in ambiguous and "such as head, write .*ad*" in ambiguous


def test_a_rule_takes_any_field_and_other_spellings():
    assert with_rule(
        OpOverrides(), " head = bfloat8_b, lofi, fp32_dest=on, out_format=bf16, grid=2x4"
    ).entries == {
        "head": {
            "weight_format": "Bfp8_b",
            "fidelity": "LoFi",
            "fp32_dest": True,
            "out_format": "Float16_b",
            "grid": "2x4",
        }
    }


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("*.mlp.*", "a pattern, = and its settings"),
        ("=Bfp4_b", "a pattern, = and its settings"),
        ("*=Bfp4b", "Did you mean Bfp4_b"),
        ("*=HiFi5", "fidelity of"),
        ("*=Bfp4_b,Bfp8_b", "given twice"),
        ("*=weights=Bfp4_b", "unknown field"),
    ],
)
def test_a_bad_rule_says_what_is_wrong(rule, complaint):
    with pytest.raises(ts.InputError, match=complaint):
        with_rule(OpOverrides(), rule)


def test_a_compile_obeys_patterns_of_modules_and_reports_one_that_matches_nothing(tmp_path):
    rules = {
        "*.mlp.*": {"weight_format": "Bfp4_b"},
        "*": {"weight_format": "Bfp8_b"},
        "head": {"grid": "1x2"},
        "*.atn.*": {"fidelity": "LoFi"},
    }
    report = ts.open(Compiler(tmp_path)(layered_model(tmp_path, 1), {KNOB: rules})["files"])

    matmuls = report.ops[report.ops["type"] == "matmul"].set_index("module")
    assert matmuls["weight_format"].to_dict() == {
        "model.layers.0.attn.v": "Bfp8_b",
        "model.layers.0.mlp.up": "Bfp4_b",
        "model.layers.0.mlp.down": "Bfp4_b",
        "head": "Bfp8_b",
    }
    assert matmuls.at["head", "grid"] == "1x2"
    assert report.warnings == ["The override for *.atn.* matches no op. Did you mean *.attn.*?"]


def test_a_workbench_keeps_and_takes_back_overrides():
    bench = ts.Workbench("example:mlp")

    bench.override("*.mlp.*", "Bfp4_b", "LoFi")
    bench.override("*.mlp.*", fidelity=None)
    assert json.loads(bench.knobs[KNOB]) == {"*.mlp.*": {"weight_format": "Bfp4_b"}}
    bench.override("*.mlp.*", weight_format=None)
    assert KNOB not in bench.knobs
