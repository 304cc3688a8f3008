import json
import shutil
import zipfile

import pandas as pd
import pytest
from support.in_process import tilescope, tilescope_json
from support.stored_runs import stored

import tilescope as ts
from tilescope.runs.bundle import import_bundle


def everything_in(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def leaky():
    bench = ts.Workbench(command="echo --api-key=SECRET", knobs={"MY_TOKEN": "hunter2"})
    bench.run()
    return bench


def test_the_run_before_does_not_go_out_unless_it_is_shown_as_the_baseline(leaky, tmp_path):
    secret = leaky.current
    leaky.show_run(stored(leaky.store))

    shared = leaky.share(tmp_path / "view")

    assert not any("secret" in warning for warning in shared.warnings)
    assert "SECRET" not in "".join((shared.folder / name).read_text() for name in ("README.md", "view.ipynb"))
    assert b"SECRET" not in b"".join(everything_in(shared.folder / "view.zip").values())
    leaky.param.update(baseline=secret, pinned=True)
    assert [part.run.id for part in leaky.outgoing().parts] == ["1", "2"]


def test_each_place_of_a_secret_is_named(leaky, tmp_path):
    key, token = "has what looks like a secret: the value of --api-key.", "the value of MY_TOKEN."
    in_run = [
        f"Run 1's command {key}",
        f"Run 1's knob MY_TOKEN has what looks like a secret: {token}",
        f"Run 1's output.log, line 1, {key}",
    ]
    assert leaky.export(tmp_path / "a.zip") == in_run
    assert f"The text of README.md and view.ipynb {key}" in leaky.share(tmp_path / "view").warnings
    with pytest.warns(UserWarning) as caught:
        ts.save_report(leaky, tmp_path / "a.html")
    assert [str(each.message) for each in caught] == in_run
    for words in (["export", 1, "b.zip"], ["export", 1, "b.html"], ["share", 1, "b"]):
        done = tilescope(*words, cwd=tmp_path)
        assert all(line in done.stderr for line in in_run) and "hunter2" not in done.stderr


def test_what_is_listed_is_what_is_written(leaky, tmp_path):
    (leaky.current.folder / "files/note.txt").write_text("four")
    _, result = tilescope_json("export", 1, tmp_path / "a.zip", "--json")
    written = everything_in(tmp_path / "a.zip")
    [sent] = result["sent"]
    assert {f"runs/0/{name}" for name in sent["files"]} == written.keys() - {"bundle.json"}
    assert (sent["run"], sent["files"]["files/note.txt"]) == ("1", 4)
    assert "Command: echo --api-key=SECRET" in tilescope("export", 1, tmp_path / "a.zip").stdout


def test_a_name_travels_and_a_star_does_not(leaky, tmp_path):
    leaky.store.label(1, name="slow", starred=True)
    leaky.export(tmp_path / "a.zip")
    assert json.loads(everything_in(tmp_path / "a.zip")["runs/0/label.json"])["starred"] is False
    [run] = import_bundle(tmp_path / "a.zip", ts.Store(tmp_path / "theirs")).runs
    assert (run.name, run.starred) == ("slow", False)


def test_a_run_or_file_that_is_gone_is_an_error(leaky, tmp_path):
    shutil.rmtree(leaky.current.folder)
    with pytest.raises(ts.InputError, match="Run 1 is gone"):
        leaky.export(tmp_path / "a.zip")

    log = shutil.copy(ts.open("example:wormhole-hang").sources[0], tmp_path)
    bench = ts.Workbench.showing(ts.open(log))
    (tmp_path / log).unlink()
    with pytest.raises(ts.InputError, match="is gone"):
        bench.export(tmp_path / "a.zip")
    assert not (tmp_path / "a.zip").exists()


def comes_back(report, tmp_path):
    ts.Workbench.showing(report).export(tmp_path / "a.zip")
    again = ts.Workbench(home=tmp_path / "theirs").open(tmp_path / "a.zip")
    pd.testing.assert_frame_equal(again.ops, report.ops)
    assert (again.verdict, again.findings, again.figures) == (report.verdict, report.findings, report.figures)


def test_a_report_that_was_opened_elsewhere_is_saved(tmp_path, request):
    comes_back(ts.open("example:wormhole-hang"), tmp_path)
    comes_back(ts.open(request.path.parents[1] / "runs/released/run-format-1"), tmp_path)


def test_a_profile_is_saved_with_the_choices_that_it_was_read_under(corpus, tmp_path):
    comes_back(ts.open(corpus / "ttnn-perf/data/bh_p100_dlv3.csv.gz", arch="p100"), tmp_path)
