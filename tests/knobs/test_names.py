"""Short names, wherever a knob is typed."""

import re
from pathlib import Path

import pytest
from support import in_process
from support.searching import shell, warm_bench

import tilescope as ts
from tilescope.knobs import Catalogue, Knob, Settings, combine, full_name, pybuda, short_name, ttmetal
from tilescope.runs import toolchains


def test_every_knob_of_the_golden_device_can_go_by_the_name_in_the_sidebar():
    catalogues = [pybuda.catalogue()]
    names = [name for name, knob in pybuda.catalogue().items() if knob.golden]
    assert [full_name(short_name(name, catalogues), catalogues) for name in names] == names


@pytest.mark.parametrize("name", ["HOME", "CHECKPOINT", "BUILD_DIR", "MASTER_PORT", "NUM_THREADS", "MY_SIZE"])
def test_a_commands_own_variable_is_left_alone(name):
    catalogues = [pybuda.catalogue(), ttmetal.catalogue(), *toolchains.get("nvfuser").catalogues(None)]
    assert combine({}, {name: "1"}, catalogues) == {name: "1"}


def test_a_plug_ins_knob_is_short_unless_the_manual_lists_its_name():
    page = (Path(__file__).parents[2] / "docs" / "knobs.md").read_text()
    listed = re.findall(r"`(\w+)`", page.partition("names a path,")[2].partition("Such a name")[0])
    knobs = [Knob(f"MINE_{name}", "mine", "All") for name in ["LEVEL", *listed]]
    catalogues = [Catalogue("mine", knobs, prefixes=["MINE_"])]
    assert "HOME" in listed
    assert [full_name(name, catalogues) for name in ["LEVEL", *listed]] == ["MINE_LEVEL", *listed]


def test_stored_settings_are_read_as_they_stand():
    assert combine({}, Settings({"AMP_LIGHT": 1}), [pybuda.catalogue()]) == {"AMP_LIGHT": "1"}


def test_the_workbench_and_the_searches_take_short_names():
    bench = warm_bench("example:mlp")
    wanted = [bench.run().pcc, bench.run(PYBUDA_AMP_LIGHT=3).pcc]
    sweep = ts.sweep(bench, {"AMP_LIGHT": [None, 3], "DISABLE_OP_FUSING": ["off"]})
    assert ([point.run.pcc for point in sweep.points], sweep.warnings) == (wanted, [])
    found = ts.bisect(bench, {}, {"AMP_LIGHT": 3, "MICROBATCH": 8}, min_pcc=sum(wanted) / 2)
    assert found.knobs == {"PYBUDA_AMP_LIGHT": "3"}
    bench.set(AMP_LIGHT=3)
    assert bench.knobs == bench.preset.changed({"PYBUDA_AMP_LIGHT": 3})
    with pytest.raises(ts.InputError, match="PYBUDA_AMP_LIGHT is varied twice"):
        ts.sweep(bench, {"AMP_LIGHT": [1], "PYBUDA_AMP_LIGHT": [2]})


def test_a_sweep_says_when_a_short_name_is_not_taken_for_the_knob():
    sweep = ts.sweep(shell('test "$CHECKPOINT" = a'), {"CHECKPOINT": ["a"]})
    assert sweep.points[0].outcome == "passed" and "vary TT_METAL_CHECKPOINT" in sweep.warnings[0]


def test_the_command_line_takes_short_names():
    arguments = "--set", "AMP_LIGHT=3", "--set", "WATCHER=1", "--unset", "DEFAULT_DF", "--json"
    settings = in_process.tilescope_json("knobs", "check", *arguments)[1]["settings"]
    assert settings == {"PYBUDA_AMP_LIGHT": "3", "TT_METAL_WATCHER": "1", "PYBUDA_DEFAULT_DF": None}
