"""The legalizer's verdicts, in an op's details."""

from playwright.sync_api import expect


def test_in_a_browser(served):
    screen = served(size=(1440, 900))
    screen.finished(1)
    screen.page.get_by_label("Search knobs").fill("LEGALIZER_DETAILED")
    screen.knob("PYBUDA_LEGALIZER_DETAILED_DEBUGGING").click()
    screen.press("Run")
    screen.finished(2)
    screen.tab("Precision")
    screen.page.locator(".precision").get_by_text("matmul_2", exact=True).click()

    details = screen.page.locator(".details")
    expect(details.locator("details[open]", has_text="1 chosen")).to_contain_text("cycles")
    dropped = details.locator("details", has_text="dropped:").first
    expect(dropped.locator(".candidate").first).to_be_hidden()
    dropped.locator("summary").click()
    expect(dropped.locator(".candidate").first).to_be_visible()
    screen.shot("candidates")
