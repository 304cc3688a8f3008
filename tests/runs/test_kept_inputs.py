"""Text and pictures from Python and the command line, and what becomes of them in reruns and bundles."""

import shutil
import zipfile
from pathlib import Path

import pytest
from PIL import Image
from support import in_process
from support.searching import warm_bench
from support.text_models import COARSE, LINES, picture_model, saved_lines, saved_pictures, text_model

import tilescope as ts

SET_COARSE = "--set", "=".join(*COARSE.items())


def test_the_command_line_tells_of_the_tokens_and_a_rerun_outlives_the_file(tmp_path):
    model, text = text_model(tmp_path / "m", "language"), saved_lines(tmp_path)
    _, first = in_process.tilescope_json("compile", model, "--text", text, *SET_COARSE, "--json")
    task = first["task"]
    assert task.keys() >= {"samples", "agreement", "kl", "perplexity", "reference_perplexity"}
    assert (task["samples"], task["compared"]) == (3, 22)

    printed = in_process.tilescope("compile", model, "--text", text, *SET_COARSE).stdout
    assert f"{22 - task['changed']} of 22 next tokens agree with float32" in printed
    assert printed.count(" → ") == task["changed"] + 1

    Path(text).write_text("a cat\n")
    assert in_process.tilescope_json("rerun", "1", "--json")[1]["task"] == task


def test_lines_in_python_are_compared_and_swept(tmp_path):
    bench = warm_bench(text_model(tmp_path / "m", "language"), text=LINES)
    before, after = bench.run(), bench.run(COARSE)

    figures = ts.compare(before, after).figures.set_index("figure")
    assert figures.loc["agreement", "after"] == after.task["agreement"] < before.task["agreement"]
    assert len(after.report.tables["Changed answers"]) == after.task["changed"]
    assert list(after.report.tables["Answers"]["title"]) == LINES
    assert (after.folder / "inputs" / "typed.txt").samefile(before.folder / "inputs" / "typed.txt")

    sweep = ts.sweep(bench, {name: [None, value] for name, value in COARSE.items()})
    assert list(sweep.table["kl"]) == [before.task["kl"], after.task["kl"]]
    assert [sweep.better(key) for key in ("agreement", "kl")] == ["higher", "lower"]

    with pytest.raises(ts.InputError, match="only one of"):
        warm_bench("example:mlp", text=LINES, images=tmp_path).run()


def test_pictures_in_python_keep_their_order(tmp_path):
    files = sorted(Path(saved_pictures(tmp_path / "pictures")).iterdir())
    bench = warm_bench(picture_model(tmp_path / "m", (8, 8)), images=[files[2], Image.open(files[0])])
    listed = bench.run().report.tables["Samples"]["rel_rms"]
    bench.use_inputs(images=tmp_path / "pictures")
    assert list(listed) == list(bench.run().report.tables["Samples"]["rel_rms"][[2, 0]])


@pytest.mark.parametrize("kind", ["text", "images"])
def test_a_bundle_holds_the_inputs_only_when_asked_and_then_runs_elsewhere(tmp_path, monkeypatch, kind):
    (mine := tmp_path / "mine").mkdir()
    if kind == "text":
        bench, private = warm_bench(text_model(mine, "language"), text=saved_lines(mine)), b"film"
    else:
        bench, private = warm_bench(picture_model(mine, (8, 8)), images=saved_pictures(mine / "p")), b"1.png"
    run = bench.run(COARSE)
    shutil.rmtree(mine / "p", ignore_errors=True)
    (mine / "sample.txt").unlink(missing_ok=True)

    plain = in_process.tilescope("export", run.id, tmp_path / "plain.zip")
    in_process.tilescope("export", run.id, tmp_path / "whole.zip", "--with-model")

    assert "only their figures are sent" in plain.stderr
    for name, has_inputs in (("plain.zip", False), ("whole.zip", True)):
        with zipfile.ZipFile(tmp_path / name) as bundle:
            quoting = [each for each in bundle.namelist() if private in bundle.read(each)]
            assert bool(quoting) == has_inputs, quoting
    task = run.task
    shutil.rmtree(mine)
    monkeypatch.setenv("TILESCOPE_HOME", str(tmp_path / "theirs"))
    for name in ("plain.zip", "whole.zip"):
        in_process.tilescope("import", tmp_path / name)
    assert ts.Store().get(1).task == task
    assert in_process.tilescope_json("rerun", "2", "--yes", "--json")[1]["task"] == {
        **task,
        "flipped": list(task["flipped"]),
    }
