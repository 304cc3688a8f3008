"""One way through the whole app that leaves the beaten track, to be taken served and in a cell."""

import re

from playwright.sync_api import expect

import tilescope as ts

MINILM = "hf:Xenova/all-MiniLM-L6-v2"


def the_whole_journey(screen_of, corpus, name):
    """Run 1 is on show to begin with. `screen_of` finds the app in the window, also after a reload."""
    screen = screen_of()
    screen.page.get_by_label("Model", exact=True).fill(MINILM)
    screen.press("Run")
    screen.press("Cancel")
    screen.sees(re.compile("Run 2 was cancelled|CANCELLED"))
    screen.page.get_by_role("button", name="Run", exact=True).dblclick()
    screen.finished(3)

    screen.knob("PYBUDA_AMP_LIGHT").select_option("3")
    screen.sees("Changed")
    screen.press("Run")
    expect(screen.page.get_by_role("button", name="Cancel", exact=True)).to_be_enabled()
    screen.window.reload()
    screen = screen_of()
    page = screen.page
    screen.finished(4, "MISMATCH")
    expect(screen.knob("PYBUDA_AMP_LIGHT")).to_have_value("3")
    expect(page.locator("[data-figure=pcc]")).to_contain_text("▼")

    run = ts.Store().get(4)
    worst = run.cores.loc[run.cores["rel_rms"].idxmax()]
    screen.press("error")
    page.get_by_title(f"Epoch {worst['epoch']}:").click()
    expect(page.get_by_title(f"Epoch {worst['epoch']}:")).to_have_attribute("aria-pressed", "true")
    screen.click_core(int(worst["x"]), int(worst["y"]))
    expect(page.locator(".details h2")).to_have_text(worst["op"])
    expect(page.locator(".op-perf tr[aria-selected]")).to_be_in_viewport()
    screen.shot(f"journey-{name}")

    page.get_by_label("filter").press_sequentially("type=matmul", delay=180)
    screen.sees(f"{(run.ops['type'] == 'matmul').sum()} of {len(run.ops)} rows")

    screen.open(corpus / "ttnn/watcher/wormhole-hang.watcher.log")
    screen.sees("cb_reserve_back", within=".finding")
    screen.open(corpus / "ttnn-perf/data/bh_p100_dlv3.csv.gz")
    screen.sees("Time by")

    page.get_by_label("Run on show").select_option("4")
    screen.finished(4, "MISMATCH")
    expect(page.locator(".details h2")).to_have_text(worst["op"])
    expect(page.get_by_label("Baseline").locator("option:checked")).to_have_text("run 3 (previous)")

    screen.tab("Search")
    screen.press("Sweep")
    page.get_by_label("Remove knob 2").click()
    page.get_by_label("Knob 1", exact=True).fill("AMP_LIGHT")
    page.get_by_label("Values 1", exact=True).fill("unset,3")
    screen.press("Start sweep")
    screen.sees("2 points: 1 passed, 1 failed, 0 hung.")
    screen.finished(4, "MISMATCH")
    screen.shot(f"journey-{name}-sweep")
    assert ts.Store().ids() == ["1", "2", "3", "4"]
