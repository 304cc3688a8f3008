"""Golden runs on two chips, and data-parallel ones, from the compile to the page."""

import pytest
from playwright.sync_api import expect

import tilescope as ts
from tilescope.analysis.crossings import chip_crossings

pytestmark = pytest.mark.browser

LARGE_GRIDS = {"PYBUDA_NLP_MANUAL_TARGET": 8000}


def test_two_chips_and_two_copies_are_drawn_and_their_cores_can_be_selected(served, visit, tmp_path):
    bench = ts.Workbench("example:encoder", knobs=LARGE_GRIDS)
    spread = bench.run(PYBUDA_OVERRIDE_NUM_CHIPS=2)
    copied = bench.run(PYBUDA_OVERRIDE_NUM_CHIPS=None, PYBUDA_N300_DATA_PARALLEL=1)
    bench.close()
    assert spread.report.warnings == copied.report.warnings == []
    assert not chip_crossings(spread.report).empty
    assert chip_crossings(copied.report).empty
    assert copied.report.figures["inputs_per_s"].value == pytest.approx(copied.inputs_per_s)
    assert spread.report.figures["inputs_per_s"].checked and not copied.report.figures["inputs_per_s"].checked
    assert "balancer_score" not in copied.report.figures

    screen = served("1")
    for run, name, right_chip in ((spread, "two-chips", 0), (copied, "data-parallel", 1)):
        cores = run.cores[run.cores["epoch"] == 0]
        assert cores["op"].notna().all() and not cores.duplicated(["device", "x", "y"]).any()
        assert set(cores.dropna(subset="rel_rms")["device"]) == {0, 1}
        screen.page.locator("select[name='Run on show']").select_option(str(run.id))
        screen.finished(run.id)
        first_epoch = screen.page.get_by_title("Epoch 0:")
        first_epoch.click()
        expect(first_epoch).to_have_attribute("aria-pressed", "true")
        screen.shot(name)
        first = cores.query(f"device == {right_chip} and x == 0 and y == 0").iloc[0]
        screen.click_core(9, 1)  # Past the left chip and the gap, below the chip's title.
        expect(screen.page.locator(".details h2")).to_have_text(first["op"])
        screen.sees(f"Chip {right_chip} · Core (x 0, y 0)", ".details")
        screen.press("error")
        screen.shot(f"{name}-error")
        screen.press("op")
    screen.tab("Compare")
    screen.sees("2 added")
    screen.shot("chips-compared")

    ts.save_report(copied, tmp_path / "report.html")
    saved = visit((tmp_path / "report.html").as_uri())
    saved.sees("throughput counts them all")
    saved.shot("data-parallel-report")
