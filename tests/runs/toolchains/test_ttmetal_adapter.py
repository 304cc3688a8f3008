import os
import sys

import pytest
from support.profiles import op, write_capture

from tilescope.knobs import Settings
from tilescope.runs import Request, launch
from tilescope.runs.toolchains.gathering import Gatherer, Place

CORE = "Device 0 worker core(x= 1,y= 2) virtual(x=19,y=20): CWFW,   W,   W,   W,   W  "
CORE += "rmsg:D0G|BNT h_id:{} smsg:DDDD k_ids:8|0|0"
WRITE = """
import os, pathlib, sys, time
log = pathlib.Path(os.environ[sys.argv[1]], "generated/watcher/watcher.log")
log.parent.mkdir(parents=True, exist_ok=True)
with log.open("a" if "TT_METAL_WATCHER_APPEND" in os.environ else "w") as stream:
    stream.write(sys.argv[2])
time.sleep(float(sys.argv[3]))
"""


def watcher_log(op_ids):
    dumps = (
        f"-----\nDump #{n} at {60 * n}.000s\n{CORE.format(op_id)}\nk_id[8]: reader.cpp\n"
        f"Dump #{n} completed at {60 * n}.100s\n"
        for n, op_id in enumerate(op_ids, 1)
    )
    return "At 0.000s starting\n" + "".join(dumps)


def run(folder, *arguments, timeout_s=None, **knobs):
    command = (sys.executable, "-S", "-c", *map(str, arguments))
    request = Request(command=command, cwd=str(folder), timeout_s=timeout_s, knobs=Settings(knobs))
    return launch(request.replace(toolchain="tt-metal")).result()


@pytest.fixture
def old_log(tmp_path):
    path = tmp_path / "generated/watcher/watcher.log"
    path.parent.mkdir(parents=True)
    path.write_text(watcher_log([99] * 4))
    return path


@pytest.mark.parametrize(("op_ids", "status"), [([6] * 5, "hung"), ([6, 7, 8, 9, 10], "timeout")])
def test_the_watcher_judges_a_time_out(tmp_path, old_log, op_ids, status):
    done = run(tmp_path, WRITE, "TT_METAL_LOGS_PATH", watcher_log(op_ids), 60, timeout_s=2)
    assert done.status == status
    assert "verdict" in done.message
    assert old_log.read_text() == watcher_log([99] * 4)


def test_older_files_are_left_out(tmp_path, old_log):
    write_capture(tmp_path / "generated/profiler/reports/1/ops_perf_results_1.csv", [op()])
    os.utime(old_log, (1, 1))
    done = run(tmp_path, f"import time; print('Watcher log file: {old_log}'); time.sleep(60)", timeout_s=1)
    assert (done.status, list((done.folder / "files").iterdir())) == ("timeout", [])
    assert "TT_METAL_WATCHER=1" in done.message


def test_an_appended_log_is_copied_from_where_this_run_began(tmp_path, old_log):
    knobs = {"TT_METAL_HOME": str(tmp_path), "TT_METAL_WATCHER_APPEND": 1}
    done = run(tmp_path, WRITE, "TT_METAL_HOME", watcher_log([1]), 0, **knobs)
    assert (done.folder / "files/watcher/watcher.log").read_text() == watcher_log([1])


@pytest.mark.parametrize("folder", ["generated/profiler/reports/2025_01_01", "chosen/with/-o"])
def test_a_profile_is_gathered(tmp_path, folder):
    write_capture(tmp_path / "made.csv", [op(ns=2500)])
    target = f"{folder}/ops_perf_results_1.csv"
    script = f"import os, shutil; os.makedirs({folder!r}); shutil.copy('made.csv', {target!r})"
    announce = f"; print('OPs csv generated at: {target}')" if "chosen" in folder else ""
    assert run(tmp_path, script + announce).figures["device_time_us"] == 2.5


def test_a_log_is_followed_as_it_grows_and_starts_again(tmp_path):
    (tmp_path / "files").mkdir()
    gatherer = Gatherer(tmp_path / "files")
    gatherer.watch(Place(tmp_path, ["watcher.log"]))
    for text in ("one\n", "one\ntwo\n", "another run\n", "x"):
        (tmp_path / "watcher.log").write_text(text)
        gatherer.gather(final=False)
        assert (tmp_path / "files/watcher.log").read_text() == text
