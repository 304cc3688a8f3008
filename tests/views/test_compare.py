import re

import pytest
from support import wait_for
from support.profiles import op, tensor, write_capture
from support.searching import warm_bench

import tilescope as ts
from tilescope.runs.comparing import Side
from tilescope.views.tabs.compare import Compare


def on_a_row(code, cores, **fields):
    grid = f"{{'grid': '{{[(x=0;y=0) - (x={cores - 1};y=0)]}}'}}"
    return op(code, cores=cores, attributes=grid, **fields)


@pytest.fixture
def view(monkeypatch, tmp_path):
    """Two profiles. The second lacks the first op, so its Relu has the name that the removed one had."""
    monkeypatch.setattr(Compare, "background", lambda _, work, done: done(work()))
    later = [on_a_row("Relu", 6), op("Softmax")]
    earlier = write_capture(tmp_path / "a.csv", [on_a_row("Relu", 2, tensors=[tensor(64, 64)] * 3), *later])
    bench = ts.Workbench()
    bench.open(write_capture(tmp_path / "b.csv", later))
    view = Compare(bench)
    view.other = Side.of(earlier)
    assert bench.error == ""
    return view


def titles(view):
    return [re.search(r">(\w+: [^<]*)", half.title.html)[1] for half in view.halves]


def test_profiles_open_on_an_op_that_both_have(view):
    assert titles(view) == ["Before: a.csv · Relu_2", "After: b.csv · Relu_1"]
    assert view.bench.op is None


def test_a_removed_op_is_not_taken_for_the_one_that_now_has_its_name(view):
    removed = view.table.frame.iloc[0]
    assert (removed["name"], removed["duration_us_change"]) == (
        "Relu_1 (before)",
        -removed["duration_us_before"],
    )
    view.pick(removed["name"])
    assert (view.bench.op, titles(view)) == (None, ["Before: a.csv · Relu_1", "After: b.csv · no op to draw"])
    view.halves[0]._click(0, 0)
    assert view.bench.op is None


def test_a_click_on_the_earlier_grid_selects_the_op_by_its_later_name(view):
    view.halves[0]._click(0, 0)
    assert view.bench.op == "Relu_1"


def test_a_side_that_cannot_be_opened_does_not_fail_a_comparison_that_is_under_way(tmp_path):
    bench = warm_bench("example:mlp")
    bench.run(), bench.run(), bench.export(tmp_path / "runs.zip")
    view = Compare(bench)
    wait_for(lambda: view.comparison)
    view.mark_stale(True)

    view.summary.act("open", str(tmp_path / "runs.zip"))

    wait_for(lambda: bench.error)
    assert "runs.zip: is a bundle. Open it alone" in bench.error
    assert "failed" not in view.root.css_classes


@pytest.mark.browser
def test_a_renumbered_fused_op_is_shown_beside_itself(served):
    bench = warm_bench("example:encoder", knobs={"PYBUDA_COMPILE_DEPTH": "generate_netlist"})
    bench.run()
    bench.run(FUSE_STOP_ON_RECIPROCAL=1)
    screen = served(size=(1440, 900))
    screen.finished(2, "UNVERIFIED")
    screen.tab("Compare")
    screen.sees("split into _fused_op_4, _fused_op_5")
    screen.page.get_by_label("filter").locator("visible=true").fill("formats=was _fused_op_8")
    screen.sees("1 of ")
    screen.page.locator(".changes").get_by_text("_fused_op_10", exact=True).click()
    screen.shot("compare-fusing")
