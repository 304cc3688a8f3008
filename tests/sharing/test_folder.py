import json
import shutil
from pathlib import Path

import nbformat
import pytest
from support import tilescope
from support.git import repository
from support.notebooks import run_notebook

import tilescope as ts
from tilescope.cli import import_, share
from tilescope.runs.bundle import Bundle
from tilescope.sharing import wheel
from tilescope.sharing.contents import binder

LOG = "example:wormhole-hang"
LINK = "https://mybinder.org/v2/gh/ada/views/main?urlpath=lab%2Ftree%2Fview.ipynb"


@pytest.fixture
def bench():
    return ts.Workbench.showing(LOG)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_the_notebook_reopens_the_view_and_running_it_again_adds_no_runs(tmp_path, monkeypatch):
    sender = ts.Workbench("example:mlp")
    sender.run()
    sender.run(PYBUDA_AMP_LIGHT=1)
    sender.close()
    sender.select("matmul_3")
    core = tuple(map(int, sender.cores_on_show().query("op == 'matmul_3'").iloc[0][["x", "y"]]))
    sender.param.update(core=core, tab="Precision", colour_by="error", pinned=True)
    folder = sender.share(tmp_path / "view").folder

    monkeypatch.setenv("TILESCOPE_HOME", str(tmp_path / "reader"))
    names = (
        "op",
        "core",
        "tab",
        "colour_by",
        "pinned",
        "current.pcc",
        "baseline.pcc",
        "knobs['PYBUDA_AMP_LIGHT']",
    )
    seen = run_notebook(folder / "view.ipynb", folder, *(f"bench.{name}" for name in names))
    ts.Workbench().open(folder / "view.zip")

    assert seen == [
        "matmul_3",
        core,
        "Precision",
        "error",
        True,
        sender.current.pcc,
        sender.baseline.pcc,
        "1",
    ]
    assert ts.Store().ids() == ["1", "2"]
    nbformat.validate(nbformat.read(folder / "view.ipynb", as_version=4))

    # Once a run of the bundle is deleted, and another has its number, the bundle is imported afresh.
    reader = ts.Store()
    shutil.rmtree(reader.get(2).folder)
    shutil.copytree(reader.get(1).folder, reader.root / "runs/2")
    assert ts.Workbench.showing(folder / "view.zip").current.id == "4"


def test_opened_files_are_unpacked_once_and_reopen_on_the_tab_before_share(bench, tmp_path):
    bench.tab = "Log"
    bench.tab = "Share"
    bundle = bench.share(tmp_path / "view").folder / "view.zip"

    first, second = ts.Workbench.showing(bundle), ts.Workbench.showing(bundle)
    ts.show(second)

    assert first.paths == second.paths
    assert (second.tab, second.report.verdict) == ("Log", bench.report.verdict)


def test_the_command_prints_the_link_and_no_secret(tmp_path):
    folder = repository(tmp_path / "views", "https://ada:s3cret@github.com/ada/views.git")

    done = tilescope("share", LOG, folder)

    assert (done.returncode, done.stdout.split()[-1], done.stderr) == (0, LINK, "")
    files = contents(folder)
    assert LINK.encode() in files["README.md"]
    assert not any(b"s3cret" in content or bytes(tmp_path) in content for content in files.values())
    option, local, _ = files["binder/requirements.txt"].decode().splitlines()
    assert (folder / "binder" / option.removeprefix("-c ")).is_file() and (folder / local).is_file()


def test_with_no_remote_no_address_is_invented(tmp_path, capsys):
    share.command([LOG], tmp_path / "view", json=True)

    out, err = capsys.readouterr()
    assert json.loads(out)["link"] is None and "git remote add" in err
    assert "mybinder" not in out + err + (tmp_path / "view/README.md").read_text()


def test_only_files_of_an_earlier_share_are_replaced(bench, tmp_path):
    folder = repository(tmp_path / "views")
    (folder / "README.md").write_text("mine")
    bench.share(folder)
    first = contents(folder)
    bench.dump = 3
    bench.share(folder)
    assert contents(folder)["view.zip"] != first["view.zip"]
    assert contents(folder)[f"binder/{wheel.NAME}"] == first[f"binder/{wheel.NAME}"]

    (folder / "view.ipynb").write_text("my edits")
    edited = contents(folder)
    with pytest.raises(ts.InputError, match=r"view\.ipynb.*force=True"):
        bench.share(folder)
    assert contents(folder) == edited

    bench.share(folder, force=True)
    assert (contents(folder)["view.ipynb"], contents(folder)["README.md"]) == (first["view.ipynb"], b"mine")


def test_it_warns_of_what_would_stop_binder(bench, tmp_path):
    top = repository(tmp_path / "views", "git@github.com:ada/views.git")
    (top / ".gitignore").write_text("*.zip\n")
    (top / ".binder").mkdir()

    shared = bench.share(top / "bug")

    assert shared.link == LINK.replace("view.ipynb", "bug%2Fview.ipynb")
    below, outranked, ignored = shared.warnings
    assert "cp -ri bug/binder/. binder" in below and ".binder" in outranked and "view.zip" in ignored


def test_a_file_in_place_of_the_folder_is_refused(bench, tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(ts.InputError, match="could not be written"):
        bench.share(tmp_path / "taken")


def test_the_summary_tells_two_runs_of_one_model_apart_and_calls_no_unchecked_run_passed(tmp_path, capsys):
    bench = ts.Workbench.showing(Path(__file__).parents[1] / "runs/released/bundle-format-1.zip")
    record = bench.current.folder / "run.json"
    record.write_text(json.dumps({**bench.current.record, "figures": {}}))

    share.command(["1", "2"], tmp_path / "view")
    import_.command(tmp_path / "view/view.zip")

    readme = (tmp_path / "view/README.md").read_text()
    assert "with PYBUDA_AMP_LIGHT=1 (unverified)" in readme and "with default knobs (passed)" in readme
    assert ", unverified" in capsys.readouterr().out


def test_a_name_stays_text_in_the_notebook(tmp_path):
    log = tmp_path / "x\n\n<img src=x>.log.gz"
    shutil.copyfile(ts.open(LOG).sources[0], log)

    folder = ts.Workbench.showing(log).share(tmp_path / "view").folder

    about = nbformat.read(Path(folder, "view.ipynb"), as_version=4).cells[0].source
    assert [line for line in about.splitlines() if "<img" in line] == [
        r"    Opened:   x\n\n<img src=x>.log.gz"
    ]


@pytest.mark.parametrize(("toolchain", "extra"), [("dace", "[dace]"), ("plain", ""), ("not-installed", "")])
def test_binder_installs_the_extra_that_a_toolchain_names(tmp_path, toolchain, extra):
    request = {"command": ["true"], "toolchain": toolchain}
    (tmp_path / "run.json").write_text(json.dumps({"format": 1, "status": "passed", "request": request}))
    requirements = binder(Bundle([ts.Run(tmp_path)]))["requirements.txt"].decode()
    assert f"./binder/{wheel.NAME}{extra}" in requirements.splitlines()
