import dataclasses
import os
import subprocess
import sys

import pytest
from support.profiles import op, write_capture

from tilescope.knobs import Settings
from tilescope.runs import Request, launch, toolchains
from tilescope.toolchains.shared.gathering import Gatherer, Place
from tilescope.toolchains.shared.stacks import effective
from tilescope.toolchains.ttmetal.toolchain import MetalAdapter

CORE = "Device 0 worker core(x= 1,y= 2) virtual(x=19,y=20): CWFW,   W,   W,   W,   W  "
CORE += "rmsg:D0G|BNT h_id:{} smsg:DDDD k_ids:8|0|0"
WRITE = """
import os, pathlib, sys
log = pathlib.Path(os.environ[sys.argv[1]], "generated/watcher/watcher.log")
log.parent.mkdir(parents=True, exist_ok=True)
with log.open("a" if "TT_METAL_WATCHER_APPEND" in os.environ else "w") as stream:
    stream.write(sys.argv[2])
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


class HangsAfterwards(MetalAdapter):
    """Lets the script do all its work before the clock starts, so that no machine is too slow for it."""

    def command(self):
        command = super().command()
        printed = subprocess.check_output(command.argv, env=effective(command), cwd=command.cwd, text=True)
        for line in printed.splitlines():
            self.progress(line)
        return dataclasses.replace(command, argv=["sleep", "600"])


@pytest.fixture
def timed_out(tmp_path, monkeypatch):
    known = toolchains.registered()
    assert known["tt-metal"].adapter is MetalAdapter
    monkeypatch.setitem(known, "tt-metal", dataclasses.replace(known["tt-metal"], adapter=HangsAfterwards))
    return lambda *arguments: run(tmp_path, *arguments, timeout_s=0.01)


@pytest.fixture
def old_log(tmp_path):
    path = tmp_path / "generated/watcher/watcher.log"
    path.parent.mkdir(parents=True)
    path.write_text(watcher_log([99] * 4))
    return path


@pytest.mark.parametrize(("op_ids", "status"), [([6] * 5, "hung"), ([6, 7, 8, 9, 10], "timeout")])
def test_the_watcher_judges_a_time_out(timed_out, old_log, op_ids, status):
    done = timed_out(WRITE, "TT_METAL_LOGS_PATH", watcher_log(op_ids))
    assert done.status == status
    assert "verdict" in done.message
    assert old_log.read_text() == watcher_log([99] * 4)


def test_older_files_are_left_out(tmp_path, timed_out, old_log):
    write_capture(tmp_path / "generated/profiler/reports/1/ops_perf_results_1.csv", [op()])
    os.utime(old_log, (1, 1))
    done = timed_out(f"print('Watcher log file: {old_log}')")
    assert (done.status, list((done.folder / "files").iterdir())) == ("timeout", [])
    assert "TT_METAL_WATCHER=1" in done.message


def test_an_appended_log_is_copied_from_where_this_run_began(tmp_path, old_log):
    knobs = {"TT_METAL_HOME": str(tmp_path), "TT_METAL_WATCHER_APPEND": 1}
    done = run(tmp_path, WRITE, "TT_METAL_HOME", watcher_log([1]), **knobs)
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


PROFILER = """
import subprocess, sys
words = sys.argv[1:]
print("Test process started", flush=True)
status = subprocess.run([sys.executable, "-c", words[-1]]).returncode
sys.exit(4 if status and FLAG in words else 0)
"""


@pytest.mark.parametrize(
    ("has_flag", "test", "status", "said"),
    [
        (True, "raise SystemExit(1)", "failed", "4"),
        (True, "pass", "passed", ""),
        (False, "print('=== 1 failed, 2 passed in 3.10s ===')", "failed", "1 failed"),
        (False, "1 / 0", "failed", "ZeroDivisionError"),
        (False, "pass", "passed", "hides its test's exit status"),
    ],
)
def test_the_profiler_cannot_hide_a_failed_test(tmp_path, has_flag, test, status, said):
    """The stand-in treats its child's exit status as `tracy/__main__.py` does."""
    (tmp_path / "tracy").mkdir()
    (tmp_path / "tracy/__init__.py").touch()
    flag = "--check-exit-code" if has_flag else "--unknown"
    (tmp_path / "tracy/__main__.py").write_text(PROFILER.replace("FLAG", repr(flag)))

    result = launch(Request(command=(sys.executable, "-m", "tracy", "-r", test), cwd=str(tmp_path))).result()

    assert (result.status, said in (result.message or "")) == (status, True)
