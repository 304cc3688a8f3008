import dataclasses
import gzip
import json
import re
import signal
import threading
from pathlib import Path

import psutil
import pytest
from support.ttnn import real_ttnn, run_script, use_empty_cache

from tilescope.constraints import Query, Ttnn, placeholder, snippet

TRUTH = json.loads(gzip.decompress((Path(__file__).with_name("data") / "l1-truth.json.gz").read_bytes()))
RELU = {"op": "relu", "inputs": [{"shape": [32, 32], "memory": "l1"}], "output_memory": "l1"}


def child_of(ttnn):
    return psutil.Process(ttnn._children["wormhole_b0"].pid)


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


def test_a_snippet_runs(tmp_path):
    row = next(
        row for row in TRUTH["rows"] if row["output_memory"] == {"sharding": "height"} and row["legal"]
    )
    printed = run_script(snippet(row), tmp_path)
    assert f"Shape({row['output']['shape']})" in printed
    assert f"shape={row['output']['shard_shape']}" in printed


def test_the_child_has_no_socket_and_comes_back_after_a_crash_or_a_time_out(monkeypatch):
    real_ttnn()
    monkeypatch.setenv("TT_METAL_WATCHER", "1")  # Would abort a mock device.
    with Ttnn(cache=False) as ttnn:
        assert ttnn.ask(RELU).legal
        child = child_of(ttnn)
        assert child.net_connections("inet") == []

        child.suspend()
        threading.Timer(0.3, child.send_signal, [signal.SIGKILL]).start()
        crashed, after = ttnn.ask_all([RELU, RELU])
        assert (crashed.legal, crashed.error_stage, after.legal) == (False, "crash", True)

        child, ttnn.timeout_s = child_of(ttnn), 0.2
        child.suspend()
        late = ttnn.ask(RELU)
        assert (late.legal, late.error) == (None, "ttnn gave no answer within 0.2 s.")
        assert not child.is_running()

        ttnn.timeout_s = 60
        assert ttnn.ask(RELU).cb_peak == 8192
        child = child_of(ttnn)
        folder = Path(child.cwd())
    assert not child.is_running() and not folder.exists()


def test_answers_are_kept_for_later_sessions_and_by_chip(monkeypatch, tmp_path):
    use_empty_cache(monkeypatch, tmp_path)
    with Ttnn() as first:
        answer = first.ask(RELU)
    with Ttnn() as second:
        assert second.ask(RELU) == answer
        assert second._children == {}
        assert len(second.ask(Query.parse(RELU).changed(arch="blackhole")).cores) == 130


@pytest.mark.parametrize("works", [True, False])
def test_an_installed_compiler_is_used_unless_it_fails(tmp_path, works):
    real_ttnn()
    placeholder.write_compiler(tmp_path)
    compiler, called = tmp_path / placeholder.COMPILER, tmp_path / "called"
    compiler.write_text(
        compiler.read_text().replace("\n", f"\ntouch '{called}'\n{'' if works else 'exit 1'}\n", 1)
    )
    with Ttnn(cache=False) as ttnn:
        ttnn.installation = dataclasses.replace(ttnn.installation, sfpi=tmp_path)
        assert ttnn.ask(RELU).legal
    assert called.exists()
    assert any("unchecked" in caveat for caveat in ttnn.installation.caveats) != works
