import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilescope.knobs import check, combine, parse_shell, pybuda, ttmetal

BOTH = [pybuda.catalogue(), ttmetal.catalogue()]

# The line, then the level of its one problem and words that the message must hold.
TRAPS = [
    ("PYBUDA_DISABLE_OP_FUSING=0", "warning", "means on", "unset it"),
    ("PYBUDA_FORCE_SEQUENTIAL=", "warning", "means on", "unset it"),
    ("GOLDEN_WORMHOLE_B0=0", "warning", "means on", "unset it"),
    ("PYBUDA_EXP_APPROX=true", "warning", "off in another", "write 1"),
    ("PYBUDA_OP_PERF=true", "warning", "means off", "write 1"),
    ("PYBUDA_PADDING_PASS_MATMUL=yes", "warning", "means off", "write 1"),
    ("PYBUDA_FORCE_VERIFY_ALL=2", "warning", "means off", "exactly 1"),
    ("SHOW_MATCHING=false", "warning", "means on", "unset it"),
    ("PYBUDA_DISABLE_COMPILE_CACHE=0", "warning", "means on", "write ''"),
    ("PYBUDA_DISABLE_STABLE_SOFTMAX=true", "error", "whole number", "write 1"),
    ("PYBUDA_RIBBON2=1", "warning", "never reads"),
    ("PYBUDA_ENABLE_STABLE_SOFTMAX=1", "warning", "PYBUDA_DISABLE_STABLE_SOFTMAX"),
    ("PYBUDA_SKIP_L1_USAGE_VALIDATION=1", "warning", "never acts", "PYBUDA_EXTRA_L1_MARGIN"),
    ("PYBUDA_ENABLE_T_STREAMING=0", "warning", "does not switch streaming off"),
    ("PYBUDA_LEGALIZER_DETAILED_DEBUGGING=1", "warning", "debug build"),
    ("PYBUDA_FUSE_OP_FIRST_IND=3", "warning", "without PYBUDA_BISECT_FUSING=1"),
    ("PYBUDA_RIBBON2_RIBBON_FOR_EPOCH3=4", "warning", "POLICY_TYPE=Ribbon", "your script"),
    ("PYBUDA_BALANCER_POLICY_TYPE=CNN PYBUDA_NLP_MANUAL_TARGET=9", "warning", "POLICY_TYPE=NLP"),
    ("PYBUDA_FUSED_OP_MULTIPLIER=2", "warning", "NEW_FUSED_ESTIMATES=0"),
    ("PYBUDA_DISABLE_OP_FUSING=1 PYBUDA_BISECT_FUSING=1", "warning", "cancels"),
    ("GOLDEN_WORMHOLE_B0=1 PYBUDA_GOLDEN_BLACKHOLE=1", "warning", "conflicts"),
    ("PYBUDA_DISABLE_INTERACTIVE_PLACER=1 PYBUDA_BALANCER_POLICY_TYPE=Ribbon", "error", "stop the run"),
    ("PYBUDA_AMP_LEVEL=2 PYBUDA_DEFAULT_DF=Float16_b", "warning", "acts as level 1"),
    ("PYBUDA_AMP_LEVEL=1 PYBUDA_DEFAULT_DF=Float16", "warning", "acts as level 2"),
    ("PYBUDA_AMP_LEVEL=2", "info", "acts as level 1"),
    ("PYBUDA_AMP_LEVEL=3", "warning", "takes it for 0"),
    ("PYBUDA_AMP_LIGHT=4", "error", "0, 1, 2 or 3"),
    ("PYBUDA_AMP_LEVLE=1", "warning", "mean PYBUDA_AMP_LEVEL?"),
    ("AMP_LIGHT=1", "warning", "mean PYBUDA_AMP_LIGHT?"),
    ("pybuda_op_perf=1", "warning", "mean PYBUDA_OP_PERF?"),
    ("PYBUDA_GOLDEN_WORMHOLE_B0=1", "warning", "mean GOLDEN_WORMHOLE_B0?"),
    ("PYBUDA_SUPPRESS_T_FACTOR_MM=8", "warning", "mean PYBUDA_SUPRESS_T_FACTOR_MM?"),
    ("unset PYBUDA_DEFAULT_FD", "warning", "mean PYBUDA_DEFAULT_DF?"),
    ("PYBUDA_QQQQQ=1", "warning", "tilescope knobs list"),
    ("PYBUDA_BALANCER_POLICY_TYPE=ribbon", "warning", "runs MinimizeGrid", "mean Ribbon?"),
    ("PYBUDA_DEFAULT_DF=Float16b", "error", "mean Float16_b?"),
    ("PYBUDA_DEFAULT_DF=bfloat16", "error", "mean Float16_b?"),
    ("PYBUDA_NLP_MANUAL_TARGET=1e5", "warning", "read as 1:", "Write 100000"),
    ("PYBUDA_EXTRA_L1_MARGIN=65,536", "warning", "read as 65:", "Write 65536"),
    ("PYBUDA_DISABLE_FUSE_TAGS='add, exp'", "warning", "Write add,exp"),
    ("PYBUDA_DISABLE_FUSE_TAGS=add\u2060", "warning", "zero-width", "Write PYBUDA_DISABLE_FUSE_TAGS=add."),
    ("PYBUDA_DEFAULT_DF='Float16\u200b'", "error", "zero-width", "Write PYBUDA_DEFAULT_DF=Float16."),
    ("PYBUDA_PAD_MM=13:16", "error", "Python dict"),
    ("PYBUDA_BISECT_FUSING=1 PYBUDA_FUSE_OP_FIRST_IND=9 PYBUDA_FUSE_OP_LAST_IND=2", "warning", "Swap"),
    ("""TILESCOPE_OP_OVERRIDES='{"a": {"fidelty": "LoFi"}}'""", "error", "mean fidelity?"),
    ("HOME=/x", "info", "passed on"),
    ("OMP_NUM_THREADS=1", "info", "passed on"),
    ("TT_METAL_WATCHER=0", "warning", "turns the watcher on", "no pause", "unset it"),
    ("TT_METAL_WATCHER=0.5", "warning", "no pause", "500ms"),
    ("TT_METAL_WATCHER=2m", "warning", "every 2 s"),
    ("TT_METAL_WATCHER_APPEND=1", "warning", "without TT_METAL_WATCHER"),
    ("TT_METAL_SLOW_DISPATCH_MODE=0", "warning", "means on"),
    ("TT_METAL_CLEAR_L1=true", "warning", "means off"),
    ("TT_METAL_INSPECTOR=false", "warning", "means on", "write 0"),
    ("TT_METAL_DPRINT_CORES=0-3", "error", "(x,y)-(x,y)"),
    ("TT_METAL_DPRINT_CORES=0,0 TT_METAL_DEVICE_PROFILER=1", "error", "stop the run"),
    ("TT_METAL_WATCHER=1 TT_METAL_NOC_DEBUG_DUMP=1", "error", "stop the run"),
    ("TT_METAL_PROFILER_SYNC=1", "warning", "without TT_METAL_DEVICE_PROFILER=1"),
    (
        "TT_METAL_WATCHER=1 TT_METAL_WATCHER_DEBUG_DELAY=9 TT_METAL_WATCHER_DISABLE_SANITIZE_NOC=1",
        "warning",
        "NoC",
    ),
    ("TTNN_CONFIG_OVERRIDES=enable_logging", "error", "not JSON"),
    ("""TTNN_CONFIG_OVERRIDES='{"enable_loging": true}'""", "warning", ".enable_logging?"),
]


