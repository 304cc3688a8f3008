import pytest

from tilescope.errors import InputError
from tilescope.knobs import OpOverride, OpOverrides


def test_later_entries_win_field_by_field():
    overrides = OpOverrides.parse(
        '{"matmul_*": {"fidelity": "LoFi", "grid": "2x4"}, "matmul_3": {"fidelity": "HiFi4"}}'
    )
    assert overrides.for_op("matmul_3") == OpOverride(fidelity="HiFi4", grid="2x4")
    assert overrides.for_op("matmul_30").fidelity == "LoFi"
    assert overrides.for_op("matmul_3").grid_shape == (2, 4)
    assert overrides.for_op("add_1") == OpOverride()
    assert overrides.unmatched(["matmul_30"]) == ["matmul_3"]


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
