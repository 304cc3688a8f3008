import subprocess
import sys

from support import tilescope_json
from support.in_process import tilescope
from support.watcher_logs import chip, dump, log, record

STUCK = chip({(3, 2): "CWFW,W,W,W,W"})


def test_the_example_prints_its_finding_and_a_grid():
    done = tilescope("watcher", "example:wormhole-hang")

    words = " ".join(done.stdout.split())
    assert done.returncode == 1
    assert "PROBABLY HUNG 6 cores of op 1 have not moved for 9 s" in words
    assert "Tenstorrent's simulator" in words
    assert "0 ▲ ▲ ▲ ▲ · · · · 1 ▲ ▲ ✓ ✓" in words


def test_json_from_standard_input():
    status, result = tilescope_json("watcher", "--json", input=log(STUCK))

    assert (status, result["verdict"], result["dumps"], result["records"], result["faults"]) == (
        0,
        "waiting",
        1,
        64,
        [],
    )
    assert result["suspects"] == [
        {"device": 0, "core_type": "worker", "logical": [3, 2], "noc": [21, 20], "processor": "brisc",
         "waypoint": "CWFW", "kernel": "ops/writer.cpp", "op_id": 5}
    ]  # fmt: skip


def test_markdown_with_thresholds():
    done = tilescope(
        "watcher", "-", "--markdown", "--hung-dumps=2", "--hung-seconds=5", input=log(STUCK, STUCK)
    )

    assert done.returncode == 1
    assert done.stdout.startswith("### Watcher: hung\n")
    assert record(3, 2, "CWFW,W,W,W,W") in done.stdout


def test_unrelated_input_is_refused():
    done = tilescope("watcher", "--json", input="hello\n")

    assert (done.returncode, done.stdout) == (2, "")
    assert "has no watcher output" in done.stderr


def test_following_cannot_choose_a_run():
    done = tilescope("watcher", "--follow", "--run=1", "watcher.log")

    assert done.returncode == 2
    assert "Leave out --run" in done.stderr


def test_following_ends_when_the_run_hangs(tmp_path):
    path = tmp_path / "watcher.log"
    path.write_text(log(STUCK))
    command = [sys.executable, "-m", "tilescope", "watcher", "--follow", "--markdown", path]

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert any("Waiting" in line for line in child.stderr)
            with path.open("a") as stream:
                stream.write(dump(2, STUCK) + dump(3, STUCK))
            assert child.wait(120) == 1
            assert child.stdout.read().startswith("### Watcher: hung")
        finally:
            child.kill()
