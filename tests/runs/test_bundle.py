import gzip
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import onnx.parser
import pandas as pd
import pytest
from support import tilescope

import tilescope as ts
from tilescope.cli import export
from tilescope.runs import Request, Store, archives, launch
from tilescope.runs.bundle import Bundle, export_bundle, import_bundle, open_bundle

RELEASED = Path(__file__).parent / "released"


def record(**request):
    return {"runs/0/run.json": json.dumps({"format": 1, "status": "passed", "request": request})}


def manifest(**changes):
    whole = {"tilescope_bundle": 1, "runs": ["1"], "files": 0, "choices": {}, "selection": {}}
    return {"bundle.json": json.dumps({**whole, **changes})}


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

    from tilescope.golden.importer.examples import BUILDERS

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


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:-8] + bytes(8)])
def test_a_damaged_gzip_file_keeps_what_can_be_read_and_is_named(tmp_path, damage):
    text = b"".join(b"line %d of /home/kim/x\n" % number for number in range(30_000))
    (tmp_path / "a.log.gz").write_bytes(damage(gzip.compress(text)))

    (warning,) = export_bundle(Bundle(paths=[tmp_path / "a.log.gz"]), tmp_path / "b.zip")

    lines = gzip.decompress(import_bundle(tmp_path / "b.zip").paths[0].read_bytes()).splitlines()[:-1]
    assert len(lines) > 14_000 and lines == [b"line %d of ~/x" % number for number in range(len(lines))]
    assert warning.startswith("a.log.gz is cut off or damaged")


def test_a_model_in_an_opened_folder_goes_only_if_asked(tmp_path):
    (folder := tmp_path / "work").mkdir()
    for name in ("compile.log", "secret.onnx"):
        (folder / name).write_text("x")

    def sent(**options):
        warnings = export_bundle(Bundle(paths=[folder]), tmp_path / "b.zip", **options)
        return sorted(path.name for path in import_bundle(tmp_path / "b.zip").paths[0].iterdir()), warnings

    names, (warning,) = sent()
    assert names == ["compile.log"] and "secret.onnx" in warning
    assert sent(with_model=True) == (["compile.log", "secret.onnx"], [])


def test_a_stranger_cannot_have_a_file_of_this_machine_sent_back(bundle, tmp_path):
    (tmp_path / "private").write_text("mine")
    changes = record(model="example:mlp", inputs=str(tmp_path / "private"))
    theirs = import_bundle(rewritten(bundle, tmp_path / "theirs.zip", changes))
    with pytest.raises(ts.InputError, match="imported without its inputs"):
        export_bundle(theirs, tmp_path / "back.zip", with_model=True)


def test_opening_an_imported_bundle_adds_no_runs(bundle):
    assert import_bundle(bundle).runs == open_bundle(bundle).runs
    assert Store().ids() == ["1", "2"]


def test_export_replaces_nothing_that_is_in_the_place_of_a_forgotten_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command_run()
    Path("mine.csv").write_text("mine")
    os.mkfifo("pipe")
    refusals = {"2": "looks like a run", "mine.csv": "no bundle", "pipe": "plain file", ".": "plain file"}
    for name, message in refusals.items():
        with pytest.raises(ts.InputError, match=message):
            export.command(["1"], Path(name))
    assert Path("mine.csv").read_text() == "mine" and Path("pipe").is_fifo()

    for _ in range(2):
        export.command(["1"], Path("runs.bundle"))


