import gzip
import io
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.watcher_logs import chip, log

import tilescope
from tilescope import watcher
from tilescope.errors import InputError
from tilescope.io.text import (
    DamagedFileError,
    TextSource,
    decode_text,
    read_head,
    read_tail,
    read_text,
    without_colours,
)

TEXT = "größe “1\xa0234”\nnext\n"
DATA = Path(__file__).parents[1] / "readers"
STARTS = {
    "watcher.log": log(chip()),
    "pybuda.log": "2024-07-01 10:00:00.000 | INFO     | pybuda.compile:run:1 - Running compile stage full\n",
    "profile.csv": "OP CODE,OP TYPE,DEVICE KERNEL DURATION [ns]\nMatmul,tt_dnn_device,5\n",
    "netlist.yaml": "devices:\n  arch: wormhole_b0\nqueues:\ngraphs:\nprograms:\n",
    "graph.json": '[{"node_type": "capture_start"',
    "dace.json": '{"traceEvents": [{"name": "a", "args": {"cfg_id": 0}},',
    "nvfuser.log": "Propagating shardings from T0\n",
    "model.mlir": next((DATA / "ttnn/data").glob("*.mlir")).read_text(),
}


def gigabyte_of(unit, start=""):
    """Gzip members may follow one another, so one packed mebibyte is repeated."""
    return gzip.compress(start.encode()) + gzip.compress(unit * (2**20 // len(unit))) * 1024


@pytest.mark.parametrize("unit", [b"x", b"1,\n"], ids=["one line", "many lines"])
@pytest.mark.parametrize("name", STARTS)
def test_every_reader_refuses_an_endless_gzip_in_little_memory(tmp_path, name, unit):
    path = tmp_path / f"{name}.gz"
    path.write_bytes(gigabyte_of(unit, STARTS[name]))
    tilescope.open("example:wormhole-hang")  # Imports the readers before memory is counted.

    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=rf"{name}.gz: unpacks to .* allowed"):
            tilescope.open(path)
        assert tracemalloc.get_traced_memory()[1] < 30 * 2**20
    finally:
        tracemalloc.stop()


def test_an_endless_gzip_is_refused_on_a_stream_too():
    with pytest.raises(InputError, match="piped: unpacks to a line longer than the 64 MiB allowed"):
        watcher.read(("piped", io.BytesIO(gigabyte_of(b"x"))))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_saved_file_reads_as_it_was_typed(tmp_path, encoding, line_end, pack):
    (tmp_path / "a").write_bytes(pack(TEXT.replace("\n", line_end).encode(encoding)))
    assert read_text(tmp_path / "a", max_bytes=100) == TEXT


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    text=st.text(st.characters(codec="utf-8", exclude_characters="\r\0\ufeff")),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    pack=st.sampled_from([bytes, gzip.compress]),
    piece_bytes=st.integers(3, 9),
)
def test_any_text_survives_whole_and_in_pieces(text, encoding, pack, piece_bytes):
    data = text.replace("\n", "\r\n").encode(encoding)
    source = TextSource(("saved", io.BytesIO(pack(data))), piece_bytes=piece_bytes)
    assert ("".join(source.pieces()), decode_text(data)) == (text, text)


def test_a_growing_file_is_taken_up_in_the_middle_of_a_character(tmp_path):
    path, data = tmp_path / "a", TEXT.encode("utf-16")
    source, text = TextSource(path), ""
    for size in range(len(data) + 1):
        path.write_bytes(data[:size])
        text += "".join(source.pieces(final=False))
    assert text == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_both_ends_of_a_long_file(tmp_path, encoding):
    (tmp_path / "a").write_bytes((TEXT + "é" * 100_000 + TEXT).encode(encoding))
    assert read_head(tmp_path / "a").startswith(TEXT + "é")
    assert read_tail(tmp_path / "a", 101).endswith("é" + TEXT)


def test_a_cut_gzip_has_a_head_but_is_not_read_as_whole(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(TEXT.encode())[:-8])
    assert read_head(tmp_path / "a") == TEXT
    with pytest.raises(DamagedFileError, match="half-written"):
        read_text(tmp_path / "a", max_bytes=100)


def test_colours_and_cursor_moves_are_removed():
    assert without_colours("\x1b[1;31mred\x1b[0m\x1b[2K\x1b[?25l [0m") == "red [0m"
