import pytest
from playwright.sync_api import expect
from support import profiles
from support.device_logs import dram_reads, three_launches, write_log

import tilescope as ts

pytestmark = pytest.mark.browser

_WINDOW = """([low, high]) => [...Bokeh.index.all_views()].some(({model}) => model.name === "zones"
  && Math.abs(model.x_range.start - low) < 0.3 && Math.abs(model.x_range.end - high) < 0.3)"""


def test_from_an_op_of_a_profile_to_its_cores_and_its_traffic(served, tmp_path):
    (folder := tmp_path / "profile").mkdir()
    three_launches(folder / "profile_log_device.csv", runs=(1024, 2048, 3072))
    ops = [profiles.op("Matmul", 8000 + 100 * n, GLOBAL_CALL_COUNT=1024 * (n + 1)) for n in range(3)]
    profiles.write_capture(folder / "ops_perf_results.csv", ops)
    dram_reads(folder / "noc_trace_dev0_Matmul_ID1024.json")
    screen = served(folder, size=(950, 800))
    page = screen.page

    page.get_by_role("cell", name="Matmul_1").click()
    screen.press("Open its cores")
    screen.sees("Launch 1 of 3: Matmul_1")
    screen.sees("1 of 4 cores straggles: 2-2")
    page.wait_for_function(_WINDOW, arg=[0, 8])
    start, end = screen.point("zones", 2, 3), screen.point("zones", 6, 3)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=5)
    page.mouse.up()
    page.wait_for_function(_WINDOW, arg=[2, 6])
    screen.press("Zoom in")
    page.wait_for_function(_WINDOW, arg=[3, 5])
    page.locator("[data-action=tile][data-value='2 2']").click()
    screen.sees("Core 2-2")
    screen.press("Next launch")
    screen.sees("Launch 2 of 3: Matmul_2")
    screen.shot("zones")
    page.reload()
    screen.connected()
    screen.sees("Launch 2 of 3: Matmul_2")
    screen.sees("Core 2-2")

    screen.tab("NoC")
    screen.sees("needs at least 300 cycles (estimated)")
    page.locator("[data-action=link][data-value='NOC_0 0 1 east']").click()
    screen.sees("Carries 8.8 KiB")
    expect(page.get_by_role("cell", name="3-2 BRISC")).to_be_visible()
    page.get_by_label("Time", exact=True).fill("1")
    screen.sees("Carries 2.9 KiB")
    page.locator("[data-action=tile][data-value='1 1']").locator("visible=true").click()
    screen.sees("Waits 250 cycles at read barriers (measured).", within="p")
    screen.shot("noc")


def test_two_captures_compare_and_a_netlist_has_estimated_loads(served, tmp_path):
    screen = served(three_launches(tmp_path / "after.csv", late=0), size=(950, 800))
    screen.sees("No core straggles")
    screen.page.get_by_label("All launches").check()
    screen.sees("Median over launches")
    screen.tab("Compare")
    box = screen.page.get_by_label("Compare against")
    box.fill(str(three_launches(tmp_path / "before.csv")))
    box.press("Enter")
    screen.sees("Median launch: 8.1 µs → 5.1 µs")
    screen.sees("Longest before")
    screen.shot("zones-compared")

    run = ts.Workbench("example:encoder").run()
    screen.open(run.folder)
    screen.finished(run.id)
    screen.tab("NoC")
    screen.sees("The epoch's slowest op takes")
    screen.page.locator("[data-action=tile][data-value='1 1']").locator("visible=true").click()
    screen.sees("Runs ", within="p")
    screen.shot("noc-estimated")


def test_a_log_with_no_zones_shows_no_empty_axes(served, tmp_path):
    screen = served(write_log(tmp_path / "empty.csv"))
    screen.sees("No zones")
    expect(screen.page.get_by_text("Whole", exact=True)).to_be_hidden()

    screen.open(three_launches(tmp_path / "full.csv"))
    screen.sees("TRISC_1 bounds it")
    expect(screen.page.get_by_role("button", name="Export CSV").locator("visible=true")).to_be_visible()
    screen.shot("zones-after-none")