def read(line):
    return combine({}, parse_shell(line).settings, BOTH)


@pytest.mark.parametrize("trap", TRAPS, ids=lambda trap: trap[0])
def test_a_trap_is_explained_and_its_remedy_mends_it(trap):
    line, level, *words = trap
    knobs = read(line)
    [problem] = check(knobs, BOTH)
    assert (problem.level, problem.knob in knobs) == (level, True)
    assert [word for word in words if word not in problem.message] == []
    if problem.fix:
        assert {left.level for left in check(combine(knobs, problem.fix, BOTH), BOTH)} <= {"info"}


@pytest.mark.parametrize(
    "line",
    [
        "PYBUDA_NLP_MANUAL_TARGET=70000",
        "PYBUDA_OP_PERF=0 PYBUDA_PADDING_PASS_MATMUL=0 PYBUDA_DISABLE_OP_FUSING=1",
        "PYBUDA_BALANCER_POLICY_TYPE=CNN PYBUDA_DISABLE_INTERACTIVE_PLACER=1",
        "LOGGER_LEVEL=trace PYBUDA_FORK_JOIN_DEBUG_INFO=1",
        "PYBUDA_PERF_SIMULATOR_LOG=0",
        "PYBUDA_DISABLE_PADDING_PASS=1",
        "PYBUDA_AMP_LEVEL=2; unset PYBUDA_DEFAULT_DF",
        "PYBUDA_AMP_LEVEL=1 PYBUDA_DEFAULT_DF=Float32",
        "TT_METAL_WATCHER=500ms TT_METAL_DPRINT_CORES='(0,0)-(3,3)'",
        "TT_METAL_DEVICE_PROFILER_NOC_EVENTS=1 TT_METAL_PROFILER_SYNC=1",
    ],
)
def test_sound_settings_raise_nothing(line):
    assert check(read(line), BOTH) == []


def test_no_remedy_moves_a_value_to_the_knob_of_opposite_meaning():
    [problem] = check({"PYBUDA_ENABLE_OP_FUSING": "1"}, BOTH)
    assert ("PYBUDA_DISABLE_OP_FUSING" in problem.message, problem.fix) == (True, {})


def test_only_the_golden_device_warns_of_what_it_ignores():
    knobs = {"TT_BACKEND_TIMEOUT": "500", "TILESCOPE_FIDELITY": "LoFi"}
    [problem] = check(knobs, BOTH, golden=True)
    assert (problem.knob, "golden device" in problem.message) == ("TT_BACKEND_TIMEOUT", True)
    assert check(knobs, BOTH) == []


def test_true_and_false_are_never_misread_for_any_switch():
    for knob in (k for each in BOTH for k in each.values() if k.type == "bool" and k.effect == "live"):
        for wanted in (True, False):
            knobs = combine({}, {knob.name: wanted}, BOTH)
            assert knob.is_on(knobs[knob.name]) is wanted, knob.name
            assert [p for p in check(knobs, BOTH) if "without" not in p.message] == []


NAMES = [name.replace("<n>", "7") for each in BOTH for name in each] + ["TTNN_CONFIG_OVERRIDES"]
TEXTS = st.text(st.characters(exclude_characters="\0"), max_size=8) | st.sampled_from(
    ["9" * 5000, "[" * 9999, "²"]
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.dictionaries(st.sampled_from(NAMES), TEXTS, max_size=25))
def test_any_values_get_short_messages_about_knobs_that_are_set(texts):
    knobs = combine({}, texts, BOTH)
    for problem in check(knobs, BOTH, golden=True):
        assert problem.knob in knobs and len(problem.message) < 900
