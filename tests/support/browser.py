"""Fixtures that drive the app in Chromium, with every non-local request blocked."""

import contextlib
import copy
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import TimeoutError as PageTimeout

from support import lacking

TIMEOUT_MS = 1000 * int(os.environ.get("TILESCOPE_PATIENCE_S", "120"))
PUBLIC_HOST = "hub.localhost"
"""Stands for a hub's public name. Chromium itself resolves it to loopback."""
_LOCAL = ("127.0.0.1", "localhost", PUBLIC_HOST, None)
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

_LOCATE = """([name, x, y]) => {
  for (const view of Bokeh.index.all_views()) {
    if (view.model.name !== name || !view.frame || !view.el.checkVisibility()) continue;
    // Until Bokeh has followed a change of size, its scales are those of the old one.
    const {width, height} = view.layout.bbox;
    if (Math.abs(width - view.el.clientWidth) > 2 || Math.abs(height - view.el.clientHeight) > 2) return;
    view.el.scrollIntoView({block: "nearest"});
    const box = view.canvas_view.el.getBoundingClientRect();
    return [box.left + view.frame.x_scale.compute(x), box.top + view.frame.y_scale.compute(y)];
  }
}"""


_FAILED_VIEW = re.compile(r'Tilescope itself failed.{0,300}|"css_classes".{0,80}"failed"')


class Screen:
    """The app in a browser. `page` is the window, or the frame of a notebook's cell."""

    def __init__(self, window):
        self.window = self.page = window
        self.problems = []
        """Console errors, views that failed, and requests that left this machine."""
        window.set_default_timeout(TIMEOUT_MS)
        window.on("pageerror", lambda error: self.problems.append(error.stack or str(error)))
        window.on("console", lambda line: line.type == "error" and self.problems.append(line.text))
        window.on("websocket", lambda socket: socket.on("framereceived", self._look_for_failure))
        window.route(lambda url: urlsplit(url).hostname not in _LOCAL, self._block)

    def _look_for_failure(self, message):
        if isinstance(message, str) and (found := _FAILED_VIEW.search(message)):
            self.problems.append(found[0])

    def cell(self, index=0):
        """The same window, looking at the app or view in one of the notebook's outputs."""
        element = self.window.locator("iframe[title=Tilescope]").nth(index)
        element.scroll_into_view_if_needed()
        framed = copy.copy(self)
        framed.page = element.element_handle().content_frame()
        framed.connected()
        return framed

    def connected(self):
        self.page.locator(".link dialog[data-frame]").wait_for(state="attached")

    def open(self, path):
        box = self.page.get_by_label("Path to open")
        box.fill(str(path))
        box.press("Enter")

    def knob(self, name):
        return self.page.get_by_label(name, exact=True).first

    def _block(self, route):
        self.problems.append(f"asked for {route.request.url}")
        route.abort()

    def tab(self, title):
        """Tabs change places as they get data, so a click may meet another. It is then made again."""
        button = self.page.locator("nav").get_by_role("tab", name=title, exact=True)
        chosen = button.and_(self.page.locator("[aria-selected=true]"))
        button.click()
        try:
            chosen.wait_for(timeout=TIMEOUT_MS / 12)
        except PageTimeout:
            button.click()
            chosen.wait_for()

    def press(self, label):
        self.page.get_by_role("button", name=label, exact=True).locator("visible=true").first.click()

    def sees(self, text, within="body"):
        self.page.locator(within).get_by_text(text).locator("visible=true").first.wait_for()

    def finished(self, run, status="PASSED"):
        """Wait until this run is on show and has ended."""
        headline = self.page.locator(".headline")
        headline.locator(f"select[name='Run on show'] option[value='{run}'][selected]").wait_for(
            state="attached"
        )
        headline.get_by_text(re.compile(f"^. ({status})$")).wait_for()

    def point(self, figure, x, y):
        """Where a named Bokeh figure's data coordinates are on the page."""
        left, top = self.page.wait_for_function(_LOCATE, arg=[figure, x, y]).json_value()
        frame = {"x": 0, "y": 0} if self.page is self.window else self.page.frame_element().bounding_box()
        return frame["x"] + left, frame["y"] + top

    def click_core(self, x, y, figure="placement"):
        self.window.mouse.click(*self.point(figure, x + 0.5, y + 0.5))

    def shot(self, name):
        """Keep a picture under $TILESCOPE_SCREENSHOTS, if that is set."""
        if folder := os.environ.get("TILESCOPE_SCREENSHOTS"):
            self.page.wait_for_timeout(1000)
            self.window.screenshot(path=Path(folder, f"{name}.png"))


@contextlib.contextmanager
def running(command, log, pattern=r"http://127\.0\.0\.1:\d+\S*token=\S+", **options):
    """Start a server, and yield the address that it prints."""
    with log.open("w") as stream:
        server = subprocess.Popen(list(map(str, command)), stdout=stream, stderr=subprocess.STDOUT, **options)
    try:
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while not (found := re.search(pattern, log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield found[0]
    finally:
        server.terminate()
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            server.kill()


def serving(log, *arguments):
    return running([sys.executable, "-m", "tilescope", "serve", "--port=0", "--no-browser", *arguments], log)


@pytest.fixture(scope="session")
def chromium():
    names = (os.environ.get("TILESCOPE_CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, filter(None, names))), None)
    if path is None:
        lacking("Chromium was not found. Install it (`apt-get install chromium`) or set TILESCOPE_CHROMIUM.")
    return path


@pytest.fixture
def visit(chromium):
    """`visit(url)` opens a page. The test fails on a console error or a request that leaves the machine."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=TIMEOUT_MS / 3)
    screens = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)

        def open_page(url, *, size=(1366, 768), dark=False):
            context = browser.new_context(
                viewport={"width": size[0], "height": size[1]},
                color_scheme="dark" if dark else "light",
                reduced_motion="reduce",
                permissions=["clipboard-read", "clipboard-write"],
            )
            screens.append(Screen(context.new_page()))
            screens[-1].address = url
            screens[-1].page.goto(url)
            return screens[-1]

        yield open_page
        browser.close()
    problems = [problem for screen in screens for problem in screen.problems]
    assert not problems, "\n".join(problems)


@pytest.fixture
def served(visit, tmp_path):
    """`served(*paths)` runs `tilescope serve` and opens it. The test fails if the server logs a traceback."""
    logs = []
    with contextlib.ExitStack() as servers:

        def start(*paths, **look):
            logs.append(tmp_path / f"serve-{len(logs)}.log")
            screen = visit(servers.enter_context(serving(logs[-1], *paths)), **look)
            screen.connected()
            return screen

        yield start
    for log in logs:
        assert "Traceback" not in log.read_text(), log.read_text()
