"""The Explain tab in a browser, served and in a notebook's cell."""

import pytest
from playwright.sync_api import expect
from support import lab
from support.failures import CLASH, TIMEOUT, logged, out_of_memory, overlay
from support.watcher_logs import chip, log

KNOB = "TT_BACKEND_OVERLAY_MAX_EXTRA_BLOB_SIZE"


def paste(screen, *lines, button="Explain it"):
    screen.page.get_by_label("Text to explain").locator("visible=true").fill("\n".join(lines))
    screen.press(button)


def explain_a_clash(screen, picture):
    screen.tab("Explain")
    screen.sees("Paste a failure")
    paste(screen, *(f"[1,{rank}]<stdout>: {logged(CLASH)}" for rank in (0, 1)), logged(TIMEOUT))
    screen.sees("1. Circular buffers clash with L1 tensors, by 97.7 KiB")
    screen.sees("printed twice by ranks 0 and 1")
    expect(screen.page.locator(".cores > .missing")).to_have_count(32)
    expect(screen.page.locator(".lane > .missing")).to_have_attribute(
        "title", "over by: 100,032 B, from 900,000 to 1,000,032"
    )
    screen.shot(picture)


@pytest.mark.browser
def test_anything_can_be_pasted(served):
    screen = served(size=(950, 800))
    explain_a_clash(screen, "explain-clash")
    screen.press("2. Time-out")
    screen.sees("set to tt-triage")

    paste(screen, out_of_memory(524_288, 1_393_312, 819_200, 409_600))
    screen.sees("largest free block 400 KiB")
    expect(screen.page.get_by_label("Text to explain").locator("visible=true")).to_have_value("")
    screen.shot("explain-bank")

    paste(screen, logged("<img src=x onerror=alert(1)>"), button="Add to what is open")
    screen.sees("<img src=x")
    screen.sees("1. Out of memory")
    assert screen.page.locator("img[src=x]").count() == 0

    paste(screen, "0:2-1:NC: block 4", logged(TIMEOUT))
    screen.sees("Last lines: NCRISC block 4")

    paste(screen, "Nothing but words.")
    screen.sees("does not show that the run was healthy")

    paste(screen, overlay(70_000))
    screen.press(f"Set {KNOB}=4608")
    screen.sees(f"{KNOB}=4608 is set for the next run")
    expect(screen.knob(KNOB)).to_have_value("4608")
    expect(screen.page.get_by_label("Command", exact=True)).to_be_visible()
    screen.shot("explain-knob")

    stuck = chip({(2, 2): "NSW,W,W,W,W"})
    paste(screen, "It hangs:", logged(TIMEOUT), log(stuck, stuck, stuck))
    screen.sees("Look at core (2,2)")
    screen.tab("Explain")
    screen.sees("follows from a problem above")
    screen.shot("explain-hang")


@pytest.mark.browser
def test_in_a_cell(visit, tmp_path):
    lab.write_notebook(
        tmp_path / "explain.ipynb", "import tilescope as ts\nts.show()", f"ts.explain({CLASH!r})"
    )
    with lab.jupyterlab(tmp_path) as url:
        window = visit(lab.notebook_url(url, "explain.ipynb"), size=(1300, 1500))
        lab.run_all(window)
        window.sees("Deallocate dead L1 tensors")
        explain_a_clash(window.cell(), "explain-cell")
        assert lab.printed_errors(window) == []
        window.window.close()
