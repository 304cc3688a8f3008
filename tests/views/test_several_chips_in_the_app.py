"""Golden runs on two chips, and data-parallel ones, from the compile to the page."""

import pytest
from playwright.sync_api import expect

import tilescope as ts
from tilescope.analysis.crossings import chip_crossings

pytestmark = pytest.mark.browser

LARGE_GRIDS = {"PYBUDA_NLP_MANUAL_TARGET": 8000}


def test_two_chips_and_two_copies_are_drawn_and_their_cores_can_be_selected(served):
    bench = ts.Workbench("example:encoder", knobs=LARGE_GRIDS)
    spread = bench.run(PYBUDA_OVERRIDE_NUM_CHIPS=2)
    copied = bench.run(PYBUDA_OVERRIDE_NUM_CHIPS=None, PYBUDA_N300_DATA_PARALLEL=1)
    bench.close()
    assert not chip_crossings(spread.report).empty
    assert chip_crossings(copied.report).empty

    screen = served("1")
    for run, name in ((spread, "two-chips"), (copied, "data-parallel")):
        cores = run.cores[run.cores["epoch"] == 0]
        assert cores["op"].notna().all() and not cores.duplicated(["device", "x", "y"]).any()
        assert set(cores.dropna(subset="rel_rms")["device"]) == {0, 1}
        screen.page.locator("select[name='Run on show']").select_option(str(run.id))
        screen.finished(run.id)
        screen.shot(name)
        first = cores.query("device == 1 and x == 0 and y == 0").iloc[0]
        screen.click_core(9, 1)  # Past chip 0 and the gap, below the chip's title.
        expect(screen.page.locator(".details h2")).to_have_text(first["op"])
        screen.press("error")
        screen.shot(f"{name}-error")
        screen.press("op")
    screen.tab("Compare")
    screen.shot("chips-compared")
