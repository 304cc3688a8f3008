"""The databases were written by ttnn 0.81.1 on a mock Wormhole, so their PCC values mean nothing."""

import gzip
import json
import sqlite3
import zipfile
from pathlib import Path

import pytest

import tilescope as ts
from tilescope.errors import InputError
from tilescope.readers.l1 import L1Timeline
from tilescope.views.export.report import report_html

FILES = Path(__file__).with_name("visualizer_files")
CODE = (b"torch.manual_seed", b"y=ttnn.matmul(x,w")


def unpacked(name, folder, *edits):
    path = folder / "db.sqlite"
    path.write_bytes(gzip.decompress((FILES / f"{name}.sqlite.gz").read_bytes()))
    connection = sqlite3.connect(path)
    connection.executescript(";".join(edits))
    connection.close()
    return path


def test_the_snapshot_names_the_tensors_in_the_way_of_an_aborted_op():
    report = ts.open(FILES / "clash.sqlite.gz")

    holders = report.part(L1Timeline).maps["Matmul_7"].holders

    assert [(h.label, h.address, h.bytes_per_core, len(h.cores or ())) for h in holders] == [
        ("tensor from Unary_6", 712_704, 262_144, 0),
        ("tensor from InterleavedToSharded_4", 974_848, 524_288, 64),
    ]
    assert (report.verdict, report.problems["op"].tolist()) == ("failed", ["Matmul_7"])
    assert f"left {712_704 - 105_824:,} B" in report.findings[0]
    assert (report.chip.arch, report.ops["fidelity"].iloc[-1]) == ("wormhole_b0", "LoFi")


def test_ops_have_their_edges_source_lines_comparisons_and_circular_buffers():
    report = ts.open(FILES / "comparison.sqlite.gz")
    ops = report.ops.set_index("name")

    assert report.edges[["producer", "consumer", "operand"]].to_numpy().tolist() == [
        ["from_torch_2", "matmul_3", 1],
        ["matmul_3", "exp_4", 0],
        ["exp_4", "add_6", 0],
        ["matmul_3", "add_6", 1],
    ]
    assert ops.loc["matmul_3", ["source", "op_id", "pcc_alone"]].tolist() == ["model.py:9", 1, 1.0]
    assert ops.loc["add_6", "l1_buffers"] == {
        "circular buffers": 3 * 4096,
        "input from exp_4": 2048,
        "input from matmul_3": 2048,
        "output": 2048,
    }
    assert not report.fills("duration_us")
    assert report.problems[["kind", "op"]].to_numpy().tolist() == [["pcc", "from_torch_2"]]


def test_a_healthy_run_has_no_problem_and_its_file_is_not_touched(tmp_path):
    path = unpacked("sharded", tmp_path, "PRAGMA journal_mode = WAL")
    before = path.read_bytes()

    report = ts.open(path)

    assert (len(report.ops), len(report.problems), report.warnings) == (7, 0, [])
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_rows_that_are_still_in_the_write_ahead_log_are_read(tmp_path):
    path = unpacked("sharded", tmp_path, "PRAGMA journal_mode = WAL")
    writer = sqlite3.connect(path)
    writer.executescript("INSERT INTO operations VALUES (8, 'ttnn.relu', 0.1, 0)")

    assert ts.open(path).ops["name"].iloc[-1] == "relu_8"
    writer.close()


def test_an_older_schema_gives_the_same_memory(tmp_path):
    gone = ("report_metadata", "errors", "device_tensors", "operation_executions", "buffer_chunks")
    edits = [f"DROP TABLE {table}" for table in gone]
    edits += [
        "CREATE TABLE old AS "
        "SELECT operation_id, device_id, address, max_size_per_bank, buffer_type FROM buffers",
        "DROP TABLE buffers",
        "ALTER TABLE old RENAME TO buffers",
    ]

    report = ts.open(unpacked("sharded", tmp_path, *edits))

    assert report.ops["l1_bytes"].tolist() == [0, 32768, 32768, 65536, 98304, 65536, 65536]


def test_hosts_with_the_same_ids_are_kept_apart(tmp_path):
    edits = [
        "INSERT INTO operations VALUES (7, 'ttnn.relu', 0, 1)",
        "INSERT INTO buffers VALUES (7, 0, 900000, 64, 1, 0, 1)",
    ]

    ops = ts.open(unpacked("clash", tmp_path, *edits)).ops

    assert ops[["name", "l1_bytes"]].to_numpy().tolist()[-2:] == [
        ["Matmul_7", 786_432],
        ["rank 1: relu_7", 64],
    ]


def test_without_snapshots_l1_is_unknown_and_not_zero(tmp_path):
    report = ts.open(unpacked("sharded", tmp_path, "DELETE FROM buffers"))

    assert (report.fills("l1_bytes"), report.figures) == (False, {})


def test_damage_is_named(tmp_path):
    path = unpacked("sharded", tmp_path, "UPDATE buffers SET max_size_per_bank = 'many'")
    with pytest.raises(InputError, match="cell of the wrong kind"):
        ts.open(path)
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(InputError, match="SQLite file that cannot be read"):
        ts.open(path)


@pytest.mark.parametrize("is_packed", [False, True])
def test_the_users_code_is_shared_only_when_asked_for(tmp_path, is_packed):
    bench = ts.Workbench()
    bench.open(
        FILES / "comparison.sqlite.gz" if is_packed else unpacked("comparison", tmp_path).parent / "db.sqlite"
    )

    def sent(**options):
        warnings = bench.export(tmp_path / "out.zip", **options)
        with zipfile.ZipFile(tmp_path / "out.zip") as archive:
            data = archive.read(archive.namelist()[-1])
        data = gzip.decompress(data) if is_packed else data
        return [code in data for code in CODE], any("source files" in warning for warning in warnings)

    assert sent(with_model=True) == ([True, True], False)
    assert sent() == ([False, False], True)
    assert not any(code in report_html(bench) for code in CODE)
    received = ts.Workbench(home=tmp_path / "other")
    received.open(tmp_path / "out.zip")
    assert received.ops["source"].dropna().tolist() == bench.ops["source"].dropna().tolist() != []


def test_every_sample_gives_the_facts_of_its_index(corpus):
    folder = corpus / "evidence/data"
    entries = [e for e in json.loads((folder / "index.json").read_text())["files"] if e["file"][:3] == "db/"]
    assert len(entries) == 4
    for entry in entries:
        report, facts = ts.open(folder / entry["file"]), entry["computed"]
        assert len(report.ops) == facts["rows"]["operations"]
        if report.ops.empty:
            assert "records no op" in report.warnings[0]
            continue
        assert report.ops[["id", "type"]].to_numpy().tolist() == facts["operations"]
        l1 = report.ops[["id", "l1_tensor_bytes", "l1_lowest_address"]].dropna()
        assert l1.to_numpy().tolist() == facts["l1_bytes_per_bank_and_lowest_address_by_op"]
        compared = report.tables.get("Comparisons with the CPU")
        rows = [] if compared is None else sorted(compared[["tensor_id", "matches"]].to_numpy().tolist())
        assert rows == [[t, bool(m)] for t, _, m in facts["local_comparisons_tensor_op_matches"]]
