"""Overriding ops from the tables and the details."""

import io
import json
import re

import pandas as pd
import pytest
from playwright.sync_api import expect
from support.searching import warm_bench

import tilescope as ts
from tilescope.knobs.overrides import KNOB
from tilescope.views.shell import overrides
from tilescope.views.shell.details import Details
from tilescope.views.shell.messages import Messages
from tilescope.views.tabs.precision import Precision

SOFTMAX = ("softmax_47.dc.subtract.1", "softmax_47.dc.exp.2")


@pytest.fixture
def bench():
    made = warm_bench("example:encoder", knobs={"PYBUDA_COMPILE_DEPTH": "generate_netlist"})
    made.run()
    return made


def selected(details):
    return re.findall(r"<option[^>]* selected[^>]*>([^<]*)", details.pane.html)


def at_lofi(run, column="name"):
    return list(run.ops.loc[run.ops["fidelity"] == "LoFi", column])


@pytest.mark.parametrize("knobs", [{}, {"PYBUDA_FUSE_DF_OVERRIDE": 0}])
def test_an_override_stays_with_a_fused_op_that_is_renumbered(bench, knobs):
    grid = bench.ops.set_index("name").at["_fused_op_8", "legal_grids"][1]
    wanted = {"fidelity": "LoFi", "out_format": "Bfp8_b", "grid": grid}
    for field, choice in wanted.items():
        overrides.choose(bench, "_fused_op_8", field, choice)
    run = bench.run(knobs, PYBUDA_FUSE_STOP_ON_RECIPROCAL=1)
    assert (at_lofi(run), at_lofi(run, "fused_parts")) == (["_fused_op_10"], [SOFTMAX])
    assert run.ops.set_index("name").loc["_fused_op_10", list(wanted)].to_dict() == wanted
    assert not [warning for warning in run.report.warnings if "override" in warning]


def test_an_override_by_number_applies_until_it_is_edited(bench):
    bench.set({KNOB: {"_fused_op_8": {"fidelity": "LoFi"}}})
    assert at_lofi(bench.run(), "fused_parts") == [SOFTMAX]
    overrides.choose(bench, "_fused_op_8", "fidelity", "HiFi2")
    assert json.loads(bench.knobs[KNOB]) == {"+".join(SOFTMAX): {"fidelity": "HiFi2"}}


def test_under_a_wider_rule_the_box_shows_what_is_in_force(bench):
    bench.set({KNOB: {"matmul_2": {"fp32_dest": True}, "matmul_*": {"fidelity": "LoFi"}}})
    bench.select("matmul_2")
    details = Details(bench)
    assert "LoFi (from matmul_*)" in selected(details)
    details.pane.act("fidelity", "HiFi4")
    assert "HiFi4" in selected(details)
    assert bench.run().ops.set_index("name").loc[["matmul_2", "matmul_6"], "fidelity"].tolist() == [
        "HiFi4",
        "LoFi",
    ]
    details.pane.act("fidelity", "auto")
    assert "matmul_2" in at_lofi(bench.run())


def test_all_ops_like_this(bench):
    names = bench.ops["name"]
    overrides.choose(bench, "matmul_2", "fidelity", "LoFi", for_all_like_it=True)
    assert json.loads(bench.knobs[KNOB]) == {"matmul_*": {"fidelity": "LoFi"}}
    overrides.choose(bench, "matmul_6", "fidelity", "auto", for_all_like_it=True)
    assert KNOB not in bench.knobs

    # add_* would also reach the add that is fused with the scaling of the scores.
    overrides.choose(bench, "add_27", "fidelity", "LoFi", for_all_like_it=True)
    slowed = [name for name in at_lofi(bench.run()) if not name.startswith("buffer_")]
    assert slowed == list(names[names.str.startswith("add_")])
    bench.reset(KNOB)

    overrides.choose(bench, "_fused_op_8", "fidelity", "LoFi")
    overrides.spread(bench, "_fused_op_8")
    assert at_lofi(bench.run()) == ["_fused_op_1", "_fused_op_8", "_fused_op_15"]


