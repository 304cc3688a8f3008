import contextlib
import dataclasses
import gzip
import json
import os
import re
import sqlite3
import threading
from pathlib import Path

import psutil
import pytest
from support import wait_for
from support.ttnn import real_ttnn, use_empty_cache

from tilescope.constraints import Query, Ttnn
from tilescope.ttnn_env import placeholder, scratch
from tilescope.ttnn_env.process import TtnnCrashed, TtnnProcess

TRUTH = json.loads(gzip.decompress((Path(__file__).with_name("data") / "l1-truth.json.gz").read_bytes()))
RELU = {"op": "relu", "inputs": [{"shape": [32, 32], "memory": "l1"}], "output_memory": "l1"}


def child_of(ttnn):
    return psutil.Process(ttnn._children["wormhole_b0"].pid)


def stopped_child_of(ttnn):
    (child := child_of(ttnn)).suspend()
    wait_for(lambda: child.status() == psutil.STATUS_STOPPED)
    return child


def outcome(row):
    """A program's number in a message only counts how many came before it."""
    figures = [row[name] for name in ("legal", "cb_peak", "l1_peak", "output_bytes", "error_stage")]
    return [*figures, re.sub(r"program \d+", "program", row["error"] or "")]


@pytest.mark.parametrize("arch", TRUTH["devices"])
def test_every_recorded_row_comes_out_as_recorded(arch):
    ttnn, recorded = real_ttnn(), TRUTH["devices"][arch]
    chip = ttnn.chip(arch)
    assert [chip.cols, chip.rows] == recorded["grid_xy"]
    assert chip.usable_l1_bytes == recorded["l1_allocatable_bytes_per_bank"]
    rows = [row for row in TRUTH["rows"] if row["arch"] == arch]
    assert len(rows) == 224
    answers = list(ttnn.ask_all(rows))
    assert [outcome(answer.to_json()) for answer in answers] == list(map(outcome, rows))
    for answer, row in zip(answers, rows, strict=True):
        if answer.legal:
            assert list(answer.factories) == row["factories"]
            drawn = [
                holder.bytes_per_core for holder in answer.l1.counted if holder.role == "circular buffers"
            ]
            assert bool(drawn) == bool(row["cb_peak"]) and sum(drawn) <= row["cb_peak"]
    assert all(answer.l1_bytes <= chip.usable_l1_bytes for answer in answers if answer.legal)


def test_the_l1_map_puts_each_tensor_on_its_own_cores():
    shard = {"sharding": "height", "grid_xy": [4, 2], "shard_shape": [64, 64]}
    inputs = [{"shape": [384, 64], "memory": shard}, {"shape": [384, 64], "dtype": "bfp8_b", "memory": "l1"}]
    answer = real_ttnn().ask({"op": "add", "inputs": inputs, "output_memory": shard})
    assert answer.cores == {(0, 0), (1, 0), (2, 0), (3, 0), (0, 1), (1, 1)}

    def tensors(*core):
        return {h.label: h.bytes_per_core for h in answer.l1.on_core(*core) if h.role != "circular buffers"}

    assert tensors(1, 1) == {"input x": 4 * 2048, "input other": 1088, "output": 4 * 2048}
    assert tensors(2, 1) == {"input other": 1088}


def test_buffers_that_overflow_are_mapped_from_ttnns_message():
    row = next(row for row in TRUTH["rows"] if "grow to 1678688" in (row["error"] or ""))
    (buffers,) = real_ttnn().ask(row).l1.on_core(7, 7)
    assert buffers.bytes_per_core == 1_678_688 - TRUTH["devices"]["wormhole_b0"]["cb_base_address"]


