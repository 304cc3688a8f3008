import pytest

from tilescope.errors import InputError
from tilescope.knobs import OpOverride, OpOverrides, check, pybuda
from tilescope.knobs.overrides import KNOB


def test_later_entries_win_field_by_field():
    overrides = OpOverrides.parse(
        '{"matmul_*": {"fidelity": "LoFi", "grid": "2x4"}, "matmul_3": {"fidelity": "HiFi4"}}'
    )
    assert overrides.for_op("matmul_3") == OpOverride(fidelity="HiFi4", grid="2x4")
    assert overrides.for_op("matmul_30").fidelity == "LoFi"
    assert overrides.for_op("matmul_3").grid_shape == (2, 4)
    assert overrides.for_op("add_1") == OpOverride()
    assert overrides.unmatched(["matmul_30"]) == ["matmul_3"]


@pytest.mark.parametrize(
    ("keys", "winner"),
    [
        (["matmul_3", "matmul_*"], "matmul_3"),
        (["matmul_*", "*"], "matmul_*"),
        (["*", "matmul_*"], "matmul_*"),
        (["matmul_*", "*_3"], "*_3"),
        (["*_3", "matmul_*"], "matmul_*"),
        (["matmul_?", "*_3", "matmul_*"], "matmul_?"),
    ],
)
def test_the_more_specific_key_wins_and_otherwise_the_later(keys, winner):
    overrides = OpOverrides({key: {"fidelity": "LoFi"} for key in keys})
    assert overrides.deciding_keys("matmul_3") == {"fidelity": winner}


def test_a_key_that_wins_over_a_later_one_is_pointed_out():
    entries = {"matmul_3": {"fidelity": "HiFi4"}, "matmul_*": {"fidelity": "LoFi"}}
    [problem] = check({KNOB: entries}, [pybuda.catalogue()])
    assert problem.level == "info" and "matmul_3 wins over the later matmul_*" in problem.message
    assert check({KNOB: dict(reversed(entries.items()))}, [pybuda.catalogue()]) == []


def test_the_fields_of_a_fused_op_go_to_the_right_halves_when_it_is_split():
    overrides = OpOverrides({"a+b+c": {"fidelity": "LoFi", "out_format": "Bfp8_b", "epoch_break": True}})
    assert overrides.for_op("_fused_op_0", ("a", "b")) == OpOverride(fidelity="LoFi", epoch_break=True)
    assert overrides.for_op("c") == OpOverride(fidelity="LoFi", out_format="Bfp8_b")
    assert overrides.for_op("_fused_op_1", ("d", "e")) == OpOverride()
    assert (overrides.unmatched(["c"]), overrides.unmatched(["d"])) == ([], ["a+b+c"])


def test_clearing_the_last_field_unsets_the_knob():
    overrides = OpOverrides.parse(None).with_field("a[0]", "fp32_dest", False)
    assert OpOverrides.parse(overrides.text()).for_op("a[0]").fp32_dest is False
    assert overrides.with_field("a[0]", "fp32_dest", None).text() is None


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("{a}", "not JSON"),
        ('{"a": "LoFi"}', "must map op names"),
        ('{"a": {"out_format": "bfp8_b"}}', "Did you mean Bfp8_b"),
        ('{"a": {"fidelity": []}}', "Use LoFi"),
        ('{"a": {"grid": "0x4"}}', "rows x columns"),
        ('{"a": {"epoch_break": "yes"}}', "true or false"),
    ],
)
def test_a_bad_override_says_what_to_write(text, advice):
    with pytest.raises(InputError, match=advice):
        OpOverrides.parse(text)
