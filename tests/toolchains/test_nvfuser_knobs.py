import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilescope.knobs import check
from tilescope.toolchains.nvfuser import knobs as nvfuser
from tilescope.toolchains.nvfuser.knobs import parse_options, write_options


def test_the_four_lists():
    sizes = {name: len(knob.options) for name, knob in nvfuser.catalogue().items() if knob.type == "options"}
    assert sizes == {"NVFUSER_DUMP": 51, "NVFUSER_ENABLE": 25, "NVFUSER_DISABLE": 22, "NVFUSER_PROF": 5}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("", {}),
        ("a,b(x,y),", {"a": (), "b": ("x", "y")}),
        ("a()", {"a": ("",)}),
        ("a(1),a(2)", {"a": ("2",)}),
        ("a, b", {"a": (), " b": ()}),
        ("a(f(x)", {"a": ("f(x",)}),
    ],
)
def test_the_exact_syntax(text, options):
    assert parse_options(text) == options


@pytest.mark.parametrize("text", [",a", "a,,b", "a(x", "a(x)b", "a(f(x))"])
def test_what_nvfuser_refuses_is_an_error(text):
    assert [problem.level for problem in check({"NVFUSER_DUMP": text}, [nvfuser.catalogue()])] == ["error"]


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.text("ab_.", min_size=1), st.lists(st.text("x( *"), max_size=3).map(tuple)))
def test_options_survive_writing(options):
    assert parse_options(write_options(options)) == options


def test_an_argument_cannot_hold_a_comma():
    with pytest.raises(ValueError, match="ftrace"):
        write_options({"ftrace": ["a{1,2}"]})


@pytest.mark.parametrize(
    ("text", "level", "fix"),
    [
        ("ptx, sass", "error", {"NVFUSER_DUMP": "ptx,sass"}),
        ("ptx,cuda_kernal", "warning", {"NVFUSER_DUMP": "ptx,cuda_kernel"}),
        ("lower_verbose()", "warning", {"NVFUSER_DUMP": "lower_verbose"}),
        ("ftrace(a),ftrace(b)", "warning", {"NVFUSER_DUMP": "ftrace(b)"}),
        ("transform_propagator", "info", {"NVFUSER_DISABLE": "nvtx,parallel_compile"}),
    ],
)
def test_each_trap_has_its_remedy(text, level, fix):
    (problem,) = check({"NVFUSER_DUMP": text, "NVFUSER_DISABLE": "nvtx"}, [nvfuser.catalogue()])
    assert (problem.level, problem.fix) == (level, fix)


def test_the_old_prefix_is_pointed_out():
    (problem,) = check({"PYTORCH_NVFUSER_DUMP": "ptx"}, [nvfuser.catalogue()])
    assert problem.fix == {"PYTORCH_NVFUSER_DUMP": None, "NVFUSER_DUMP": "ptx"}
