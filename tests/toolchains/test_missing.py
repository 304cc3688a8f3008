"""A run can be looked at where its toolchain is not installed."""

import dataclasses
import sys

import pytest
from support.in_process import tilescope_json

import tilescope as ts
from tilescope.errors import SetupError
from tilescope.runs import toolchains
from tilescope.runs.adapter import Toolchain


def not_installed(python):
    raise SetupError("Install the compiler.")


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setitem(toolchains.registered(), "guest", Toolchain(name="guest", title="Guest"))
    command = [sys.executable, "-c", "print('tilescope figure: error = 2')"]
    return ts.Workbench(command=command, toolchain="guest").run(GUEST_LEVEL=3)


def test_without_the_compiler_its_knobs_are_still_adopted(run):
    known = toolchains.registered()
    known["guest"] = dataclasses.replace(known["guest"], catalogues=not_installed)
    bench = ts.Workbench.showing(run)
    assert (bench.toolchain, dict(bench.knobs), bench.current) == ("guest", {"GUEST_LEVEL": "3"}, run)
    with pytest.raises(SetupError, match="Install the compiler"):
        bench.run()


def test_without_the_plug_in_it_is_still_shown(run):
    del toolchains.registered()["guest"]
    bench = ts.Workbench.showing(run)
    assert (bench.toolchain, bench.report.figures["error"].value) == ("golden", 2)
    with pytest.raises(ts.InputError, match="no toolchain 'guest'"):
        bench.adopt(run)


def test_a_config_file_is_read_for_another_interpreters_dace(tmp_path, monkeypatch):
    known = toolchains.registered()
    monkeypatch.setitem(known, "dace", dataclasses.replace(known["dace"], catalogues=not_installed))
    (tmp_path / ".dace.conf").write_text("treps: 5\n")
    _, result = tilescope_json("knobs", "check", "--json", tmp_path / ".dace.conf")
    assert result["settings"] == {"DACE_treps": "5"}
