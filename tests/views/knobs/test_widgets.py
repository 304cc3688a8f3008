import ipywidgets
import pytest

import tilescope as ts

NAMES = (
    "PYBUDA_AMP_LEVEL",
    "PYBUDA_DISABLE_OP_FUSING",
    "PYBUDA_NLP_MANUAL_TARGET",
    "PYBUDA_DEFAULT_DRAM_PARAMETERS",
)


def test_widgets_change_the_workbench_and_switch_off_by_unsetting():
    bench = ts.Workbench()
    *controls, _ = ts.widgets(bench, *NAMES).children
    kinds = [ipywidgets.Dropdown, ipywidgets.Checkbox, ipywidgets.Text, ipywidgets.Dropdown]
    assert ([type(control) for control in controls], bench.knobs) == (kinds, bench.preset)
    for control, value in zip(controls, ["1", True, "70000", False], strict=True):
        control.value = value
    assert [bench.knobs[name] for name in NAMES] == ["1", "1", "70000", "0"]
    for control, value in zip(controls, ["", False, "", ""], strict=True):
        control.value = value
    assert [bench.knobs[name] for name in NAMES] == [None] * 4


def test_widgets_follow_the_workbench_and_explain_a_trap_without_mending_it():
    bench = ts.Workbench()
    level, fusing, target, _, traps = ts.widgets(bench, *NAMES).children
    bench.set(PYBUDA_AMP_LEVEL="<b>", PYBUDA_DISABLE_OP_FUSING="0", PYBUDA_NLP_MANUAL_TARGET=9)
    assert (level.value, fusing.value, target.value) == ("<b>", True, "9")
    assert bench.knobs["PYBUDA_DISABLE_OP_FUSING"] == "0"
    assert "means on" in traps.value and "&lt;b&gt;" in traps.value and "<b>" not in traps.value
    bench.reset()
    assert (level.value, fusing.value, target.value, traps.value) == ("", False, "", "")


def test_a_closed_box_is_unlinked():
    bench = ts.Workbench()
    box = ts.widgets(bench, "PYBUDA_AMP_LEVEL")
    box.close()
    bench.set(PYBUDA_AMP_LEVEL=1)
    assert box.children[0].value == ""


def test_a_short_name_stands_for_the_knob():
    bench = ts.Workbench()
    ts.widgets(bench, "AMP_LEVEL").children[0].value = "1"
    assert bench.knobs == bench.preset.changed({"PYBUDA_AMP_LEVEL": 1})


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(ts.InputError, match="Did you mean PYBUDA_AMP_LEVEL"):
        ts.widgets(ts.Workbench(), "AMP_LEVL")
