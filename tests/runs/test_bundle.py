import gzip
import json
import shutil
import signal
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from support import tilescope, tilescope_json

import tilescope as ts
from tilescope.runs import Request, Store, archives, launch
from tilescope.runs.bundle import Bundle, export_bundle, import_bundle

RELEASED = Path(__file__).parent / "released"


def command_run(script="print('hello')", **knobs):
    bench = ts.Workbench(command=[sys.executable, "-c", script], toolchain="plain", knobs=knobs)
    return bench.run()


def rewritten(source, target, changes):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in {**{name: old.read(name) for name in old.namelist()}, **changes}.items():
            new.writestr(name, content)
    return target


@pytest.fixture
def bundle(tmp_path):
    export_bundle(Bundle([command_run()]), tmp_path / "good.zip")
    return tmp_path / "good.zip"


def test_a_view_comes_back_whole_in_another_store_and_reruns_with_its_model(tmp_path):
    import onnx

    from tilescope.golden.examples import BUILDERS

    onnx.save(BUILDERS["mlp"](), tmp_path / "mine.onnx", save_as_external_data=True, location="weights")
    sender = ts.Workbench(tmp_path / "mine.onnx")
    before, after = sender.run(), sender.run(PYBUDA_AMP_LIGHT=1)
    sender.close()
    sender.select(after.cores["op"].iloc[-1])
    sender.tab = "Precision"
    sender.export(tmp_path / "without.zip")
    assert sender.export(tmp_path / "with.zip", with_model=True) == []
    assert not any("mine.onnx" in name for name in zipfile.ZipFile(tmp_path / "without.zip").namelist())
    (tmp_path / "mine.onnx").unlink()
    (tmp_path / "weights").unlink()

    receiver = ts.Workbench(home=tmp_path / "elsewhere")
    receiver.open(tmp_path / "with.zip")
    assert (receiver.op, receiver.tab, receiver.knobs) == (sender.op, "Precision", after.knobs)
    assert receiver.baseline.figures == before.figures
    pd.testing.assert_frame_equal(receiver.ops, after.ops)
    assert receiver.run().figures == after.figures
    receiver.close()


def test_home_paths_are_removed_from_the_record_the_log_and_zipped_files(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/srv/people/kim")
    run = command_run("print('-I/srv/people/kim/a /home/lee/b /srv/people/kimberly /opt/home/x')")
    (run.folder / "files" / "more.gz").write_bytes(gzip.compress(b"at /Users/lee/c"))
    (run.folder / "files" / "secret").symlink_to(tmp_path / "store")
    warnings = export_bundle(Bundle([run]), tmp_path / "b.zip")

    (copy,) = import_bundle(tmp_path / "b.zip").runs
    assert copy.log_path.read_text() == "-I~/a ~/b /srv/people/kimberly /opt/home/x\n"
    assert gzip.decompress((copy.folder / "files" / "more.gz").read_bytes()) == b"at ~/c"
    assert "/home/lee" not in (copy.folder / "run.json").read_text()
    assert warnings == ["files/secret is a link to somewhere else, and was left out."]


def link():
    entry = zipfile.ZipInfo("runs/0/files/link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda: {"runs/0/../../../escaped": "x"}, "leads outside it"),
        (lambda: {"runs/0//tmp/escaped": "x"}, "leads outside it"),
        (lambda: {link(): "../.."}, "is a link"),
        (lambda: {"runs/0/files/zeros": bytes(archives.SMALL_BYTES + 1)}, "decompression bomb"),
        (lambda: {"bundle.json": '{"tilescope_bundle": 2}'}, "format 2, from a newer Tilescope"),
        (
            lambda: {"runs/0/run.json": '{"format": 1, "status": "", "request": {"model": 5}}'},
            "model cannot be 5",
        ),
        (lambda: {"bundle.json": "[]"}, "missing or damaged"),
        (lambda: {"runs/0/run.json": "{"}, r"runs/0/run\.json, line 1: is not a Tilescope run record"),
    ],
)
def test_a_bad_bundle_is_refused_and_leaves_nothing(bundle, tmp_path, changes, message):
    store = Store(tmp_path / "empty")
    with pytest.raises(ts.InputError, match=message):
        import_bundle(rewritten(bundle, tmp_path / "bad.zip", changes()), store)
    assert [path for path in tmp_path.glob("empty/**/*") if path.is_file()] == []
    assert not list(tmp_path.rglob("escaped"))


