"""What a page must survive: other files, reloads, a second tab, and the loss of its server."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def open_path(screen, path):
    box = screen.page.get_by_label("Path to open")
    box.fill(str(path))
    box.press("Enter")


def test_a_file_opened_from_the_first_screen_is_drawn_and_the_page_goes_on(served):
    screen = served()
    screen.finished(1)
    open_path(screen, "example:wormhole-hang")
    screen.page.set_default_timeout(20000)
    screen.sees("cb_reserve_back", within=".finding")
    screen.page.get_by_label("Run on show").select_option("1")
    screen.finished(1)


def test_a_reload_keeps_knobs_that_were_never_run(served):
    screen = served()
    screen.finished(1)
    screen.page.get_by_label("PYBUDA_AMP_LIGHT", exact=True).first.select_option("3")
    screen.sees("Changed")
    screen.page.reload()
    screen.finished(1)
    expect(screen.page.get_by_label("PYBUDA_AMP_LIGHT", exact=True).first).to_have_value("3", timeout=5000)
