"""Every tab has room to work, from the width of a notebook cell up."""

import pytest
from playwright.sync_api import expect

import tilescope as ts

pytestmark = pytest.mark.browser

_ON_ONE_LINE = """(figures) => new Set([...figures.querySelectorAll(".figure")]
  .filter((each) => each.checkVisibility()).map((each) => each.offsetTop)).size === 1"""
_OVERFLOWING = """() => [...Bokeh.index.all_views()].map((view) => view.el)
  .flatMap((pane) => [...pane?.shadowRoot?.querySelectorAll("button, select, input, [data-figure]") ?? []])
  .filter((each) => each.checkVisibility() && !each.closest(".rows"))
  .filter((each) => each.getBoundingClientRect().right > innerWidth)
  .map((each) => each.ariaLabel ?? each.textContent)"""


def test_every_tab_fits_and_keeps_the_headline_in_sight(served):
    bench = ts.Workbench("example:encoder")
    bench.run(), bench.run(PYBUDA_AMP_LIGHT=3), bench.close()
    screen = served(size=(950, 750))
    page = screen.page
    screen.finished(2, "MISMATCH")
    titles = page.get_by_role("tab").all_text_contents()

    for width, height in ((950, 750), (1280, 800), (1920, 1080)):
        screen.window.set_viewport_size({"width": width, "height": height})
        page.wait_for_function(_ON_ONE_LINE, arg=page.locator(".headline .figures").element_handle())
        for title in titles:
            screen.tab(title)
            expect(page.get_by_role("tab", name=title, exact=True)).to_have_attribute("aria-selected", "true")
            screen.shot(f"{width}-{title}")
            assert page.evaluate(_OVERFLOWING) == [], (width, title)
            expect(page.locator("[data-figure=inputs_per_s]")).to_be_in_viewport(ratio=1)

    # A cell of JupyterLab is this wide in a window of 950 px.
    screen.window.set_viewport_size({"width": 750, "height": 800})
    screen.knob("PYBUDA_AMP_LIGHT").select_option("1")
    screen.sees("Use its knobs")
    verdict = page.locator(".headline").get_by_text("✕ MISMATCH").bounding_box()
    assert verdict["x"] + verdict["width"] <= page.get_by_label("Path to open").bounding_box()["x"]
    for title, pane in (("Layers", ".layers"), ("Graph", ".graph")):
        screen.tab(title)
        drawn = page.locator(f"{pane}:visible").first.element_handle()
        page.wait_for_function("(pane) => pane.offsetWidth > 400 && pane.offsetHeight > 150", arg=drawn)
        screen.shot(f"750-{title}")

    screen.window.set_viewport_size({"width": 950, "height": 750})
    screen.tab("Op perf")
    expect(page.locator(".op-perf tbody td:first-child").nth(7)).to_be_in_viewport(ratio=0.9)
    expect(page.get_by_role("button", name="▲ Worst")).to_be_in_viewport(ratio=1)
    screen.press("Fill the app with the tab")
    expect(page.locator(".op-perf tbody td:first-child").nth(18)).to_be_in_viewport(ratio=0.9)
    screen.press("Show the other panels again")
    screen.press("Fill the app with the grid")
    expect(page.locator(".details:visible")).to_have_count(0)
    screen.shot("950-grid-filling")
    screen.press("Show the other panels again")

    screen.open("example:wormhole-hang")
    screen.sees("cb_reserve_back", within=".finding")
    expect(page.get_by_label("Model", exact=True)).to_be_hidden()
    assert page.get_by_role("tab").all_text_contents()[:2] == ["Explain", "Watcher"]
    screen.press("Show the sidebar")
    expect(page.get_by_label("Model", exact=True)).to_be_visible()
    screen.shot("950-watcher-log")
    assert page.get_by_label("Dump", exact=True).bounding_box()["width"] >= 140
