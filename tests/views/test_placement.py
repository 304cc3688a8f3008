"""The grid, the details, the headline and the opener, through their data and with no browser."""

import re

import pandas as pd
import pytest

from tilescope.model.report import OP_COLUMNS, Chip, Figure, Report
from tilescope.views.shell.details import Details
from tilescope.views.shell.headline import Headline
from tilescope.views.shell.opener import Opener
from tilescope.views.shell.placement import Placement
from tilescope.views.tabs.op_perf import OpPerf
from tilescope.workbench import Workbench


def showing(ops, cores):
    ops = pd.DataFrame(ops)
    ops = ops.reindex(columns=[*dict.fromkeys([*OP_COLUMNS, *ops])])
    return Workbench.showing(Report(ops, pd.DataFrame(cores), Chip("toy", 2, 4)))


def text(view):
    return " ".join(re.sub("<[^>]*>", " ", view.html).split())


@pytest.fixture
def placed():
    ops = {"name": ["wide", "small"], "type": "add", "cores": [2, 1], "rel_rms": [0.2, 0.1], "cycles": [5, 9]}
    cores = {"device": 0, "epoch": 0, "x": [0, 1, 2], "y": 0, "op": ["wide", "wide", "small"]}
    return showing(ops, {**cores, "rel_rms": [0.05, 0.35, 0.1]})


def test_the_worst_core_is_marked_beside_a_name_and_never_over_it(placed):
    labels = Placement(placed).grid.labels
    placed.colour_by = "error"
    assert (labels.data["text"], int(labels.data["x"][-1])) == (["wide", "small", "▲"], 1)
    placed.colour_by = "cycles"
    assert labels.data["text"] == ["wide", "▲ small"]


def test_all_of_several_equal_ops_are_marked_and_named():
    ops = {"name": ["one", "quick", "other"], "type": "add", "limiter_cycles": [9, 5, 9]}
    bench = showing(ops, {"device": 0, "epoch": 0, "x": [0, 1, 2], "y": 0, "op": ops["name"]})
    bench.colour_by = "cycles"
    assert Placement(bench).grid.labels.data["text"] == ["▲ one", "quick", "▲ other"]
    assert "Slowest one other 9 cycles" in text(Details(bench).pane)


def test_the_details_give_the_error_that_coloured_the_core(placed):
    details = Details(placed)
    placed.select(core=(1, 0))
    assert "Accumulated 20% This core 35%" in text(details.pane)
    placed.select(core=(2, 0))
    assert "1 core" in text(details.pane) and "This core" not in text(details.pane)


def test_worst_goes_by_a_colouring_that_the_page_does_not_show_yet(placed):
    view = Placement(placed)
    assert "by error" in view.controls.html

    placed.colour_by = "cycles"
    view.controls.act("worst")

    assert (placed.op, placed.colour_by) == ("small", "cycles")


def test_a_profile_opens_on_the_longest_op_that_states_its_cores():
    ops = {"name": ["quick", "long", "unstated"], "type": "Exp", "duration_us": [1.0, 5.0, 9.0]}
    inputs = {"in_shapes": [((32, 64), (64, 96))] * 3, "in_dtypes": [("BF16", "BF8")] * 3, "gap_us": 2.5e6}
    cores = {"device": 0, "epoch": None, "x": [0, 1], "y": 0, "op": ["quick", "long"]}
    bench = showing({**ops, **inputs}, cores)
    view, details = Placement(bench), Details(bench)
    assert (view.grid.labels.data["text"], bench.op) == (["long"], None)
    view.grid.click(1, 0)
    assert (bench.op, bench.core) == ("long", (1, 0))
    assert "5 µs · after a gap of 2.5 s Inputs 32×64 · BF16 64×96 · BF8" in text(details.pane)
    bench.select("unstated")
    assert "not stated" in view.footer.html and "Not used" not in "".join(view.grid.cells.data["tip"])


def two_chips(copied=False):
    """`a` on chip 0 feeds `b` there, and `c` on chip 3. Or all three are copied onto both."""
    places = [(0, "a", 0), (0, "b", 1), (3, "c", 2), *([(3, "a", 0), (3, "b", 1), (0, "c", 2)] * copied)]
    cores = pd.DataFrame(places, columns=["device", "op", "x"]).assign(epoch=0, y=1)
    ops = pd.DataFrame({"name": list("abc"), "op_key": list("abc"), "type": "add"})
    edges = pd.DataFrame({"producer": "a", "consumer": ["b", "c"]})
    ops = ops.reindex(columns=[*dict.fromkeys([*OP_COLUMNS, *ops])])
    return Workbench.showing(Report(ops, cores, Chip("toy", 2, 4), edges=edges))


def test_chips_lie_side_by_side_with_the_edges_between_them():
    bench = two_chips()
    view = Placement(bench)
    labels, links = view.grid.labels, view.grid.links
    centres = dict(
        zip(labels.data["text"], zip(labels.data["x"], labels.data["y"], strict=True), strict=True)
    )
    assert centres == {
        "a": (0.5, 2.5),
        "b": (1.5, 2.5),
        "Chip 0": (2, 0.5),
        "c": (7.5, 2.5),
        "Chip 3": (7, 0.5),
    }
    assert [
        (int(start), int(end)) for start, end in zip(links.data["x_start"], links.data["x_end"], strict=True)
    ] == [(0, 7)]

    view.grid.click(7, 2)
    view.grid.click(4, 2)  # Between the chips.
    assert (bench.op, bench.device, bench.core) == ("c", 3, (2, 1))

    view.footer.act("chip", "0")
    assert (labels.data["text"], links.data["x_start"]) == (["a", "b"], [])


def test_copies_of_a_model_have_no_edges_between_them_and_a_click_keeps_its_chip():
    bench = two_chips(copied=True)
    view = Placement(bench)
    assert view.grid.links.data["x_start"] == []
    view.grid.click(5, 2)
    assert (bench.op, bench.device, bench.core) == ("a", 3, (0, 1))
    assert min(view.grid.links.data["x_end"]) > 5


def test_a_hung_compile_claims_no_throughput():
    figures = {"inputs_per_s": Figure("Throughput", 500, "estimated", "inputs/s")}
    headline = Headline(Workbench.showing(Report(figures=figures, verdict="hung")))
    assert "Throughput without the hang (estimated) 500 inputs/s" in text(headline.pane)


@pytest.mark.parametrize("model", ["my net.ONNX", "hf:owner/repo", "example:mlp"])
def test_a_model_given_to_the_opener_is_compiled(model, monkeypatch):
    bench, asked = Workbench(command="true"), []
    monkeypatch.setattr(Workbench, "start", lambda self: asked.append(self.request().model))
    Opener(bench).open([model])
    assert asked == [model]


def test_an_empty_table_does_not_ask_for_a_run_that_is_in_progress():
    bench = Workbench(command="sleep 600")
    view = OpPerf(bench)
    assert "Press Run" in text(view.empty)
    bench.dispatch = lambda change: None
    bench.start()
    try:
        assert "Running sleep 600" in text(view.empty)
    finally:
        bench.close()
