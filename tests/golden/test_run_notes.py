"""What a run says of its throughput, and of knobs that did nothing."""

import pytest
from support.golden_runs import Compiler, saved
from support.in_process import tilescope

from tilescope.golden.importer.examples import Sketch
from tilescope.knobs import check, pybuda

MLP, FORK_JOIN = "example:mlp", "example:fork-join"
NUM_CHIPS, SNAKE = "PYBUDA_OVERRIDE_NUM_CHIPS", "PYBUDA_PLACER_SNAKE"
DATA_PARALLEL = {"PYBUDA_N300_DATA_PARALLEL": 1}
GRAYSKULLS = {"GOLDEN_WORMHOLE_B0": None, NUM_CHIPS: 2}
LOG, FORK, JOIN = (f"PYBUDA_FORK_JOIN_DEBUG_{end}" for end in ("INFO", "FORK_NAME", "JOIN_NAME"))


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    compile_ = Compiler(tmp_path_factory.mktemp("runs"))
    return lambda model, knobs: compile_(model, {"PYBUDA_COMPILE_DEPTH": "generate_netlist", **knobs})


def notes_with(words, run):
    return [note for note in run["notes"] if words in note]


@pytest.mark.parametrize(("outputs", "epochs"), [(["late"], 2), (["early", "late"], 4)])
def test_data_parallel_says_where_gathering_cuts_the_model(place, tmp_path, outputs, epochs):
    net = Sketch()
    early = net.op("Tanh", "early", net.dense("first", net.input("x", (1, 64, 64)), 64, 64))
    net.op("Tanh", "late", net.dense("second", early, 64, 64))

    run = place(saved(net.model(*outputs), tmp_path), DATA_PARALLEL)

    assert run["epochs"] == epochs
    assert len(notes_with("takes 2 of the 4 epochs, and cuts the model at tanh", run)) == len(outputs) - 1
    assert len(notes_with("Gathering", run)) == len(outputs) - 1


@pytest.mark.parametrize("batch", [1, 4])
def test_a_batch_is_said_to_be_one_input_and_claims_no_agreement(place, tmp_path, batch):
    net = Sketch()
    run = place(saved(net.model(net.conv("conv", net.input("x", (batch, 8, 8, 8)), 8, 8, 3)), tmp_path), {})

    assert bool(notes_with(f"One input is {batch} images", run)) == (batch > 1)
    assert bool(run["throughput_agreement"]) == (batch == 1)
    assert bool(notes_with("recordings at hand, so another model may agree less well", run)) == (batch == 1)


def test_a_pooling_that_departs_from_pybuda_claims_no_agreement(place, tmp_path):
    net = Sketch()
    pooled = net.op("MaxPool", "y", net.input("x", (1, 8, 8, 8)), kernel_shape=[3, 3], pads=[1] * 4)

    run = place(saved(net.model(pooled), tmp_path), {})

    assert notes_with("PyBuda's result would differ", run)
    assert run["inputs_per_s"]
    assert not run["throughput_agreement"]


def test_a_compile_that_pybuda_would_not_finish_claims_no_agreement(place, tmp_path):
    net = Sketch()
    model = saved(net.model(net.conv("conv", net.input("x", (1, 8, 8, 8)), 8, 8, 3)), tmp_path)

    run = place(model, {"PYBUDA_TEMP_SPARSE_ESTIMATE_ARGS_PER_CORE": 1})

    assert notes_with("PyBuda itself would stop with an error", run)
    assert not run["throughput_agreement"]


@pytest.mark.parametrize(("knob", "end"), [(FORK, "fork"), (JOIN, "join")])
def test_a_log_filter_that_matches_nothing_says_what_would(place, knob, end):
    [note] = notes_with(f"{knob} is nope, which names no {end}", place(FORK_JOIN, {LOG: 1, knob: "nope"}))

    offered = note.rpartition(": ")[2].rstrip(".")
    assert not notes_with(knob, place(FORK_JOIN, {LOG: 1, knob: offered}))


@pytest.mark.parametrize(
    ("knob", "value", "others", "reason"),
    [
        (NUM_CHIPS, 4, DATA_PARALLEL, "PYBUDA_N300_DATA_PARALLEL overrides it"),
        (SNAKE, 1, {}, "there is only one chip"),
        (SNAKE, 1, GRAYSKULLS, "which Grayskull lacks"),
        (SNAKE, 1, {NUM_CHIPS: 2, "PYBUDA_WORMHOLE_PIPELINED_PLACER": 1}, "gives each epoch one chip"),
        ("PYBUDA_GOLDEN_BLACKHOLE", 1, {}, "GOLDEN_WORMHOLE_B0 cancels it"),
        (FORK, "a", {}, f"it needs {LOG}=1"),
        (FORK, "a", {LOG: 1}, "no epoch of this placement has a fork"),
        ("PAD_SPARSE_MM", "{5:6}", {}, "written in full, as PYBUDA_PAD_SPARSE_MM, and even then"),
    ],
)
def test_an_ignored_knob_gets_the_one_reason_that_applies(place, knob, value, others, reason):
    assert reason in place(MLP, {knob: value, **others})["ignored_because"][knob]


def test_no_knob_asks_for_a_log_level_or_a_debug_build_on_the_golden_device():
    catalogue = pybuda.catalogue()
    settings = {name.replace("<n>", "0"): "1" for name in catalogue}

    def needless(golden):
        messages = [problem.message for problem in check(settings, [catalogue], golden=golden)]
        return [each for each in messages if "without LOGGER_LEVEL" in each or "acts only in a debug" in each]

    assert needless(golden=False)
    assert needless(golden=True) == []


def test_the_command_line_warns_once_and_only_of_what_is_so(tmp_path, monkeypatch):
    monkeypatch.setenv("TILESCOPE_HOME", str(tmp_path))
    knobs = "FORK_JOIN_DEBUG_INFO=1", "LEGALIZER_DETAILED_DEBUGGING=1", "PAD_SPARSE_MM={5:6}"

    done = tilescope(
        "compile", FORK_JOIN, "--set=COMPILE_DEPTH=generate_netlist", *(f"--set={each}" for each in knobs)
    )

    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 0
    assert said.count("takes no table of padded sizes") == 1
    assert not [
        words for words in ("LOGGER_LEVEL", "debug build", "Did you mean", "not a knob") if words in said
    ]
