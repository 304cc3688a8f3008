"""An unfinished search is taken up, but never once what it ran has changed."""

import os

import onnx
import pytest

import tilescope as ts
from tilescope.golden.importer import examples
from tilescope.runs import Request
from tilescope.search.engine.sources import changed, stamps_of

TWO = {"n": [1, 2]}


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project" / "lib").mkdir(parents=True)
    (folder / "helper.sh").write_text("status=0\n")
    (folder.parent / "case").write_text("1\n")
    (folder.parent / "log.txt").write_text("From yesterday\n")
    (folder.parent / "test").write_text('#!/bin/sh\n. lib/helper.sh; echo $1 >> "$3"; exit $status\n')
    (folder.parent / "test").chmod(0o755)
    return folder.parent


def half_done(project):
    request = Request(command=("./test", "{n}", "--case=case", "log.txt"), cwd=str(project))
    with pytest.raises(ts.TilescopeError, match="between trials"):
        ts.sweep(request, TWO, between="false")
    return request


def test_a_commands_own_output_does_not_keep_it_from_resuming(project):
    sweep = ts.sweep(half_done(project), TWO)
    assert (sweep.reused, sweep.warnings) == (1, [])
    assert (project / "log.txt").read_text() == "From yesterday\n1\n2\n"


@pytest.mark.parametrize("name", ["test", "lib/helper.sh", "case"])
def test_a_changed_file_starts_it_again_even_with_the_same_size_and_date(project, name):
    request, path = half_done(project), project / name
    before = path.stat()
    path.write_text(path.read_text().replace("status=0", "status=1").replace("$status", "1      "))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    sweep = ts.sweep(request, TWO)
    assert (sweep.reused, sweep.counts["failed"]) == (0, 0 if name == "case" else 2)
    assert f"{path} has changed" in sweep.warnings[0]


def test_a_knob_exported_since_starts_it_again(project, monkeypatch):
    request = half_done(project)
    monkeypatch.setenv("TT_METAL_SLOW_DISPATCH_MODE", "1")
    assert ts.sweep(request, TWO).reused == 0


def test_what_a_fresh_start_passed_over_is_not_taken_up_later(project):
    request = half_done(project)
    assert [ts.sweep(request, TWO, fresh=fresh).reused for fresh in (True, False)] == [0, 0]


def test_a_models_weights_inputs_and_files_named_by_knobs_count(tmp_path):
    onnx.save(examples.mlp(), tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    paths = [tmp_path / name for name in ("chip.yaml", "in.npz", "m.onnx", "weights.bin")]
    for path in paths:
        path.touch()
    request = Request(model=str(paths[2]), inputs=str(paths[1]))
    stamps = stamps_of(request, [{"PYBUDA_OVERRIDE_DEVICE_YAML": str(paths[0])}])
    assert changed(stamps) == []
    for path in paths:
        path.write_bytes(b"other")
    assert changed(stamps) == list(map(str, paths))


def test_code_counts_in_a_folder_that_the_command_names_but_not_in_one_that_a_knob_does(project, tmp_path):
    for name in ("tests/test_a.py", "install/kernel.cpp"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    request = Request(command=("pytest", "../tests"), cwd=str(project))
    stamps = stamps_of(request, {"TT_METAL_HOME": str(tmp_path / "install")})
    assert {path.rpartition("/")[2] for path in stamps} - {"pytest"} == {"helper.sh", "test_a.py"}
