import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilescope
from tilescope.readers.l1 import L1Timeline
from tilescope.readers.ttnn import mlir
from tilescope.readers.ttnn.layouts import parse_layout

SAMPLE = Path(__file__).with_name("data") / "attention.mlir"
ROWS, OLD_ROWS, SPREAD = 8 * 2048, 8 * 1088, 3 * 4096


def opened(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "edited.mlir").write_bytes(text.encode(encoding))
    return tilescope.open(path)


def l1_by_op(report):
    return dict(zip(report.ops["name"], report.ops["l1_bytes"], strict=True))


def test_a_tensor_holds_l1_from_its_op_to_its_deallocation():
    report = tilescope.open(SAMPLE)
    assert l1_by_op(report) == {
        "load_cached_1": ROWS,
        "matmul_2": ROWS + OLD_ROWS,
        "split_3": 2 * ROWS + OLD_ROWS + SPREAD,
        "relu_4": ROWS + SPREAD,
    }
    assert report.part(L1Timeline).peak.sizes() == {
        "%arg0": ROWS,
        "input %2 from matmul_2": OLD_ROWS,
        "output %3#0": ROWS,
        "output %3#1": SPREAD,
    }
    assert (report.basis["l1_bytes"], report.figures["peak_l1_pct"].basis) == ("lower bound",) * 2
    assert report.warnings == []


def test_the_chip_cores_shapes_and_source_names_come_from_the_file():
    report = tilescope.open(SAMPLE)
    assert (report.chip.rows, report.chip.cols, report.chip.usable_l1_bytes) == (7, 8, 1_499_136 - 103_712)
    cores = report.cores[report.cores["op"] == "matmul_2"]
    assert set(zip(cores["x"], cores["y"], strict=True)) == {(x, y) for x in range(8) for y in range(2)}
    matmul = report.ops.iloc[1]
    assert matmul["in_shapes"] == ((512, 256), (256, 256))
    assert (matmul["out_format"], matmul["origin"]) == ("bfp_bf8", "query_projection")


def test_without_deallocations_a_tensor_lives_until_its_last_use(tmp_path):
    report = opened(tmp_path, re.sub(r".*deallocate.*\n", "", SAMPLE.read_text()))
    assert l1_by_op(report)["relu_4"] == ROWS


def test_a_file_saved_by_powershell_reads_the_same(tmp_path):
    report = opened(tmp_path, SAMPLE.read_text().replace("\n", "\r\n"), "utf-16")
    assert l1_by_op(report) == l1_by_op(tilescope.open(SAMPLE))


def test_a_placeholder_shard_is_not_counted_and_an_overflow_is_a_finding(tmp_path):
    text = SAMPLE.read_text().replace("<height_sharded>>", "<height_sharded>, ignorePhysicalLayout = true>")
    report = opened(tmp_path, text.replace("memref<1x3x", "memref<1x400x"))
    assert l1_by_op(report)["matmul_2"] == ROWS
    assert "unknown size" in report.warnings[0]
    assert report.findings[0].startswith(f"split_3 needs {2 * ROWS + 400 * 4096:,} bytes")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("#rows =", "#other =", "line 9: .*#rows is not defined"),
        ("bf16>, #l1>", "bf16>>", "line 9: .*no buffer type"),
        ("32x32, f32>", "32x32, float>", "line 17: .*float is not a known element type"),
    ],
)
def test_a_layout_that_cannot_be_sized_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(tilescope.InputError, match=message):
        opened(tmp_path, SAMPLE.read_text().replace(old, new))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(0, SAMPLE.read_text().index("\n}\n")))
def test_a_cut_file_is_refused_or_warned_of(length):
    try:
        sequence = mlir.parse(SAMPLE.read_text()[:length], SAMPLE)
    except tilescope.InputError:
        return
    assert any("cut short" in warning for warning in sequence.warnings)


def test_every_layout_of_the_real_files_has_its_recorded_size(corpus):
    folder = corpus / "other-compilers/data/ttmlir"
    entries = json.loads((folder / "index.json").read_text())
    assert len(entries) == 3
    for entry in entries:
        aliases = dict(re.findall(r"^(#\w+) = (.*)", (folder / entry["file"]).read_text(), re.MULTILINE))
        for name, expected in entry["expected"].items():
            text = aliases[name].replace("#l1", aliases["#l1"]).replace("#dram", aliases["#dram"])
            found = {key: getattr(parse_layout(text), key) for key in expected}
            assert json.loads(json.dumps(found)) == expected


@pytest.mark.parametrize("year", [2025, 2026])
def test_the_old_and_new_syntax_of_real_mnist_peak_at_the_sharded_relu(corpus, year):
    report = tilescope.open(corpus / f"other-compilers/data/ttmlir/mnist_sharded_{year}.mlir")
    assert list(report.ops["l1_bytes"]) == [0, 0, 4096, 8192, 4096, 0, 0, 0]
    assert report.cores[report.cores["op"] == "relu_4"][["x", "y"]].values.tolist() == [
        [x, 0] for x in range(8)
    ]


def test_a_destination_and_the_result_written_into_it_are_one_tensor(tmp_path):
    layout = "<(d0, d1) -> (d0, d1), <1x1>, memref<1x1x!tt.tile<32x32, bf16>, #l1>, <interleaved>>"
    lines = ["func.func @f(%0: T) -> T {"]
    for n in (1, 2, 3):
        lines += [
            f'%e{n} = "ttnn.empty"(%device) : (!tt.device<#device>) -> T',
            f'%{n} = "ttnn.relu"(%{n - 1}, %e{n}) : (T, T) -> T',
            f'"ttnn.deallocate"({f"%e{n - 1}" if n > 1 else "%0"}) : (T) -> ()',
        ]
    body = "\n".join([*lines, "return %3 : T", "}"]).replace("T", "tensor<32x32xbf16, #layout>")
    (path := tmp_path / "old.mlir").write_text(
        f"#l1 = #ttnn.buffer_type<l1>\n#layout = #ttnn.ttnn_layout{layout}\n{body}"
    )
    assert tilescope.open(path).ops["l1_bytes"].tolist() == [2 * 2048] * 3