def link():
    entry = zipfile.ZipInfo("runs/0/files/link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda: {"runs/0/../../../escaped": "x"}, "leads outside it"),
        (lambda: {"runs/0//tmp/escaped": "x"}, "leads outside it"),
        (lambda: {"runs/0/files/" + "é" * 128: "x"}, "too long"),
        (lambda: {"runs/0/files/" + "deep/" * 900 + "x": "x"}, "too long"),
        (lambda: {link(): "../.."}, "is a link"),
        (lambda: {"runs/0/files/zeros": bytes(archives.SMALL_BYTES + 1)}, "decompression bomb"),
        (lambda: {"bundle.json": '{"tilescope_bundle": 2}'}, r"newer Tilescope \(format 2"),
        (lambda: record(model=5), r"Expected `str \| null`, got `int` - at `\$\.model`"),
        (lambda: record(model="example:mlp", min_pcc=5), "5 cannot be a floor"),
        # The workbench would take such a model up as its command line, with nothing to ask about.
        (lambda: record(model="touch x", toolchain="plain"), "either a model"),
        (lambda: record(model="touch  x", command=["true"], toolchain="plain"), "either a model"),
        (lambda: record(toolchain="plain", knobs={"LD_PRELOAD": "x"}), "either a model"),
        (lambda: manifest(selection={"core": ""}), r"got `str` - at `\$\.selection\.core`\. Make a bundle"),
        (lambda: manifest(selection={"dump": float("inf")}), r"at `\$\.selection\.dump`"),
        (lambda: manifest(runs=[], files=1), "lacks the files"),
        (lambda: {"bundle.json": "[]"}, r"bad\.zip/bundle\.json: is not a Tilescope bundle"),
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


@pytest.mark.parametrize("damage", [lambda data: data[:200], lambda data: data[:200] + data[210:]])
def test_opening_a_bundle_with_a_part_missing_says_so(bundle, damage):
    bundle.write_bytes(damage(bundle.read_bytes()))
    with pytest.raises(ts.InputError, match="not a whole Tilescope bundle"):
        ts.Workbench().open(bundle)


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


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("run -q --toolchain=plain -- yes", "could not be written"),
        ("compile example:mlp", "point TMPDIR elsewhere"),
        ("compile chain.onnx", "point TILESCOPE_HOME at another disk"),
    ],
)
def test_output_that_the_disk_refuses_ends_the_run_with_a_message(command, said, tmp_path):
    steps = "\n".join(f"x{n + 1} = Exp(x{n})" for n in range(40))  # A small model with a long netlist.
    text = (
        f'<ir_version: 8, opset_import: ["": 17]> chain (float[32,32] x0) => (float[32,32] x40) {{{steps}}}'
    )
    onnx.save(onnx.parser.parse_model(text), tmp_path / "chain.onnx")
    script = (
        "import resource, sys; from tilescope.cli import main; resource.setrlimit(1, (9999, 9999)); main()"
    )
    argv = [sys.executable, "-c", script, *command.split()]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120, cwd=tmp_path)
    assert (done.returncode, said in done.stderr) == (2, True)
    run = Store().get(1)
    assert run.status == "failed" and "Traceback" not in (run.folder / "output.log").read_text()


def test_processes_that_share_a_store_lose_no_run(bundle):
    script = (
        "import sys; from tilescope.runs.bundle import *; [import_bundle(sys.argv[1]) for _ in range(15)]"
    )
    others = [subprocess.Popen([sys.executable, "-c", script, bundle]) for _ in range(3)]
    while any(other.poll() is None for other in others):
        assert all(run.status == "passed" for run in Store().runs())
        time.sleep(0.01)  # Spinning would take a processor from the writers.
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


def test_the_inputs_and_answers_in_an_opened_folder_of_runs_stay_behind(tmp_path):
    for name in ("run.json", "inputs/lines.txt", "files/answers.json", "files/inputs/compile.log"):
        (file := tmp_path / "work/1" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("x")

    (warning,) = export_bundle(Bundle(paths=[tmp_path / "work"]), tmp_path / "b.zip")

    sent = {Path(name).name for name in zipfile.ZipFile(tmp_path / "b.zip").namelist()}
    assert sent & {"lines.txt", "answers.json", "compile.log"} == {"compile.log"}
    assert "answers.json, lines.txt" in warning
