import json
from pathlib import Path

import pytest

from tilescope.errors import InputError
from tilescope.knobs import (
    Catalogue,
    Knob,
    Nest,
    Settings,
    combine,
    folded,
    inherited,
    pybuda,
    risky_settings,
    to_environment,
    ttmetal,
)

BOTH = [pybuda.catalogue(), ttmetal.catalogue()]
TTNN = "TTNN_CONFIG_OVERRIDES"


def test_python_values_become_the_texts_that_compilers_read():
    given = {"A": 3, "B": True, "C": ["x", 2], "D": {13: 16}, "E": {"k": True}, "F": Path("a/b"), "G": None}
    texts = ["3", "1", "x,2", "{13: 16}", '{"k": true}', "a/b", None]
    assert list(Settings(given).values()) == texts


@pytest.mark.parametrize("bad", [{"A B": "1"}, {"A;rm": "1"}, {"": "1"}, {"A": "x\0"}])
def test_what_no_variable_can_hold_is_refused(bad):
    with pytest.raises(InputError):
        Settings(bad)


def test_false_unsets_unless_that_would_leave_the_switch_on_or_undecided():
    off = {
        "PYBUDA_DISABLE_OP_FUSING": None,
        "PYBUDA_OP_PERF": None,
        "TT_METAL_WATCHER": None,
        "PYBUDA_PADDING_PASS_MATMUL": "0",
        "PYBUDA_DEFAULT_DRAM_PARAMETERS": "0",
        "PYBUDA_DISABLE_COMPILE_CACHE": "",
        f"{TTNN}.enable_fast_runtime_mode": "false",
    }
    assert combine({}, dict.fromkeys(off, False), BOTH) == off


def test_choosing_a_chip_replaces_the_other():
    blackhole = combine(pybuda.GOLDEN_PRESET, {"PYBUDA_GOLDEN_BLACKHOLE": 1}, BOTH)
    assert (blackhole["GOLDEN_WORMHOLE_B0"], blackhole["PYBUDA_GOLDEN_BLACKHOLE"]) == (None, "1")
    assert combine(pybuda.GOLDEN_PRESET, blackhole, BOTH) == blackhole
    assert combine(blackhole, {"GOLDEN_WORMHOLE_B0": True}, BOTH)["PYBUDA_GOLDEN_BLACKHOLE"] is None
    assert (
        combine(pybuda.GOLDEN_PRESET, {"PYBUDA_GOLDEN_BLACKHOLE": False}, BOTH)["GOLDEN_WORMHOLE_B0"] == "1"
    )


def test_nested_keys_fold_into_typed_json_over_the_inherited_ones():
    shell = inherited({TTNN: '{"report_name": "7", "enable_logging": true, "new_key": [1]}'}, BOTH)
    knobs = combine(shell, {f"{TTNN}.enable_logging": None, f"{TTNN}.comparison_mode_pcc": 0.9}, BOTH)
    [(name, text)] = to_environment(knobs, BOTH).items()
    assert (name, json.loads(text)) == (
        TTNN,
        {"report_name": "7", "new_key": [1], "comparison_mode_pcc": 0.9},
    )
    assert to_environment(combine(knobs, {TTNN: None}, BOTH), BOTH) == {TTNN: None}


def test_options_of_an_argument_stay_out_of_the_environment():
    nest = Nest(
        "OPT",
        lambda keys: " ".join(map("=".join, keys.items())),
        lambda text: dict(word.split("=") for word in text.split()),
        exported=False,
    )
    catalogues = [Catalogue("opt", [Knob("OPT.opt-level", "opt", "All")], nests=[nest])]
    knobs = combine({"X": "1"}, {"OPT": "opt-level=1 b=2", "OPT.opt-level": 2}, catalogues)
    assert (folded(knobs, nest), to_environment(knobs, catalogues)) == ("opt-level=2 b=2", {"X": "1"})


def test_only_catalogued_variables_are_inherited():
    environ = {
        "HF_TOKEN": "secret",
        "PYBUDA_TOKEN": "secret",
        "TT_METAL_WATCHER": "0",
        "PYTEST_CURRENT_TEST": "t",
    }
    assert inherited(environ, BOTH) == {"TT_METAL_WATCHER": "0"}


def test_what_can_run_code_or_is_unknown_is_listed():
    risky = {
        "LD_PRELOAD": "x.so",
        "PYTHONPATH": ".",
        "TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE": "echo",
        "PYBUDA_COMPILER_CACHE": "cycles.pickle",
        "LOGGER_FILE": ".bashrc",
    }
    harmless = {"PYBUDA_AMP_LEVEL": "1", "LD_AUDIT": None, TTNN: '{"enable_logging": true, "tmp_dir": "x"}'}
    found = risky_settings({**risky, **harmless}, BOTH)
    assert {risk.name: risk.value for risk in found} == {**risky, f"{TTNN}.tmp_dir": "x"}
