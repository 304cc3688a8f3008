import json
import sys
import zipfile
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


def test_two_tabs_share_a_session_and_an_uploaded_command_is_asked_about(served, visit, tmp_path):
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
    first.press("I trust it: run")
    for screen in (first, second):
        screen.finished(2)
    assert [run.status for run in ts.Store().runs()] == ["passed"] * 2


def test_what_goes_out_is_listed_and_a_secret_holds_it_back(served, tmp_path):
    bench = ts.Workbench(command="echo --api-key=SECRET")
    bench.run()
    bench.target = "echo <b>harmless</b>"
    bench.run()
    bench.param.update(pinned=True)
    bench.export(tmp_path / "both.zip")
    screen, folder = served(tmp_path / "both.zip"), tmp_path / "view"
    screen.finished(4)
    screen.tab("Share")
    screen.sees("Run 3's command has what looks like a secret", ".share")
    screen.sees("<b>harmless</b>", ".share")

    screen.page.get_by_label("Folder to write").fill(str(folder))
    screen.press("Write folder")
    screen.sees("The text of README.md and view.ipynb has what looks like a secret", ".share")
    screen.page.locator(".share summary").first.click()
    screen.sees("output.log", ".share table")
    screen.shot("share-secret")
    assert not folder.exists()

    screen.page.get_by_role("checkbox", name="Run 3").uncheck()
    screen.sees("Nothing in it looks like a secret", ".share")
    screen.window.reload()
    screen.sees("Nothing in it looks like a secret", ".share")
    screen.page.get_by_label("Folder to write").fill(str(folder))
    screen.press("Write folder")
    screen.sees(f"Wrote {folder}", ".share")
    assert "SECRET" not in (folder / "README.md").read_text()
    assert json.loads(zipfile.ZipFile(folder / "view.zip").read("bundle.json"))["runs"] == ["4"]

    screen.page.get_by_role("checkbox", name="Run 3").check()
    screen.sees("Run 3's command", ".share")
    screen.press("Save bundle")
    with screen.page.expect_download() as download:
        screen.press("Save anyway")
    assert json.loads(zipfile.ZipFile(download.value.path()).read("bundle.json"))["runs"] == ["3", "4"]