def test_a_long_repetitive_log_is_not_taken_for_a_bomb(tmp_path):
    run = command_run()
    run.log_path.write_bytes(b"aaaaaaa\n" * (archives.SMALL_BYTES // 8 + 1))
    export_bundle(Bundle([run]), tmp_path / "b.zip")
    assert import_bundle(tmp_path / "b.zip").runs[0].log_path.stat().st_size == run.log_path.stat().st_size


def test_a_cut_off_bundle_gets_a_message(bundle):
    bundle.write_bytes(bundle.read_bytes()[:-40])
    done = tilescope("import", bundle)
    assert (done.returncode, "not a whole Tilescope bundle" in done.stderr) == (2, True)


def test_someone_elses_command_runs_only_after_it_is_shown_and_approved(tmp_path):
    witness = tmp_path / "ran"
    run = command_run(f"open({str(witness)!r}, 'w')", PYTHONPATH="/their/code", PYBUDA_AMP_LEVEL=1)
    witness.unlink()
    assert tilescope("export", run.id, tmp_path / "b.zip").returncode == 0
    imported = tilescope_json("import", tmp_path / "b.zip", "--json")[1]["run"]

    refused = tilescope("rerun", imported, stdin=subprocess.DEVNULL)
    assert refused.returncode == 2
    assert "PYTHONPATH=/their/code" in refused.stderr and "Command: " in refused.stderr
    assert "AMP_LEVEL" not in refused.stderr
    bench = ts.Workbench()
    bench.open(tmp_path / "b.zip")
    with pytest.raises(ts.InputError, match="PYTHONPATH=/their/code"):
        bench.run()
    assert not witness.exists()

    bench.approve()
    assert (bench.run().status, witness.exists()) == ("passed", True)
    assert tilescope("rerun", imported, "--yes").returncode == 0


@pytest.mark.parametrize(
    ("line", "runs"),
    [
        ("LD_PRELOAD=evil", False),
        ("TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE=x", False),
        ("MY_SIZE=3", True),
    ],
)
def test_with_nobody_to_ask_a_knobs_file_that_can_run_code_is_refused(tmp_path, line, runs):
    (tmp_path / "k.env").write_text(line)
    done = tilescope("run", "--knobs", tmp_path / "k.env", "--", "true", stdin=subprocess.DEVNULL)
    assert line in done.stderr
    assert (done.returncode, len(Store().runs())) == ((0, 1) if runs else (2, 0))


# Each breaks the Nth replacement of a file, after half of it has been written.
BROKEN_WRITE = """
import errno, os, signal, sys
from tilescope.runs import Request, launch
calls = []
def fsync(descriptor):
    calls.append(descriptor)
    if len(calls) >= int(sys.argv[2]):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
        if sys.argv[1] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
os.fsync = fsync
launch(Request(command=("true",), toolchain="plain")).result()
"""


@pytest.mark.parametrize("how", ["kill", "full"])
@pytest.mark.parametrize(("write", "after"), [(1, []), (2, ["interrupted"])])
def test_a_kill_or_a_full_disk_in_the_middle_of_a_write_damages_nothing(how, write, after):
    command_run()
    done = subprocess.run(
        [sys.executable, "-c", BROKEN_WRITE, how, str(write)], capture_output=True, text=True
    )
    assert done.returncode == -signal.SIGKILL if how == "kill" else "No space left" in done.stderr
    command_run()
    assert [run.status for run in Store().runs()] == ["passed", *after, "passed"]


def test_output_that_the_disk_refuses_ends_the_run_with_a_message():
    script = (
        "import resource, sys; from tilescope.cli import main; resource.setrlimit(1, (9999, 9999)); main()"
    )
    argv = [sys.executable, "-c", script, "run", "-q", "--toolchain=plain", "--", "yes"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "could not be written" in done.stderr) == (2, True)
    assert Store().get(1).status == "failed"


def test_processes_that_share_a_store_lose_no_run(bundle):
    script = (
        "import sys; from tilescope.runs.bundle import *; [import_bundle(sys.argv[1]) for _ in range(15)]"
    )
    others = [subprocess.Popen([sys.executable, "-c", script, bundle]) for _ in range(3)]
    while any(other.poll() is None for other in others):
        assert all(run.status == "passed" for run in Store().runs())
    assert launch(Request(command=("true",))).result().id == "47"


def test_a_stored_run_of_format_1_opens_whole(home):
    shutil.copytree(RELEASED / "run-format-1", home / "runs" / "1")
    assert_is_the_released_run(Store().get(1))


def test_a_bundle_of_format_1_opens_whole():
    bench = ts.Workbench()
    bench.open(RELEASED / "bundle-format-1.zip")
    assert_is_the_released_run(bench.current)
    assert (bench.tab, bench.op, bench.baseline.changes) == ("Precision", bench.ops["name"].iloc[0], "")


def assert_is_the_released_run(run):
    files = RELEASED / "run-format-1" / "files"
    summary, op_perf = json.loads((files / "golden.json").read_text()), pd.read_csv(files / "op_perf.csv")
    assert (run.status, run.pcc, run.changes) == (summary["status"], summary["pcc"], "PYBUDA_AMP_LIGHT=1")
    placed = run.ops.set_index("name").loc[op_perf["name"]]
    assert list(placed["cycles"]) == list(op_perf[" cycles"])
    assert placed[["pcc", "l1_bytes", "fidelity"]].notna().all(axis=None)
    assert set(run.cores["op"]) == set(op_perf["name"])
    assert run.report.warnings == []
