import shutil
import sys
import time
from pathlib import Path

import pytest
import support

from tilescope.knobs import Settings
from tilescope.runs import Request, launch, toolchains

OLD_PERF = "name, type, epoch, grid, tiles, cycles, limiter_cycles\nold, exp, 0,1x1, 1, 1, 1\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folders, with the leavings of an earlier compile."""
    files = {
        "work/project/op_perf.csv": OLD_PERF,
        "work/project/net_netlist.yaml": "mine",
        "work/project/tt_build/test_out/precious": "mine",
        "work/project/tt_build/cache/graph": "cached",
        "work/project/notes.txt": "notes",
        "work/weights.bin": "weights",
        "user/.cache/model": "model",
        "user/testify/ll-sw/net/amp_settings.json": "mine",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    shutil.copy(Path(support.__file__).with_name("pybuda_stand_in.py"), tmp_path / "work/project/model.py")
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    yield tmp_path / "work/project"
    assert {name: (tmp_path / name).read_text() for name in files} == files


def start(project, *statements, cycles=700, **knobs):
    command = ("python", "model.py", str(cycles), *statements)
    return launch(Request(command=command, python=sys.executable, cwd=str(project), knobs=Settings(knobs)))


def test_files_are_gathered_from_all_three_places(project):
    before = sorted(project.rglob("*"))
    run = start(project, "assert os.environ['PYBUDA_DEVMODE'] == '1'").result()
    assert (run.request.toolchain, run.status, run.message, run.pcc) == ("pybuda", "passed", None, 0.9971)
    assert run.ops[["name", "cycles", "pcc"]].to_numpy().tolist() == [["exp_1", 700, 0.9971]]
    gathered = sorted(path.name for path in (run.folder / "files").rglob("*") if path.is_file())
    assert gathered == [
        "amp_settings.json",
        "compile_and_runtime_config.json",
        "net_netlist.yaml",
        "op_perf.csv",
    ]
    assert sorted(project.rglob("*")) == before
    assert not (run.folder / ".mirror").exists()


def test_relative_paths_and_caches_work_and_new_files_reach_the_user(project):
    reads = ["notes.txt", "../weights.bin", "../project/notes.txt", "tt_build/cache/graph", "~/.cache/model"]
    writes = ["result.txt", "../beside.txt", "tt_build/new", "~/.cache/second", "~/.new_cache"]
    run = start(
        project,
        f"print(*(Path(name).expanduser().read_text() for name in {reads}))",
        f"for name in {writes}: Path(name).expanduser().write_text('made')",
    ).result()
    assert "notes weights notes cached model" in run.log_path.read_text()
    assert [(project / Path(name).expanduser()).read_text() for name in writes] == ["made"] * 5


def test_renamed_replaced_and_removed_entries_lose_nothing(project):
    for name in ("log", "settings", "scratch", "results/a"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("old")
    (project / "latest").symlink_to("results")
    steps = (
        "mv log log.1; echo -n new > log; mkdir kept; mv results kept",
        "mkdir results; echo -n new > results/a",
        'sed -i s/old/new/ settings; rm scratch; ln -sfn kept latest; ln -s "$PWD/log" absolute',
    )
    run = start(project, f"assert os.system({'; '.join(steps)!r}) == 0").result()
    expected = dict.fromkeys(("log", "results/a", "settings", "absolute"), "new")
    expected |= dict.fromkeys(("log.1", "kept/results/a", "latest/results/a", "scratch"), "old")
    assert {name: (project / name).read_text() for name in expected} == expected
    earlier = next((run.folder / "replaced").rglob("settings"))
    assert earlier.read_text() == "old"
    assert str(earlier) in run.message and f"still in your folders: {project / 'scratch'}" in run.message


def test_a_project_reached_through_the_home_folder_is_the_same_private_one(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.parent))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    run = start(
        project,
        "os.chdir(Path.home() / 'project'); link(Path('tt_build/test_out'), build)",
        "print('cache:', os.environ['XDG_CACHE_HOME'])",
    ).result()
    assert (run.status, run.ops.cycles.item()) == ("passed", 700)
    assert f"cache: {project.parent / '.cache'}" in run.log_path.read_text()


def test_what_cannot_be_given_back_is_kept(project):
    run = start(project, "os.remove('notes.txt'); os.mkdir('notes.txt'); open('notes.txt/a', 'w')").result()
    assert "could not be moved" in run.message
    assert Path(run.message.split("kept: ")[1].rstrip("."), "a").exists()


def test_parallel_runs_keep_apart(project, tmp_path):
    meet = f"import time\nPath(r'{tmp_path}', 'at' + sys.argv[1]).touch()\n"
    meet += f"while len(list(Path(r'{tmp_path}').glob('at*'))) < 2: time.sleep(0.02)"
    jobs = [start(project, meet, cycles=n, PYBUDA_BUILD_DIR=str(tmp_path / "builds")) for n in (100, 200)]
    assert [job.result().ops.cycles.item() for job in jobs] == [100, 200]
    assert len(list((tmp_path / "builds").rglob("net_netlist.yaml"))) == 2


def test_an_older_file_is_never_this_runs(project):
    run = start(project, "sys.exit()", PYBUDA_OP_PERF=None, PYBUDA_DUMP_MIXED_PRECISION=None).result()
    assert run.ops.empty
    assert "no netlist" in run.message


def test_knobs_are_inherited_unset_or_reported_as_overridden(project, monkeypatch):
    monkeypatch.setenv("PYBUDA_AMP_LIGHT", "2")
    monkeypatch.setenv("PYBUDA_RIBBON2", "1")
    checks = "assert 'PYBUDA_RIBBON2' not in os.environ; os.environ['PYBUDA_AMP_LEVEL'] = '2'"
    run = start(project, checks, PYBUDA_RIBBON2=None, PYBUDA_AMP_LEVEL=1, TILESCOPE_FIDELITY="LoFi").result()
    assert (run.status, run.record["inherited"]) == ("passed", {"PYBUDA_AMP_LIGHT": "2"})
    assert run.ignored_knobs == ["PYBUDA_AMP_LEVEL", "TILESCOPE_FIDELITY"]


@pytest.mark.parametrize(
    ("statement", "status", "message"),
    [
        (
            "log('Tensor mismatch on a'); log('PCC got=0.5, required=0.99'); sys.exit(1)",
            "mismatch",
            "a: PCC 0.5",
        ),
        ("log('Found unsupported HW ops, stopping compilation early:'); sys.exit()", "failed", "unsupported"),
    ],
)
def test_the_log_gives_the_verdict(project, statement, status, message):
    run = start(project, statement).result()
    assert run.status == status
    assert message in run.message


def test_progress_and_files_arrive_while_it_runs(project):
    job = start(project, "import time; time.sleep(120)")
    deadline = time.monotonic() + 60
    while job.run.ops.cycles.isna().all() and time.monotonic() < deadline:
        time.sleep(0.1)
    job.cancel()
    assert job.progress.stage == "balancer_pass, balancer policy: Ribbon"
    assert (job.result().status, job.run.ops.cycles.item()) == ("cancelled", 700)


@pytest.mark.parametrize(
    ("command", "knobs", "name"),
    [
        ("sh go.sh", {}, "pybuda"),
        ("python -m model", {}, "pybuda"),
        ("make", {"PYBUDA_AMP_LEVEL": 1}, "pybuda"),
        ("pytest test_add.py::test_it", {}, "tt-metal"),
        ("make", {"TT_METAL_WATCHER": 1}, "tt-metal"),
        ("cat notes.txt", {}, "plain"),
    ],
)
def test_the_toolchain_is_told_from_the_command(project, command, knobs, name):
    (project / "go.sh").write_text("python model.py 1\n")
    (project / "test_add.py").write_text("import ttnn\n")
    request = Request(command=tuple(command.split()), knobs=Settings(knobs), cwd=str(project))
    assert toolchains.choose(request).name == name
