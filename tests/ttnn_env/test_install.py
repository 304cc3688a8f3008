import os
import sys

import pytest

from tilescope import SetupError
from tilescope.constraints import Ttnn
from tilescope.ttnn_env import install


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    monkeypatch.delenv(install.SETTING, raising=False)
    for name, folder in {"XDG_CACHE_HOME": "cache", "PYENV_ROOT": "pyenv", "PATH": "bin"}.items():
        monkeypatch.setenv(name, str(tmp_path / folder))


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def test_an_absent_ttnn_or_python_is_explained(monkeypatch):
    with pytest.raises(SetupError, match="Run `tilescope setup ttnn`"):
        Ttnn()
    with pytest.raises(SetupError, match="PATH, pyenv and conda have none"):
        install.setup(print)
    monkeypatch.setenv(install.SETTING, "/no/python")
    with pytest.raises(SetupError, match="/no/python, which is not a Python"):
        Ttnn()


def test_pythons_are_looked_for_on_path_then_in_pyenv_then_in_conda(tmp_path):
    found = [
        tmp_path / "bin/python3.10",
        tmp_path / "pyenv/versions/3.12.1/bin/python",
        tmp_path / "env/bin/python3.12",
    ]
    for path in (*found, tmp_path / "pyenv/versions/3.11.7/bin/python"):
        script(path, "")
    script(tmp_path / "bin/conda", f"""echo '{{"envs": ["{tmp_path}/env"]}}'""")
    assert list(install.candidate_pythons()) == list(map(str, found))


def test_a_dead_shim_is_passed_over_and_a_failed_install_is_not_taken_for_one(tmp_path):
    script(tmp_path / "bin/python3.12", "exit 127")
    pip = script(tmp_path / "pip", "echo Collecting ttnn; echo No space left; exit 1")
    venv = f'PATH={os.defpath}; mkdir -p "$3/bin"; cp {pip} "$3/bin/python"'
    python = script(tmp_path / "bin/python3.10", f'if [ "$1" = -c ]; then echo 3.10; else {venv}; fi')
    said = []
    with pytest.raises(SetupError, match="No space left"):
        install.setup(said.append)
    assert python in said[0] and said[-1].endswith("Collecting ttnn")
    with pytest.raises(SetupError, match="not installed"):
        install.find()


def test_a_ttnn_with_no_mock_device_is_never_asked_to_open_one(monkeypatch, tmp_path):
    (tmp_path / "site/ttnn-0.1.dist-info").mkdir(parents=True)
    (tmp_path / "site/ttnn-0.1.dist-info/METADATA").write_text("Name: ttnn\nVersion: 0.1\n")
    (tmp_path / "site/ttnn.py").write_text(
        f"def open_device(device_id): open({str(tmp_path / 'card')!r}, 'w')"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv(install.SETTING, sys.executable)
    with pytest.raises(SetupError, match="never opens a real card"):
        Ttnn().chip()
    assert not (tmp_path / "card").exists()
