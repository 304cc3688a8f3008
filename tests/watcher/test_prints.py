import json

import pytest
from support.watcher_logs import chip, log

import tilescope as ts
from tilescope import watcher
from tilescope.watcher.diagnose.picture import Picture


def last_prints(parsed):
    rows = watcher.diagnose(parsed).to_json()["last_prints"]
    return [(r["device"], r["core_type"], *r["logical"], r["processor"], r["lines"], r["text"]) for r in rows]


@pytest.mark.parametrize("margin", ["", "[1,0]<stdout>: ", "2026-03-01T10:00:00.1234567Z ", "\x1b[32m"])
def test_lines_go_to_their_core_and_processor(margin):
    lines = [
        "0:(x=1,y=2):TR0: a",
        "host: 12:30:BR: no",
        "3:10-4:NC: b: 1",
        "0:(x=1,y=2):TR0: c",
        "0:0-5:ER: d",
    ]

    parsed = watcher.parse("".join(f"{margin}{line}\n" for line in lines))

    assert last_prints(parsed) == [
        (0, "worker", 1, 2, "trisc0", 2, "c"),
        (3, "worker", 10, 4, "ncrisc", 1, "b: 1"),
        (0, "ethernet", 0, 5, "erisc", 1, "d"),
    ]
    assert set(Picture(watcher.diagnose(parsed)).states(0).values()) == {"printed"}


def test_prints_alone_are_no_problem_and_only_the_last_are_kept(tmp_path):
    (tmp_path / "out.log").write_text(
        "".join(f"0:0-0:BR: ncrisc tripped an assert on line {n}\n" for n in range(500))
    )

    report = ts.open(tmp_path / "out.log")

    assert (report.verdict, len(report.problems)) == ("unknown", 0)
    assert report.part(watcher.WatcherLog).table("prints")["number"].tolist() == list(range(301, 501))


def test_a_file_for_each_processor_is_placed_by_its_name(tmp_path):
    (tmp_path / "device-1_worker-core-3-4_TRISC2.txt").write_text("one\ntwo\n")

    assert last_prints(watcher.read(tmp_path)) == [(1, "worker", 3, 4, "trisc2", 2, "two")]


def test_after_a_hang_the_suspects_last_line_is_told():
    busy = chip({(2, 2): "CWFW,NRBW,UPAW,MWDD,K"})

    found = watcher.diagnose(watcher.parse(log(busy, busy, busy) + "0:2-2:NC: page 6\n0:2-2:NC: page 7\n"))

    assert found.notes[-1] == "NCRISC on (2,2) on chip 0 last printed `page 7`."


def test_after_a_time_out_the_core_that_ended_otherwise_comes_first():
    lines = [f"0:{x}-0:BR: {'waiting' if x == 2 else 'done'}" for x in range(4)]

    found = watcher.diagnose(watcher.parse("\n".join([*lines, "TIMEOUT: device timeout"])))

    assert [p.text for p in found.paragraphs[1:]] == [
        "Last lines: BRISC `waiting`.",
        "Last lines: BRISC `done`.",
    ]


def test_real_prints_give_the_facts_of_their_index(corpus):
    folder = corpus / "evidence/data"
    entries = [e for e in json.loads((folder / "index.json").read_text())["files"] if e["kind"] == "dprint"]
    names = {"brisc": "BR", "ncrisc": "NC", "trisc0": "TR0"}
    assert len(entries) == 3
    for entry in entries:
        rows = last_prints(ts.open(folder / entry["file"]).part(watcher.WatcherLog))
        counts = {f"{chip} {x},{y} {names[name]}": lines for chip, _, x, y, name, lines, _ in rows}
        assert counts == entry["computed"]["by_device_core_processor"]
