import dataclasses
import queue
import time

import pandas as pd
import pytest
from support.watcher_logs import chip, log, record

from tilescope.views.tabs.watcher.colours import MODES, STATES
from tilescope.views.tabs.watcher.heatmap import HOLLOW
from tilescope.views.tabs.watcher.tab import Watcher
from tilescope.workbench import Workbench

STALLED, AT_SEMAPHORE = "CWFW,CRBW,UPMW,MWDD,K", "NTW,NSW,K,MWDD,K"


class Loop:
    """Stands for the event loop, so that a test never looks at a view in the middle of a change."""

    def __init__(self, bench):
        self._changes = queue.SimpleQueue()
        bench.dispatch = self._changes.put

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            self._changes.get(timeout=max(0, deadline - time.monotonic()))()


@pytest.fixture
def bench():
    return Workbench()


@pytest.fixture
def loop(bench):
    return Loop(bench)


@pytest.fixture
def show(tmp_path, bench, loop):
    def open_log(text, ops=None):
        (tmp_path / "watcher.log").write_text(text)
        report = bench.open(tmp_path / "watcher.log")
        bench.report = report if ops is None else dataclasses.replace(report, ops=ops)
        view = Watcher(bench)
        loop.until(lambda: bench.error or "Copy as Markdown" in view.side.html)
        return view

    yield open_log
    assert bench.error == ""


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
    assert "? not in log 78" in view.chips.below.html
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


def test_thresholds_change_the_verdict_everywhere(show, loop):
    view = show(log(*[chip({(0, 0): STALLED})] * 2))

    view.side.act("limits", probable_dumps="2", hung_dumps="2", hung_seconds="5")

    loop.until(lambda: view.bench.report.verdict == "hung")


def test_playing_starts_again_and_stops_at_the_last_dump(show, loop, monkeypatch):
    monkeypatch.setattr("tilescope.views.tabs.watcher.chip._FRAME_S", 0)
    view = show(log(*[chip({(0, 0): STALLED}, rows=1)] * 3))

    view.chips.below.act("play")
    assert view.bench.dump == 0 and 'aria-label="Pause"' in view.chips.below.html

    loop.until(lambda: not view.chips.playing)
    assert view.bench.dump == 2 and 'aria-label="Play"' in view.chips.below.html


def test_the_suspect_keeps_its_glyph_where_cells_are_narrow(show):
    view = show(record(0, 0, STALLED))

    view.chips.param.update(arch="blackhole", coordinates="NoC")

    assert {"▲", "D"} <= set(view.chips.heatmap.grid.labels.data["text"])


def test_a_long_log_sends_only_a_summary(show):
    view = show(log(*(chip({(0, 0): STALLED}, rows=1, op=1 + min(n, 700)) for n in range(1000))))

    assert len(view.chips.timeline.grid.cells.data["left"]) < 400
    assert "nothing changed" in view.chips.timeline.grid.labels.data["text"]


def test_the_log_of_a_running_command_is_followed(tmp_path):
    (tmp_path / "text").write_text(log(*[chip({(4, 1): STALLED})] * 3) + "Dump #4 at 20.000s\n")
    script = 'd="$TT_METAL_LOGS_PATH/generated/watcher"; mkdir -p "$d"; cp "$0" "$d/watcher.log"; sleep 999'
    bench = Workbench(command=["sh", "-c", script, str(tmp_path / "text")], knobs={"TT_METAL_WATCHER": 5})
    loop, view = Loop(bench), Watcher(bench)

    bench.start()
    try:
        loop.until(lambda: view.chips.scene and view.scene.finding.log.dump_count == 4)
        assert view.chips.live
        assert (view.scene.finding.verdict, view.chips.core.logical) == ("hung", (4, 1))
    finally:
        bench.close()


def test_the_last_logs_controls_do_nothing_while_another_is_prepared(monkeypatch):
    bench = Workbench.showing("example:wormhole-hang")
    monkeypatch.setattr(Watcher, "background", lambda _, work, done: done(work()))
    view = Watcher(bench)
    assert view.scene is not None
    view.chips.param.update(scene=None, core=None)

    view.chips.above.act("harvest", "10")
    view.chips.below.act("play")
    view.side.act("paragraph", "0")
    view.chips.heatmap.grid.click(0, 1)
    view.chips.timeline.grid.click(0, 0)

    assert (view.chips.harvested, view.chips.playing, view.chips.core, bench.error) == ({}, False, None, "")
