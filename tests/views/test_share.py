import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import tilescope as ts
from tilescope.cli import export

pytestmark = pytest.mark.browser

RELEASED = Path(__file__).parents[1] / "runs/released"


def test_the_report_of_a_run_works_with_no_server(served, visit, tmp_path):
    screen = served(RELEASED / "bundle-format-1.zip")
    screen.finished(2)
    screen.tab("Share")
    with screen.page.expect_download() as download:
        screen.press("Save report")
    download.value.save_as(tmp_path / "report.html")
    screen.shot("share")

    report = visit((tmp_path / "report.html").as_uri())
    op = ts.Store().get(2).cores.query("epoch == 0")["op"].iloc[-1]
    report.page.get_by_label("Colour by").select_option("error")
    report.page.locator("#cells").get_by_text(op, exact=True).first.click()
    expect(report.page.locator("#details")).to_contain_text(op)
    expect(report.page.locator("tr.picked").first).to_contain_text(op)
    report.sees("Run 2 (PYBUDA_AMP_LIGHT=1), against run 1 (default knobs)")
    report.shot("report")


def test_the_report_of_a_hang_opens_on_the_suspect(visit, tmp_path):
    export.command(["example:wormhole-hang"], tmp_path / "hang.html")
    report = visit((tmp_path / "hang.html").as_uri(), dark=True)
    expect(report.page.locator("#cells .picked")).to_contain_text("CRBW")
    expect(report.page.locator("#details")).to_contain_text("Raw lines")
    expect(report.page.locator("section.table tbody tr", has_text="CRBW")).to_have_count(2)
    report.shot("report-hang")


def test_two_tabs_share_a_store_and_an_uploaded_command_is_asked_about(served, visit, tmp_path):
    theirs = ts.Workbench(
        command=[sys.executable, "-c", "print(1)"], knobs={"LD_PRELOAD": ""}, home=tmp_path / "x"
    )
    theirs.run()
    theirs.export(tmp_path / "theirs.zip")
    first = served("example:wormhole-hang")
    second = type(first)(first.page.context.new_page())
    second.page.goto(first.page.url)

    first.page.locator(".opener input[type=file]").set_input_files(tmp_path / "theirs.zip")
    first.finished(1)
    first.press("Run")
    first.sees("LD_PRELOAD=''", ".launcher")
    first.shot("asking")
    assert ts.Store().ids() == ["1"]
    second.page.get_by_label("Model", exact=True).fill("example:mlp")
    second.press("Run")
    first.press("I trust it: run")
    for screen in (first, second):
        screen.page.locator(".headline option[selected]", has_text=re.compile("Run [23]")).wait_for(
            state="attached"
        )
        screen.sees("PASSED", ".headline")
    assert [run.status for run in ts.Store().runs()] == ["passed"] * 3
