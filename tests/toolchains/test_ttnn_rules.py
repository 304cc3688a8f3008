"""The overrides of a TT-NN program, and the code that they come back as. None of this needs ttnn."""

import pytest
from support.journals import TENSOR, Journal

import tilescope as ts
from tilescope.analysis.overrides import for_all_like, for_one, options, pending
from tilescope.knobs import OpOverrides, Settings
from tilescope.readers.program.calls import ProgramRun
from tilescope.toolchains.ttnn_golden import knobs
from tilescope.toolchains.ttnn_golden.snippet import snippet
from tilescope.ttnn_env import install

KNOB = "TILESCOPE_OP_OVERRIDES"
RAISED = {
    "compute": {"fidelity": "HiFi4", "fp32_dest": False, "l1_accumulate": True, "approximate": False},
    "overridden": {"fidelity": {"from": "LoFi", "to": "HiFi4"}},
    "arguments": {"compute_kernel_config": {"type": "WormholeComputeKernelConfig"}},
}


def test_each_kind_of_key_becomes_a_rule():
    keys = ["linear@a/m.py:3", "m.py:3", "ttnn.linear", "*"]
    settings = Settings(
        {"TILESCOPE_APPROXIMATE": "off", KNOB: {key: {"weight_format": "Bfp8_b"} for key in keys}}
    )
    rules = knobs.rules(settings)
    assert [(rule.op, rule.file, rule.line) for rule in map(rules.get, keys)] == [
        ("linear", "a/m.py", 3),
        (None, "m.py", 3),
        ("ttnn.linear", None, None),
        (None, None, None),
    ]
    assert (rules["*"].weight_type, rules["TILESCOPE_APPROXIMATE"].approximate) == ("bfloat8_b", False)


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({KNOB: {"lin*": {"fidelity": "LoFi"}}}, "Write a line"),
        ({KNOB: {"m.py": {"fidelity": "LoFi"}}}, "Write a line"),
        ({KNOB: {"linear@m.py:3#2": {"fidelity": "LoFi"}}}, "Write a line"),
        ({KNOB: {"linear": {"grid": "2x2"}}}, "takes no override of grid"),
        ({KNOB: {"linear": {"weight_format": "Bfp2_b"}}}, "ttnn has no Bfp2_b"),
        ({"TILESCOPE_DEVICE": "grayskull"}, "wormhole_b0"),
        ({}, "tilescope setup ttnn --torch"),
    ],
)
def test_what_cannot_run_is_refused_with_what_to_do(changes, told, monkeypatch, tmp_path):
    monkeypatch.delenv(install.SETTING, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ts.InputError, match=told):
        ts.Workbench(command="pytest a.py", toolchain="ttnn-golden").run(changes)


def test_a_choice_on_screen_goes_to_the_whole_line_or_to_the_op_type(tmp_path):
    journal = Journal()
    form = {"compute": {"fidelity": "LoFi"}, "can_override": ["fidelity", "weight_type"]}
    form["weight"] = {"input": 1, "dtype": "bfloat16", "elements": 1024}
    for line in (3, 3, 4):
        journal.call("linear", line, form=form)
    ops = journal.report(tmp_path).ops
    first, second, other = ops.to_dict("records")
    chosen = for_one(OpOverrides(), second, "weight_format", "bfloat8_b")
    assert chosen.entries == {"linear@model.py:3": {"weight_format": "bfloat8_b"}}
    assert pending(ops, chosen)["weight_format"] == dict.fromkeys((0, 1), "bfloat16 → bfloat8_b")
    assert options(chosen, first, "fp32_dest")[0] == {}
    chosen = for_all_like(ops, chosen, first, "fidelity", "HiFi2")
    assert chosen.entries["linear"] == {"fidelity": "HiFi2"}
    assert options(chosen, other, "fidelity")[0]["auto"] == "HiFi2 (from linear)"


def code_for(journal, source, folder):
    if source:
        journal.add("source", file="/repo/model.py", text=source)
    return snippet(journal.report(folder).part(ProgramRun))


class Recording:
    """Stands in for ttnn: each call gives back its name and arguments."""

    def __init__(self, name):
        self.name = name

    def __getattr__(self, name):
        return Recording(name)

    def __call__(self, *arguments, **keywords):
        return self.name, arguments, keywords


@pytest.mark.parametrize(
    "statement",
    [
        "y = ttnn.linear(1, 2, core_grid='é')",
        "é = 0; y = ttnn.linear(1, 2, core_grid='é', compute_kernel_config=old)",
        "y = (ttnn.relu(0), ttnn.linear(\n        1,  # The input.\n        2, core_grid='é',\n    ))[1]",
        "y = ttnn.linear(1, 2, **{'core_grid': 'é', 'compute_kernel_config': None})",
    ],
)
def test_the_code_is_the_same_call_with_the_whole_config(statement, tmp_path):
    journal = Journal()
    journal.call("linear", 2, form=RAISED)
    code = code_for(journal, f"def f():\n    {statement}\n", tmp_path)
    assert code.startswith("# model.py:2: fidelity LoFi -> HiFi4\n")
    exec(code, names := {"ttnn": Recording("ttnn")})
    op, arguments, keywords = names["y"]
    config = keywords.pop("compute_kernel_config")[2]
    assert (op, arguments, keywords, config.pop("math_fidelity").name) == (
        "linear",
        (1, 2),
        {"core_grid": "é"},
        "HiFi4",
    )
    assert config == {"math_approx_mode": False, "fp32_dest_acc_en": False, "packer_l1_acc": True}


def test_without_the_source_it_gives_the_arguments(tmp_path):
    journal = Journal()
    journal.call("linear", 2, form=RAISED)
    assert "# Pass this to that call:\ncompute_kernel_config=ttnn." in code_for(journal, None, tmp_path)


@pytest.mark.parametrize("input_line", [1, 2])
def test_a_weight_is_changed_where_it_is_made_unless_that_line_makes_more(input_line, tmp_path):
    journal = Journal()
    x, weight = journal.call("from_torch", input_line), journal.call("from_torch", 2)
    made = {"input": 1, "dtype": "bfloat8_b", "elements": 1024, "file": "/repo/model.py", "line": 2}
    form = {"inputs": [TENSOR] * 2, "weight": made, "overridden": {"weight_type": {"to": "bfloat8_b"}}}
    journal.call("matmul", 3, x, weight, form=form)
    code = code_for(journal, "\nw = ttnn.from_torch(w, dtype=ttnn.bfloat16)\n", tmp_path)
    assert ("w = ttnn.from_torch(\n    w,\n    dtype=ttnn.bfloat8_b,\n)" in code) == (input_line == 1)
    assert ("only the calls that need it" in code) == (input_line == 2)


def test_a_helper_that_only_one_caller_overrode_is_not_rewritten_for_all(tmp_path):
    journal = Journal()
    for caller, form in ((8, RAISED), (9, {"compute": {"fidelity": "LoFi"}})):
        stack = [["/repo/model.py", line, "f"] for line in (2, caller)]
        journal.call("linear", 2, form={**form, "stack": stack})
    code = code_for(journal, "\ny = ttnn.linear(x, w)\n", tmp_path)
    assert "HiFi4, when called from model.py:8\n" in code and "y = " not in code


def test_a_hand_off_of_last_says_when_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "last").touch()
    with pytest.raises(ts.InputError, match="is a file or folder here"):
        ts.hand_off("last")
