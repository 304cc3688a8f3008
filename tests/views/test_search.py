import math
import os

import pytest
from playwright.sync_api import expect
from support import wait_for
from support.searching import warm_bench

import tilescope as ts
from tilescope.knobs import read_knobs_file

pytestmark = pytest.mark.browser


def test_sweep_open_a_point_bisect_it_try_advice_and_tune(served):
    bench = warm_bench("example:mlp", min_pcc=0.999)
    first = bench.run()
    bench.run(TILESCOPE_MICROBATCH=8)
    screen = served(first.folder, dark=bool(os.environ.get("TILESCOPE_DARK")))
    page = screen.page
    screen.finished(1)

    screen.press("Get advice and try it")
    screen.sees("Could it be faster?")
    screen.press("Sweep")
    screen.sees("See how knobs trade")
    screen.press("Start sweep")
    screen.sees("8 points: 4 passed, 4 failed, 0 hung.")
    assert len(bench.runs) == 2
    screen.shot("search-sweep")

    # The table's fifth row is PYBUDA_AMP_LIGHT=2, and the mark clicked is that of the first run's knobs.
    page.locator(".sweep tbody tr").nth(4).click()
    screen.finished(3, "MISMATCH")
    page.mouse.click(*screen.point("sweep", first.inputs_per_s, -math.log10(1 - first.pcc)))
    screen.finished(4)
    assert bench.runs[3].inputs_per_s == first.inputs_per_s

    screen.press("Bisect")
    page.get_by_label("Bad", exact=True).select_option("3")
    screen.press("Start bisection")
    screen.sees("is enough to fail", within=".bisect-result")
    screen.sees("PYBUDA_AMP_LIGHT: unset → 2", within=".bisect-result .card")
    screen.shot("search-bisect")
    screen.press("Open the failing run")
    screen.finished(5, "MISMATCH")

    screen.press("Advice")
    screen.sees("The output does not match")
    page.locator(".advice .card", has_text="8 bits rather than 4").get_by_text("Try it").click()
    screen.sees("Fixed: PCC", within=".advice")
    screen.shot("search-advice")

    screen.press("Tune")
    page.get_by_label("Placements to try").fill("1")
    screen.press("Start tuning")
    screen.sees("no AMP", within=".tune-result")
    screen.sees("did not see", within=".tune-result")
    page.locator("button:enabled", has_text="Start tuning").wait_for()
    screen.shot("search-tune")
    with page.expect_download() as download:
        screen.press("Save knobs file")
    screen.press("Use these knobs")
    screen.finished(6)
    assert read_knobs_file(download.value.path()).settings == bench.runs[5].knobs
    expect(page.locator(".headline .banner.bad")).to_have_count(0)


def test_bisect_and_sweep_a_command(served, tmp_path):
    (tmp_path / "t.sh").write_text(
        """[ $1 = 96 ] && [ ! -e began ] && touch began && exec sleep 600
        echo "tilescope figure: rows = $1"; [ -z "$K2" ] && [ $1 != 64 ]"""
    )
    bench = ts.Workbench(command="sh t.sh 1", cwd=str(tmp_path))
    screen = served(bench.run(K1=1, K2=1).folder)
    page = screen.page
    screen.finished(1, "FAILED")
    screen.tab("Search")

    screen.press("Bisect")
    page.get_by_label("Between trials").fill("touch reset")
    screen.press("Start bisection")
    screen.sees("It took", within=".bisect-result")
    screen.sees("K2: unset → 1", within=".bisect-result .card")
    assert (tmp_path / "reset").exists()

    page.get_by_label("Command", exact=True).fill("env -u K2 sh t.sh {n}")
    screen.press("Sweep")
    page.get_by_label("Knob 1", exact=True).fill("n")
    page.get_by_label("Values 1", exact=True).fill("32..96:32")
    screen.press("Start sweep")
    screen.sees("2 of 3 points: 1 passed, 1 failed, 0 hung.")
    wait_for((tmp_path / "began").exists)
    screen.shot("search-progress")
    screen.press("Cancel search")
    screen.sees("Start it again to go on")
    screen.press("Start sweep")
    screen.sees("2 runs taken over")
    screen.sees("3 points: 2 passed, 1 failed, 0 hung.")
    page.locator(".sweep tbody tr").nth(1).click()
    screen.finished(2, "FAILED")
    assert bench.runs[1].request.command[-1] == "64"
