import json
import os
import time

import pytest
from support.in_process import tilescope, tilescope_json
from support.stored_runs import stored

from tilescope.runs import Request, Store, launch


@pytest.fixture
def store():
    store = Store()
    for model in ("example:mlp", "example:encoder", "example:mlp", "example:mlp"):
        stored(store, model)
    return store


def listed(*words):
    return [row["run"] for row in tilescope_json("runs", *words, "--json")[1]["runs"]]


def test_runs_are_labelled_searched_and_referred_to_by_name(store):
    assert tilescope("label", 2, "--name", "fast one", "--star").returncode == 0
    assert "★" in tilescope("runs").stdout and "fast one" in tilescope("runs").stdout
    assert (listed("mlp"), listed("mlp", "--last=1"), listed("starred")) == (["1", "3", "4"], ["4"], ["2"])
    assert "No run matches" in tilescope("runs", "resnet").stdout
    assert tilescope("diff", 1, "fast one").returncode == 0

    result = tilescope_json("label", "fast one", "--no-star", "--json")
    assert result == (0, {"run": "2", "name": "fast one", "starred": False})
    assert tilescope("label", 2).returncode == 2


def test_delete_removes_all_that_are_named_or_none(store):
    assert tilescope("delete", 1, 9).returncode == 2
    assert tilescope_json("delete", 1, "last", 4, "--json") == (0, {"deleted": ["1", "4"]})
    assert store.ids() == ["2", "3"]


def test_delete_asks_about_a_starred_run(store):
    store.label(2, starred=True)
    done = tilescope("delete", 1, 2)
    assert (done.returncode, "Run 2 is starred" in done.stderr, len(store.ids())) == (2, True, 4)
    assert tilescope("delete", 1, 2, "--yes").returncode == 0
    assert store.ids() == ["3", "4"]


def test_prune_spares_what_was_marked_is_running_or_holds_the_users_files(store):
    store.label(1, starred=True)
    store.label(2, name="good")
    (store.get(3).folder / "replaced").mkdir()
    (stored(store).folder / "label.json").write_text("{")
    (stored(store).folder / "run.json").write_text(json.dumps({"format": 2}))
    job = launch(Request(command=("sleep", "60"), toolchain="plain"), store)
    stored(store)

    assert tilescope_json("prune", "--keep=1", "--dry-run", "--json")[1]["runs"] == ["4"]
    assert tilescope("prune", "--keep=1").returncode == 2
    assert len(store.ids()) == 8
    done = tilescope("prune", "--keep=1", "--yes")

    job.cancel()
    job.wait()
    assert (done.returncode, store.ids()) == (0, ["1", "2", "3", "5", "6", "7", "8"])
    assert "Run 3 holds files of yours" in done.stderr
    assert "Nothing to prune" in tilescope("prune").stdout


def test_prune_by_age(store):
    stored(store, started=time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime()))
    assert tilescope("prune", "--keep=0", "--older-than=2", "--yes").returncode == 0
    assert store.ids() == ["5"]


def test_prune_frees_only_old_files_that_nothing_refers_to():
    store, files = Store(), {}
    for name in ("of a pruned run", "of a kept run", "of a trial", "in the session", "unused", "new"):
        file = files[name] = store.new_folder("uploads" if " a " not in name else "models") / "m.onnx"
        file.write_bytes(b"x" * 10)
        for path in () if name == "new" else (file, file.parent):
            os.utime(path, (0, 0))
    stored(store, str(files["of a pruned run"]))
    stored(store, str(files["of a kept run"]))
    stored(Store(store.root / "searches/sweep-1"), str(files["of a trial"]))
    (store.root / "session.json").write_text(json.dumps({"paths": [str(files["in the session"])]}))

    assert tilescope("prune", "--keep=1", "--yes").returncode == 0

    assert [name for name, file in files.items() if not file.exists()] == ["of a pruned run", "unused"]
