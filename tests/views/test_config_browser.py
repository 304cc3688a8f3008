"""Will it fit? A config alone, in the app."""

import pytest
from playwright.sync_api import expect
from support.checkpoints import tiny_decoder

pytestmark = pytest.mark.browser


def test_an_opened_config_is_placed_and_its_accuracy_is_not_claimed(served):
    config, screen = f"{tiny_decoder()}/config.json", served()
    screen.finished(1)

    screen.page.get_by_label("Path to open").fill(config)
    screen.page.get_by_label("Path to open").press("Enter")

    screen.finished(2, "UNVERIFIED")
    expect(screen.page.locator("[data-figure=dram_used_pct]")).to_be_attached()
    expect(screen.page.locator("[data-figure=pcc]")).to_have_count(0)
    screen.sees("accuracy was not checked")
    screen.shot("config-alone")
