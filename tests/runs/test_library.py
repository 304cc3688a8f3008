import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.stored_runs import stored

from tilescope.errors import InputError
from tilescope.runs import Request, Run, Store, launch
from tilescope.runs.opening import find_run
from tilescope.search.engine.journal import keep


def test_a_name_and_a_star_are_kept_apart_from_each_other_and_from_the_record():
    store = Store()
    run = stored(store)
    record = (run.folder / "run.json").read_bytes()
    assert (run.name, run.starred) == ("", False)

    store.label(run, name="  before   fusing ")
    store.label(run, starred=True)

    assert (run.name, run.starred) == ("before fusing", True)
    assert Store().get("before fusing") == find_run("before fusing", store) == run
    assert (run.folder / "run.json").read_bytes() == record
    store.label(run, name="")
    assert (run.name, run.starred) == ("", True)


@pytest.mark.parametrize("name", ["12", "last", "x" * 81, "red\x1b[31m"])
def test_a_name_that_would_mislead_is_refused(name):
    store = Store()
    with pytest.raises(InputError, match="A run cannot be called"):
        store.label(stored(store), name=name)


def test_a_name_that_two_runs_have_names_neither():
    store = Store()
    for _ in range(2):
        store.label(stored(store), name="best")
    with pytest.raises(InputError, match="Runs 1, 2 are all called 'best'"):
        store.get("best")


def test_a_deleted_run_says_so_and_its_number_is_not_given_out_again():
    store = Store()
    _, run = stored(store), stored(store)
    assert run.status == "passed"
    store.delete(run)

    assert (run.exists, store.ids(), repr(run)) == (False, ["1"], "<run 2: deleted>")
    for use in (lambda: run.report, lambda: Run(run.folder).status, lambda: store.label(run, name="a")):
        with pytest.raises(InputError, match="Run 2 is gone"):
            use()
    with pytest.raises(InputError, match="it was deleted"):
        store.get(2)
    assert stored(Store()).id == "3"


def test_the_number_of_a_folder_removed_by_hand_is_not_given_out_again():
    store = Store()
    for number in ("1", "2"):
        run = stored(store)
        assert run.id == number
        shutil.rmtree(run.folder)

    assert (stored(Store()).id, run.exists) == ("3", False)
    # The released store takes for a run whatever starts with a digit.
    assert sorted(path.name for path in run.folder.parent.iterdir()) == [".deleted-3", "3"]


def test_a_running_run_and_another_stores_run_are_not_deleted(tmp_path):
    store, elsewhere = Store(), stored(Store(tmp_path / "other"))
    job = launch(Request(command=("sleep", "60"), toolchain="plain"), store)
    with pytest.raises(InputError, match="still running"):
        store.delete(job.run)
    with pytest.raises(InputError, match="is not one of the runs in"):
        store.delete(elsewhere)
    assert [each.status for each in store.summaries()] == ["running"]
    job.cancel()
    job.wait()
    assert [each.status for each in store.summaries()] == ["cancelled"]
    assert elsewhere.exists


def test_damage_is_listed_and_can_be_deleted():
    store = Store()
    broken, mislabelled = stored(store), stored(store)
    (broken.folder / "run.json").write_text("{")
    (mislabelled.folder / "label.json").write_text('{"format": 1, "name": 3, "starred": true}')

    first, second = store.summaries()

    assert (first.status, second.status, mislabelled.name) == ("damaged", "passed", "")
    assert (
        "not a Tilescope run record" in first.problem and "label.json: is not a run's label" in second.problem
    )
    store.delete(broken)
    store.label(mislabelled, name="mended")
    assert [(each.name, each.problem) for each in store.summaries()] == [("mended", "")]


def test_a_newer_label_is_not_written_over():
    store = Store()
    run = stored(store)
    (run.folder / "label.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="newer Tilescope"):
        store.label(run, starred=True)


@pytest.mark.parametrize(
    ("query", "found"),
    [("", "12"), ("MLP", "1"), ("amp_light=3 mism", "2"), ("2", "2"), ("starred", "1"), ("good mlp", "1"),
     ("good encoder", ""), ("2025-03", "2")],
)  # fmt: skip
def test_search(query, found):
    store = Store()
    store.label(stored(store), name="Good", starred=True)
    stored(store, "example:encoder", {"PYBUDA_AMP_LIGHT": "3"}, "mismatch", "2025-03-01T00:00:00+00:00")
    assert "".join(each.id for each in store.summaries() if each.matches(query)) == found


def test_summaries_follow_what_another_store_object_does():
    chance, watcher, actor = random.Random(1), Store(), Store()
    expected, made = {}, 0
    for step in range(150):
        number = chance.choice([*expected, None])
        if number is None:
            made += 1
            assert stored(actor).id == str(made)
            expected[str(made)] = ""
        elif chance.random() < 0.3:
            actor.delete(number)
            del expected[number]
        else:
            expected[number] = f"step {step:03}"
            actor.label(number, name=expected[number])
        assert [(each.id, each.name) for each in watcher.summaries()] == list(expected.items())


def test_threads_that_add_list_and_delete_never_share_a_number():
    store = Store()

    def churn(_):
        run = stored(store)
        assert not any(each.problem for each in store.summaries())
        store.delete(run)
        return int(run.id)

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(churn, range(60))) == list(range(1, 61))


def test_a_trial_whose_kept_copy_was_deleted_is_kept_again(tmp_path):
    store, trial = Store(), stored(Store(tmp_path / "search"))
    store.delete(keep(trial, store))
    assert (keep(trial, store).id, trial.status) == ("2", "passed")


def test_deleting_a_linked_run_leaves_what_it_points_at(tmp_path):
    store = Store()
    run = stored(store)
    run.folder.symlink_to(shutil.move(run.folder, tmp_path / "moved"))
    store.delete(run)
    assert store.ids() == [] and (tmp_path / "moved" / "run.json").exists()
