"""What a served page must survive: other files, reloads, a second tab, and the loss of its server."""

import json
import os
import re
import signal

import psutil
import pytest
from playwright.sync_api import expect
from support import wait_for
from support.browser import serving
from support.journey import the_whole_journey
from support.stored_runs import stored
from support.watcher_logs import chip, dump, log

import tilescope as ts

pytestmark = pytest.mark.browser

STALLED = "CWFW,CRBW,UPMW,MWDD,K"


def test_the_whole_journey(served, corpus):
    screen = served(size=(1440, 900))
    screen.finished(1)
    # From the first screen, where the grid's labels are drawn and then replaced.
    screen.open("example:wormhole-hang")
    screen.sees("cb_reserve_back", within=".finding")
    screen.page.get_by_label("Run on show").select_option("1")
    screen.finished(1)
    the_whole_journey(lambda: screen.connected() or screen, corpus, "served")


def test_a_second_tab_shows_the_same_session_and_can_cancel_its_job(served, visit, tmp_path):
    ts.Workbench("example:mlp").run()
    first = served()
    first.finished(1)
    first.knob("PYBUDA_AMP_LIGHT").select_option("3")
    first.page.locator(".op-perf tbody tr").nth(1).click()
    op = ts.Store().get(1).ops["name"][1]
    first.page.get_by_label("filter").fill("matmul")
    first.sees("Changed")
    first.sees(re.compile(r"\d+ of \d+ rows"))

    second = visit(first.address)
    expect(second.knob("PYBUDA_AMP_LIGHT")).to_have_value("3")
    expect(second.page.locator(".details h2")).to_have_text(op)
    expect(second.page.get_by_label("filter")).to_have_value("matmul")

    first.page.get_by_label("Toolchain").select_option("plain")
    first.page.get_by_label("Command", exact=True).fill("echo begun && sleep 600")
    first.press("Run")
    first.sees("Not run yet")
    assert ts.Store().ids() == ["1"]
    first.press("Run it in bash")
    second.sees("begun", within="[role=log]")
    second.press("Cancel")
    first.finished(2, "CANCELLED")


def test_a_page_that_loses_its_server_locks_and_the_next_server_has_the_session(visit, tmp_path, home):
    ts.Workbench("example:mlp").run()
    with serving(tmp_path / "first.log") as url:
        screen = visit(url)
        screen.finished(1)
        screen.tab("Search")
        screen.press("Sweep")
        screen.page.get_by_label("Values 1", exact=True).fill("1,2")
        screen.page.get_by_label("Remove knob 2").click()
        screen.press("Start sweep")
        screen.sees("2 points:")
        screen.knob("PYBUDA_AMP_LIGHT").select_option("3")
        screen.tab("Watcher")
        screen.open("example:wormhole-hang")
        screen.sees("cb_reserve_back", within=".finding")
        wait_for(lambda: json.loads((home / "session.json").read_text())["screen"]["files"])
        (server,) = (each for each in psutil.Process().children() if "serve" in each.cmdline())
        os.kill(server.pid, signal.SIGKILL)
        screen.sees("This page has lost its server")
        screen.page.keyboard.press("Escape")
        screen.page.keyboard.press("Escape")
        with pytest.raises(Exception, match="intercepts pointer events"):
            screen.page.get_by_label("Show the sidebar").click(timeout=1500)
        screen.shot("lost-server")
        screen.window.close()

    with serving(tmp_path / "second.log") as url:
        screen = visit(url)
        screen.sees("cb_reserve_back", within=".finding")
        screen.press("Show the sidebar")
        expect(screen.knob("PYBUDA_AMP_LIGHT")).to_have_value("3")
        screen.tab("Search")
        screen.sees("2 points:")
        screen.page.locator(".sweep tbody tr").nth(1).click()
        screen.finished(2, "PASSED|MISMATCH")
        screen.sees("Use its knobs")
        screen.window.close()
    assert ts.Store().ids() == ["1", "2"]


def test_a_log_is_followed_from_empty_to_deleted_whichever_tab_is_open(served, tmp_path):
    path, busy = tmp_path / "watcher.log", chip({(2, 2): STALLED})
    path.touch()
    screen = served(path)
    screen.sees("Waiting for watcher.log to be written")
    screen.tab("Runs")
    path.write_text(log(busy) + dump(2, busy) + dump(3, busy))
    screen.sees("has not moved for 10 s", within=".headline")
    screen.press("Where, and what to try")
    screen.sees("● live")
    path.unlink()
    screen.sees("watcher.log was deleted")
    expect(screen.page.get_by_text("● live")).to_have_count(0)


def test_runs_are_named_starred_searched_and_deleted(served, home):
    for number in range(70):
        stored(ts.Store(), f"word{number}.onnx")
    screen = served()
    page = screen.page
    page.get_by_label("Run on show").select_option(label="All 70 runs…")
    page.get_by_label("Search runs").fill("word3 nothing")
    screen.sees("No run matches")
    page.get_by_label("Search runs").fill("word0")
    screen.sees("1 of 70 runs")
    page.get_by_label("Name of run 1").fill("<b>first</b>")
    page.get_by_label("Name of run 1").press("Enter")
    page.get_by_label("Star run 1").click()
    expect(page.get_by_label("Run on show")).to_contain_text("★ Run 1 · <b>first</b> · word0.onnx · passed")

    page.get_by_label("Search runs").fill("word69")
    screen.press("Run 70")
    screen.finished(70)
    screen.tab("Runs")
    page.get_by_label("Delete run 70").click()
    screen.press("Delete")
    screen.sees("0 of 69 runs")
    expect(page.get_by_label("Run on show").locator("option:checked")).to_have_text("Nothing on show")
    screen.press("Prune…")
    screen.press("Delete them")
    screen.sees("0 of 21 runs")
    assert ts.Store().ids() == ["1", *map(str, range(50, 70))]


def test_frames_are_answered_after_bokeh_has_dropped_a_repaint(served):
    """On a busy machine Bokeh cancels a repaint that is late, and never settles the promise that it gave."""
    screen = served("example:wormhole-hang")
    link = screen.page.locator(".link dialog")
    screen.page.evaluate("Bokeh.index.roots.forEach((root) => root._await_ready(new Promise(() => {})))")
    screen.tab("Runs")
    screen.sees("No runs")
    frame = link.get_attribute("data-frame")

    screen.tab("Watcher")

    expect(link).not_to_have_attribute("data-frame", frame)