def test_a_grid_goes_only_to_the_ops_that_can_take_it(bench):
    matmuls = bench.ops[bench.ops["name"].str.startswith("matmul_")]
    grid = matmuls["legal_grids"].explode().value_counts().index[-1]
    able = list(matmuls.loc[matmuls["legal_grids"].map(lambda grids: grid in grids), "name"])
    overrides.choose(bench, able[0], "grid", grid, for_all_like_it=True)
    assert list(json.loads(bench.knobs[KNOB])) == able != list(matmuls["name"])


def test_overriding_an_op_of_another_model_takes_up_its_run(bench):
    older = bench.current
    bench.param.update(target="example:mlp", knobs=bench.knobs.changed({KNOB: {"*": {"fidelity": "HiFi2"}}}))
    bench.run()
    bench.set(PYBUDA_AMP_LEVEL=1)
    mine = bench.knobs
    bench.show_run(older)
    assert not overrides.is_taken_up(bench)
    overrides.choose(bench, "matmul_2", "fidelity", "LoFi")
    assert bench.target == "example:encoder"
    assert bench.knobs == older.knobs.changed({KNOB: {"matmul_2": {"fidelity": "LoFi"}}})

    banners = Messages(bench).pane
    assert "Put them back" in banners.html
    banners.act("undo")
    assert (bench.target, bench.knobs, "Put them back" in banners.html) == ("example:mlp", mine, False)


def test_an_older_run_of_the_same_model_leaves_the_sidebars_knobs(bench):
    bench.set(PYBUDA_AMP_LIGHT=1)
    overrides.choose(bench, "matmul_2", "fidelity", "LoFi")
    assert bench.knobs["PYBUDA_AMP_LIGHT"] == "1"


def test_a_pending_override_is_shown_and_found_but_not_exported(bench, monkeypatch):
    table, saved = Precision(bench).table, []
    overrides.choose(bench, "matmul_2", "fidelity", "LoFi")
    table.filter("fidelity=HiFi3 → LoFi")
    assert ">HiFi3 → LoFi<" in table.body.html
    monkeypatch.setattr(type(table.toolbar), "download", lambda self, name, content: saved.append(content))
    table.toolbar.act("export")
    assert pd.read_csv(io.StringIO(saved[0]))[["name", "fidelity"]].values.tolist() == [["matmul_2", "HiFi3"]]


@pytest.mark.browser
def test_in_a_browser(served):
    screen = served(size=(1440, 900))
    screen.finished(1)
    screen.shot("equal-bottlenecks")
    screen.tab("Precision")
    page, details = screen.page, screen.page.locator(".details")

    def row(name):
        return page.locator(".precision tbody tr").filter(has=page.get_by_text(name, exact=True))

    page.locator(".precision").get_by_text("matmul_2", exact=True).click()
    details.get_by_label("ops like this").check()
    details.get_by_label("Fidelity").select_option("LoFi")
    expect(row("matmul_6").locator("[data-action='pick:fidelity']")).to_have_text("HiFi3 → LoFi")
    expect(details.get_by_label("Fidelity").locator("option:checked")).to_have_text("LoFi (from matmul_*)")
    screen.shot("all-ops-like-this")

    row("matmul_6").locator("[data-action='pick:fidelity']").click()
    fidelity = row("matmul_6").get_by_label("Override Fidelity")
    for label, shown in (("LoFi (from matmul_*)", "HiFi3 → LoFi"), ("HiFi4", "HiFi3 → HiFi4")):
        fidelity.select_option(label)
        expect(fidelity.locator("option:checked")).to_have_text(shown)
    screen.press("Run")
    screen.finished(2, "PASSED|MISMATCH")
    ran = ts.Store().get(2).ops.set_index("name")["fidelity"]
    assert (ran["matmul_2"], ran["matmul_6"]) == ("LoFi", "HiFi4")
