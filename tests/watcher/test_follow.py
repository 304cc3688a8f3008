import math

import pytest
from support.watcher_logs import EXAMPLE, chip, dump, log

import tilescope
from tilescope import watcher
from tilescope.model.report import ReadOptions
from tilescope.readers.watcher import READER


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
    monkeypatch.setattr("tilescope.readers.watcher._QUIET_S", math.inf)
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


@pytest.fixture(params=["from the path", "from a log that was opened"])
def follow(request):
    def start(path):
        if request.param == "from the path":
            follower = watcher.Follower(path)
        else:
            follower = watcher.Follower.from_log(tilescope.open(path).part(watcher.WatcherLog))
        follower.poll()
        return follower

    return start


@pytest.mark.parametrize("name", ["watcher.log", "my-watcher-2.txt"])
def test_an_empty_log_is_waited_for(tmp_path, follow, name):
    (path := tmp_path / name).touch()
    follower = follow(path)
    assert (follower.state, follower.notice) == ("waiting", f"Waiting for {name} to be written.")
    assert not follower.poll()

    append(path, log(chip()))

    assert follower.poll()
    assert (follower.state, follower.notice, follower.log.record_count) == ("following", "", 64)


def test_a_folder_with_an_empty_log_and_a_kernel_list_opens(tmp_path):
    (tmp_path / "watcher.log").touch()
    (tmp_path / "kernel_names.txt").write_text("0: blank\n")
    report = tilescope.open(tmp_path)
    assert (report.verdict, report.warnings) == ("unknown", ["watcher.log is still empty."])


def test_an_empty_log_of_another_name_is_refused_with_advice_that_works(tmp_path):
    (path := tmp_path / "live.log").touch()
    with pytest.raises(tilescope.InputError, match=r"put `watcher` in its name, or use .* --follow"):
        tilescope.open(path)

    follower = watcher.Follower(path)
    follower.poll()
    assert follower.state == "waiting"
    path.write_text(log(chip()))
    follower.poll()
    assert (follower.state, follower.log.record_count) == ("following", 64)
    (named := tmp_path / "live-watcher.log").touch()
    assert tilescope.open(named).warnings == ["live-watcher.log is still empty."]


def test_a_deleted_log_says_so_and_is_kept_until_another_comes(tmp_path, follow):
    (path := tmp_path / "watcher.log").write_text(log(chip(), chip()))
    follower = follow(path)

    path.unlink()

    assert follower.poll() and not follower.poll()
    assert (follower.state, follower.live, follower.log.dump_count) == ("deleted", False, 2)
    assert follower.notice.startswith("watcher.log was deleted.")

    path.write_text(log(chip()))

    assert follower.poll()
    assert (follower.state, follower.live, follower.log.dump_count) == ("following", True, 1)
    assert follower.notice.startswith("watcher.log was replaced at ")


@pytest.mark.parametrize(
    ("text", "state", "cause"),
    [("", "waiting", "truncated"), (log(chip(op=2), chip(op=2)), "following", "replaced")],
    ids=["emptied", "written over"],
)
def test_a_log_that_starts_again_says_why(tmp_path, follow, text, state, cause):
    (path := tmp_path / "watcher.log").write_text(log(chip()))
    follower = follow(path)

    path.write_text(text)

    assert follower.poll()
    assert (follower.state, follower.restarts) == (state, 1)
    assert follower.notice.startswith(f"watcher.log was {cause} at ")


def test_an_opened_log_is_not_read_again_until_it_grows(tmp_path):
    (path := tmp_path / "watcher.log").write_text(log(chip()))
    opened = watcher.read(path)
    follower = watcher.Follower.from_log(opened)
    assert not follower.poll() and follower.log is opened

    append(path, dump(2, chip()))

    assert follower.poll()
    assert (follower.log.dump_count, follower.restarts, follower.notice) == (2, 0, "")
