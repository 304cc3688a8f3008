"""Output from public bug reports, and whole logs recorded on Tenstorrent's simulator."""

import json

import pytest

from tilescope import watcher
from tilescope.watcher.diagnose.picture import Picture
from tilescope.watcher.reading import LogReader

VERDICTS = {
    "hang": "waiting",
    "fault": "fault",
    "no stuck core in this excerpt": "idle",
    "running, location unknown": "running",
}


@pytest.fixture(scope="module")
def samples(corpus):
    index = json.loads((corpus / "watcher/real/index.json").read_text())["samples"]
    assert len(index) >= 20
    return [
        (s, s["expected"], watcher.diagnose(watcher.read(corpus / "watcher/real" / s["file"]))) for s in index
    ]


def place(row, coordinates):
    return row["logical" if coordinates == "logical" else "noc"]


def base(path):
    return path and path.rpartition("/")[2]


def test_verdicts_counts_and_chips(samples):
    for sample, expected, finding in samples:
        found = finding.to_json()
        got = found["verdict"], found["records"], found["devices"], found["warnings"]
        assert got == (VERDICTS[expected["verdict"]], expected["core_lines"], expected["devices"], []), (
            sample["file"]
        )
        assert Picture(finding).arch in (sample["chip"], None), sample["file"]


def test_suspects(samples):
    for sample, expected, finding in samples:
        first = expected["stuck"][0] if expected["stuck"] else {"cores": []}
        got = [
            (
                row["device"],
                place(row, first["coords"]),
                row["processor"],
                row["waypoint"],
                base(row["kernel"]),
            )
            for row in finding.to_json()["suspects"]
        ]
        wanted = [
            (first["device"], at, first["risc"], first["waypoint"], first["kernel"]) for at in first["cores"]
        ]
        assert got == wanted, sample["file"]


def test_faults(samples):
    for sample, expected, finding in samples:
        for wanted, row in zip(expected["faults"], finding.to_json()["faults"], strict=True):
            row |= {
                "core": place(row, wanted["coords"]),
                "risc": row["processor"],
                "kernel": base(row["kernel"]),
            }
            row |= {"noc": row.get("noc_id"), "target": list(row.get("target", ()))}
            keys = wanted.keys() - {"coords", "core_type", "reason"}
            assert {key: row[key] for key in keys} == {key: wanted[key] for key in keys}, sample["file"]


def test_a_jammed_noc_is_blamed_on_an_earlier_op(corpus):
    log = watcher.read(corpus / "watcher/real/13_2024_gs_full_dump_noc_wedged.log")

    assert "an earlier op may have jammed the NoC" in watcher.diagnose(log).to_markdown()
    assert log.table()["status"].value_counts().to_dict() == {
        "unused": 95,
        "finished": 7,
        "active": 6,
        "infrastructure": 2,
    }


def test_a_healthy_matmul_is_never_hung_wherever_it_is_cut(corpus):
    data = (corpus / "ttnn/watcher/wormhole-matmul.watcher.log").read_bytes()
    log = watcher.WatcherLog()
    reader = LogReader(log, "matmul")

    for number, line in enumerate(data.splitlines(keepends=True)):
        reader.feed(line.decode())
        if number % 23 == 0 or not line.startswith((b"Device", b"k_id", b"\t")):
            assert not watcher.diagnose(log).failed, number
    for end in range(140_000, len(data), 43_003):
        assert not watcher.diagnose(watcher.parse(data[:end].decode())).failed, end

    assert watcher.diagnose(log).verdict == "finished"


@pytest.mark.parametrize(
    ("name", "kind"), [("assert", "assert"), ("noc-coordinate", "noc"), ("noc-overflow", "noc")]
)
def test_a_log_and_its_console_make_one_finding(corpus, name, kind):
    log, console = (corpus / f"ttnn/watcher/wormhole-{name}.{end}" for end in ("watcher.log", "console.txt"))

    for finding in (watcher.diagnose(watcher.read(*paths)) for paths in ((log, console), (console, log))):
        assert [(f.kind, f.core.logical, f.processor) for f in finding.faults] == [(kind, (2, 1), "ncrisc")]
        assert finding.dump is not None
    assert "just before core (2,1)" in watcher.diagnose(watcher.read(log)).headline
