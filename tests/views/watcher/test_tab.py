import dataclasses
import time

import pandas as pd
import pytest
from support.watcher_logs import chip, dump, log, record

from tilescope.views.watcher.colours import MODES, STATES
from tilescope.views.watcher.heatmap import HOLLOW
from tilescope.views.watcher.tab import Watcher
from tilescope.workbench import Workbench

STALLED, AT_SEMAPHORE = "CWFW,CRBW,UPMW,MWDD,K", "NTW,NSW,K,MWDD,K"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def show(tmp_path):
    views = []

    def open_log(text, ops=None):
        (tmp_path / "watcher.log").write_text(text)
        bench = Workbench()
        report = bench.open(tmp_path / "watcher.log")
        bench.report = report if ops is None else dataclasses.replace(report, ops=ops)
        views.append(Watcher(bench))
        until(
            lambda: bench.error or ("Copy as Markdown" in views[-1].side.html and views[-1].chips.below.html)
        )
        return views[-1]

    yield open_log
    for view in views:
        view.shown = False
        assert view.bench.error == ""


def colours(view):
    cells = view.chips.heatmap.grid.cells.data
    return {(int(x), int(y)): c for x, y, c in zip(cells["left"], cells["top"], cells["colour"], strict=True)}


def test_it_opens_on_the_suspect_among_32_chips(show):
    body = "".join(chip({(3, 2): STALLED if n == 19 else AT_SEMAPHORE}, device=n) for n in range(32))

    view = show(log(body, body))

    assert (view.bench.device, view.bench.core, colours(view)[3, 2]) == (19, (3, 2), STATES["suspect"])
    assert view.chips.overview.html.count("<svg") == 32
    view.chips.overview.act("chip", "4")
    assert colours(view)[3, 2] == STATES["victim"]


def test_cores_that_a_paste_leaves_out_look_unknown_in_every_mode(show):
    view = show(record(0, 0, STALLED) + record(1, 0))

    assert colours(view)[1, 0] == STATES["finished"]
    for mode in MODES:
        view.chips.mode = mode
        assert colours(view)[2, 0] == HOLLOW != colours(view)[1, 0]


def test_the_selection_is_shared_with_python(show):
    view = show(log(chip(), *[chip({(0, 0): STALLED, (5, 5): AT_SEMAPHORE})] * 2))

    view.bench.param.update(core=(5, 5), dump=0)
    assert (view.chips.core.logical, colours(view)[0, 0]) == ((5, 5), STATES["finished"])

    view.chips.heatmap.grid.click(1, 2)
    view.chips.timeline.grid.click(1, 0)
    assert (view.bench.core, view.bench.dump, view.page) == ((1, 2), 1, "Core")


def test_a_profile_names_the_op(show):
    view = show(log(chip({(0, 0): STALLED})), pd.DataFrame({"name": ["Add_4", "Matmul_5"], "op_id": [4, 5]}))

    view.page = "Core"

    assert "<b>Matmul_5</b>" in view.side.html
    assert view.bench.op == "Matmul_5"


def test_thresholds_change_the_verdict_everywhere(show):
    view = show(log(*[chip({(0, 0): STALLED})] * 2))

    view.side.act("limits", probable_dumps="2", hung_dumps="2", hung_seconds="5")

    until(lambda: view.bench.report.verdict == "hung")


def test_a_long_log_sends_only_a_summary(show):
    view = show(log(*(chip({(0, 0): STALLED}, rows=1, op=1 + min(n, 700)) for n in range(1000))))

    assert len(view.chips.timeline.grid.cells.data["left"]) < 400
    assert "nothing changed" in view.chips.timeline.grid.labels.data["text"]


def test_the_log_of_a_running_command_is_followed(tmp_path):
    (tmp_path / "text").write_text(log(*[chip({(4, 1): STALLED})] * 3) + "Dump #4 at 20.000s\n")
    script = 'd="$TT_METAL_LOGS_PATH/generated/watcher"; mkdir -p "$d"; cp "$0" "$d/watcher.log"; sleep 99'
    bench = Workbench(command=["sh", "-c", script, str(tmp_path / "text")], knobs={"TT_METAL_WATCHER": 5})
    view = Watcher(bench)

    bench.start()
    try:
        until(lambda: view.chips.scene and view.chips.live)
        assert (view.scene.finding.verdict, view.chips.core.logical) == ("hung", (4, 1))
    finally:
        bench.close()


@pytest.mark.browser
def test_reading_a_hang_in_the_browser(served, tmp_path):
    screen = served("example:wormhole-hang")
    screen.sees("Tenstorrent's simulator")
    screen.press("Copy as Markdown")
    assert screen.page.evaluate("navigator.clipboard.readText()").startswith("### Watcher: probably hung")
    screen.shot("watcher")

    screen.click_core(3, 0, "watcher")
    screen.sees("Core (3,0)")
    screen.sees("0x0000a003")
    screen.press("Play")
    screen.page.get_by_role("button", name="Pause").wait_for()
    screen.page.get_by_role("button", name="Play").wait_for()
    screen.sees("Dump 14 at 13.5 s")

    screen.page.locator(".finding").get_by_role("button", name="Paste").click()
    hostile = "<img src=x onerror=alert(1)>"
    screen.page.get_by_label("Watcher output").locator("visible=true").fill(
        record(1, 1, STALLED) + f"k_id[3]: {hostile}"
    )
    screen.press("Diagnose")
    screen.sees(hostile)
    assert screen.page.locator("img[src=x]").count() == 0

    path, busy = tmp_path / "watcher.log", chip({(2, 2): STALLED})
    path.write_text(log(busy))
    screen.page.get_by_label("Path to open").fill(str(path))
    screen.page.get_by_label("Path to open").press("Enter")
    screen.sees("Look at core (2,2)")
    with path.open("a") as stream:
        stream.write(dump(2, busy) + dump(3, busy) + "Dump #4 at 20.000s\nDevice 0 wor")
    screen.sees("has not moved for 10 s")
    path.write_text(log(chip()))
    screen.sees("No core is running a kernel")
