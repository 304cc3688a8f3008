from pathlib import Path

import pytest
from support.triage import core, op, printed


@pytest.mark.browser
def test_call_stacks_prints_and_then_a_database(served, tmp_path):
    rows = [
        row
        for y in range(4)
        for x in range(8)
        for row in (
            core(x, y, "in0_receiver", "noc_semaphore_wait", 88)
            if x
            else core(x, y, "in0_sender", "noc_semaphore_wait_min", 267)
        )
    ]
    for row in rows:  # Blackhole has no workers in columns 8 and 9.
        row["Loc"] = row["Loc"].replace("8-", "10-")
    (tmp_path / "triage.txt").write_text(
        printed({"dump_callstacks": rows, "dump_running_operations": [op(5, 32)]})
    )
    (tmp_path / "console.txt").write_text("0:0-1:NC: block 3\n0:0-1:NC: <b>block 4</b>\n0:9-6:BR: alone\n")
    screen = served(str(tmp_path / "triage.txt"), str(tmp_path / "console.txt"))
    screen.page.set_viewport_size({"width": 950, "height": 760})
    screen.tab("Watcher")

    screen.sees("No other row explains that", within=".finding")
    screen.sees("last printed <b>block 4</b>", within=".finding")
    screen.shot("triage-finding")
    screen.click_core(0, 1, "watcher")
    screen.sees("Core (0,1)")
    screen.sees("in0_sender.cpp:267", within=".finding")
    screen.sees("2 lines, ending in")
    screen.press("kernel line")
    screen.sees("in0_receiver.cpp:88")
    screen.shot("triage-core")

    databases = Path(__file__).parents[2] / "readers/visualizer_files"
    screen.open(databases / "clash.sqlite.gz")
    screen.sees("Matmul_7 was aborted")
    screen.tab("Memory")
    screen.sees("tensor from Unary_6")
    screen.shot("database-memory")
    screen.open(databases / "comparison.sqlite.gz")
    screen.sees("differs from the CPU")
    screen.tab("Precision")
    screen.sees("Each op alone")
    screen.shot("database-precision")
    screen.tab("Graph")
    screen.sees("model.py:12", ".graph")
    screen.shot("database-graph")
