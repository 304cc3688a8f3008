import math

import pytest
from support.watcher_logs import EXAMPLE, chip, dump, log

from tilescope import watcher
from tilescope.reports.model import ReadOptions
from tilescope.reports.watcher import READER


def append(path, text):
    with path.open("a") as stream:
        stream.write(text)


@pytest.mark.parametrize("piece", [331, 20_011])
def test_a_log_written_in_pieces_reads_as_it_does_whole(tmp_path, piece):
    path = tmp_path / "watcher.log"
    follower = watcher.Follower(path)
    assert not follower.poll()

    for at in range(0, len(EXAMPLE), piece):
        append(path, EXAMPLE[at : at + piece])
        assert follower.poll()

    assert not follower.poll()
    assert follower.log.table().equals(watcher.parse(EXAMPLE).table())
    assert (follower.log.unread, follower.restarts) == ([], 0)


def test_the_folder_may_be_named_before_the_run_makes_it(tmp_path):
    folder = tmp_path / "generated/watcher"
    follower = watcher.Follower(folder)
    assert not follower.poll()

    folder.mkdir(parents=True)
    (folder / "watcher.log").write_text(log(chip()))

    assert follower.poll() and follower.log.record_count == 64


def test_what_was_read_is_not_read_again(tmp_path):
    path = tmp_path / "watcher.log"
    path.write_text(log(chip(), chip(), chip()))
    follower = watcher.Follower(path)
    follower.poll()

    path.write_text(log(chip(), chip(op=6), chip(), chip()))
    follower.poll()

    assert follower.log.dump_count == 4
    assert set(follower.log.table()["op_id"]) == {5}


@pytest.mark.parametrize("dumps", [1, 2, 3], ids=["shorter", "as long", "longer"])
@pytest.mark.parametrize("renamed", [False, True])
def test_a_new_run_starts_the_log_again(tmp_path, dumps, renamed):
    path = tmp_path / "watcher.log"
    path.write_text(log(chip(op=1), chip(op=1)))
    follower = watcher.Follower(tmp_path)
    follower.poll()

    written = tmp_path / "new" if renamed else path
    written.write_text(log(*[chip(op=2)] * dumps))
    written.rename(path)

    assert follower.poll()
    assert (follower.restarts, follower.log.dump_count, set(follower.log.table()["op_id"])) == (1, dumps, {2})


def test_the_reader_carries_on_with_a_large_growing_log(tmp_path, monkeypatch):
    monkeypatch.setattr("tilescope.reports.watcher._QUIET_S", math.inf)
    path = tmp_path / "watcher.log"
    path.write_text(log(*[chip()] * 600))
    first = READER.read([path], ReadOptions()).part(watcher.WatcherLog)

    append(path, dump(601, chip({(0, 0): "NSW,W,W,W,W"})))
    report = READER.read([path], ReadOptions())

    assert report.part(watcher.WatcherLog) is first
    assert (first.dump_count, report.verdict) == (601, "running")


def test_a_dump_that_is_never_finished_stops_counting_as_live(tmp_path, monkeypatch):
    monkeypatch.setattr("tilescope.watcher.follow._LONGEST_DUMP_S", math.inf)
    path = tmp_path / "watcher.log"
    path.write_text(log(chip()) + "Dump #2 at 10.000s\n")
    follower = watcher.Follower(path)
    follower.poll()
    assert follower.live

    monkeypatch.setattr("tilescope.watcher.follow._LONGEST_DUMP_S", 0)

    assert not follower.live
