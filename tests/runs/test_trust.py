"""What is shown and asked before someone else's command or variables run."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import tilescope
from typer.testing import CliRunner

import tilescope as ts
from tilescope import cli
from tilescope.cli import common
from tilescope.runs import Store, trust
from tilescope.runs.bundle import Bundle, export_bundle, import_bundle

RELEASED = Path(__file__).parent / "released"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def invoke(*arguments):
    """The command line in this process, with no terminal."""
    return CliRunner().invoke(cli.build(), list(map(str, arguments)))


def test_someone_elses_command_runs_only_after_it_is_shown_and_approved(tmp_path):
    witness, bundle = tmp_path / "ran", tmp_path / "b.zip"
    knobs = {"PYTHONPATH": "/their/code", "PYBUDA_AMP_LEVEL": 1}
    run = ts.Workbench(command=["touch", witness], toolchain="plain", knobs=knobs).run()
    witness.unlink()
    assert invoke("export", run.id, bundle).exit_code == 0
    imported = json.loads(invoke("import", bundle, "--json").stdout)["run"]

    refused = tilescope("rerun", imported, stdin=subprocess.DEVNULL)
    assert refused.returncode == 2
    assert "PYTHONPATH=/their/code" in refused.stderr and "Command: " in refused.stderr
    assert "AMP_LEVEL" not in refused.stderr
    bench = ts.Workbench()
    bench.open(bundle)
    with pytest.raises(ts.InputError, match="PYTHONPATH=/their/code"):
        bench.run()
    assert not witness.exists()

    bench.approve()
    assert (bench.run().status, witness.exists()) == ("passed", True)
    assert invoke("rerun", imported, "--yes").exit_code == 0


def test_rerun_asks_even_about_a_golden_compile_made_elsewhere():
    refused = invoke("rerun", RELEASED / "run-format-1")
    assert "Model: example:" in refused.stderr and "add --yes" in str(refused.exception)
    assert Store().ids() == []


def test_rerun_names_an_inherited_knob_that_this_shell_lacks(monkeypatch):
    monkeypatch.setenv("PYBUDA_AMP_LEVEL", "2")
    ts.Workbench(command=["true"], toolchain="pybuda").run()
    assert "inherited" not in invoke("rerun", 1).stderr
    monkeypatch.delenv("PYBUDA_AMP_LEVEL")
    assert "Run 1 inherited PYBUDA_AMP_LEVEL=2" in invoke("rerun", 1).stderr


def test_the_senders_home_folder_becomes_the_receivers(tmp_path, monkeypatch):
    knobs = {"PYTHONPATH": "/home/kim/a:/home/kim/b", "MY_NOTE": "about ~/c"}
    run = ts.Workbench(command=["echo", "/home/kim/x", "--to=/home/kim/y"], knobs=knobs).run()
    export_bundle(Bundle([run]), tmp_path / "b.zip")
    monkeypatch.setenv("HOME", "/srv/lee")

    request = trust.request_of(import_bundle(tmp_path / "b.zip").runs[0], Store())

    assert request.command == ("echo", "/srv/lee/x", "--to=/srv/lee/y")
    assert dict(request.knobs) == {"PYTHONPATH": "/srv/lee/a:/srv/lee/b", "MY_NOTE": "about ~/c"}


@pytest.mark.parametrize(
    ("line", "runs"),
    [
        ("LD_PRELOAD=evil", False),
        ("PYTHONPATH=1", False),
        ("TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE=x", False),
        ("PAGER=reboot", False),
        ("OPENSSL_CONF=theirs", False),
        ("MY_TOOL=./theirs", False),
        ("MY_FLAGS='a b'", False),
        ("MY_SIZE=3", True),
        ("MY_MODE=fast-math", True),
        ("MY_SIZES=1,2.5,1e-3", True),
        ("USE_FAST_PATH=1", True),
        ("WITH_HOOKS=off", True),
    ],
)
def test_with_nobody_to_ask_a_knobs_file_that_can_run_code_is_refused(tmp_path, line, runs):
    (tmp_path / "k.env").write_text(line)
    done = invoke("run", "--knobs", tmp_path / "k.env", "--", "true")
    assert line in done.stderr
    assert (isinstance(done.exception, ts.InputError), len(Store().runs())) == (not runs, runs)


def test_at_a_terminal_even_a_plain_variable_is_asked_about(tmp_path, monkeypatch):
    (tmp_path / "k.env").write_text("MY_SIZE=3")
    monkeypatch.setattr(sys, "stdin", Terminal("n\ny\n"))
    with pytest.raises(ts.InputError, match="Nothing was run"):
        common.gather_knobs(tmp_path / "k.env", None, None, ask=True)
    assert dict(common.gather_knobs(tmp_path / "k.env", None, None, ask=True)) == {"MY_SIZE": "3"}