def test_the_child_has_no_socket_and_comes_back_after_a_crash_or_a_time_out(monkeypatch):
    real_ttnn()
    monkeypatch.setenv("TT_METAL_WATCHER", "1")  # Would abort a mock device.
    with Ttnn(cache=False) as ttnn:
        assert ttnn.ask(RELU).legal
        child = child_of(ttnn)
        assert child.net_connections("all") == []

        # Killed between queries, it looks alive to its owner until its last thread has ended.
        with monkeypatch.context() as patch:
            patch.setattr(TtnnProcess, "is_alive", property(lambda its: its.close.alive))
            child.kill()
            assert ttnn.ask(RELU).legal and not child.is_running()

        child = stopped_child_of(ttnn)
        threading.Timer(0.1, child.kill).start()
        assert ttnn.ask(RELU).legal, "a child killed from outside says nothing about the op"

        child, ttnn.timeout_s = stopped_child_of(ttnn), 0.2
        late = ttnn.ask(RELU)
        assert (late.legal, late.error) == (None, "ttnn gave no answer within 0.2 s.")
        assert not child.is_running()

        ttnn.timeout_s = 60
        assert ttnn.ask(RELU).cb_peak == 8192
        child = child_of(ttnn)
        folder = Path(child.cwd())
    assert not child.is_running() and not folder.exists()


def test_an_op_that_crashes_ttnn_twice_is_illegal_and_the_batch_goes_on(monkeypatch):
    ask = TtnnProcess.ask

    def fragile(child, request, timeout_s):
        if "gelu" in request:
            raise TtnnCrashed("ttnn crashed (Segmentation fault).")
        return ask(child, request, timeout_s)

    monkeypatch.setattr(TtnnProcess, "ask", fragile)
    crashed, after = real_ttnn().ask_all([RELU | {"op": "gelu"}, RELU])
    assert (crashed.legal, crashed.error_stage, after.legal) == (False, "crash", True)


def test_answers_are_kept_for_later_sessions_and_by_chip(monkeypatch, tmp_path):
    use_empty_cache(monkeypatch, tmp_path)
    with Ttnn() as first:
        answer = first.ask(RELU)
    with Ttnn() as second:
        assert second.ask(RELU) == answer
        assert second._children == {}
        assert len(second.ask(Query.parse(RELU).changed(arch="blackhole")).cores) == 130


@pytest.mark.parametrize("damaged", ["[{", "[{}]", '[{"legal": "yes"}]', '{"cols": 8}'])
def test_a_kept_answer_of_the_wrong_form_is_asked_for_again(monkeypatch, tmp_path, damaged):
    use_empty_cache(monkeypatch, tmp_path)
    running = real_ttnn()._child("wormhole_b0")
    monkeypatch.setattr(Ttnn, "_child", lambda *_: running)
    answer = Ttnn().ask(RELU)
    with contextlib.closing(sqlite3.connect(tmp_path / "tilescope/ttnn-answers-1.sqlite")) as cache, cache:
        assert cache.execute("UPDATE replies SET reply = ?", [damaged]).rowcount == 2

    assert answer.legal
    assert Ttnn().ask(RELU) == answer


def test_an_installed_compiler_is_used_until_it_fails(tmp_path):
    real_ttnn()
    placeholder.write_compiler(tmp_path)
    compiler, broken = tmp_path / placeholder.COMPILER, tmp_path / "broken"
    compiler.write_text(compiler.read_text().replace("\n", f"\n[ -e '{broken}' ] && exit 1\n", 1))
    with Ttnn(cache=False) as ttnn:
        ttnn.installation = dataclasses.replace(ttnn.installation, sfpi=tmp_path)
        assert ttnn.ask(RELU).legal and "unchecked" not in str(ttnn.installation.caveats)
        ttnn.close()
        broken.touch()
        assert ttnn.ask(RELU).legal and "unchecked" in str(ttnn.installation.caveats)


def test_scratch_left_by_a_killed_session_is_removed_and_that_of_a_live_one_is_not(tmp_path):
    ttnn = real_ttnn()
    ttnn.ask(RELU)
    live = Path(child_of(ttnn).cwd())
    left, new = (tmp_path / f"{live.name}-{name}" for name in ("left", "new"))
    held = tmp_path / live.name
    for folder in (left, new, held):
        folder.mkdir()
    (held / "log").symlink_to(live / "log")
    for folder in (left, new):
        (folder / "log").touch()
    for folder in (left, held):
        os.utime(folder / "log", (0, 0), follow_symlinks=False)
    scratch._remove_abandoned(tmp_path)
    assert [folder.exists() for folder in (left, new, held)] == [False, True, True]


def test_scratch_goes_to_the_cache_where_there_is_no_room_in_memory(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(scratch, "MEMORY_FOLDER", tmp_path / "absent")
    assert scratch._parent() == tmp_path / "tilescope"
