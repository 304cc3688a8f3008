"""A built wheel works outside the checkout. It borrows the present dependencies, so needs no network."""

import email
import json
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest
import requests
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import lab
from support.browser import running
from support.notebooks import NOTEBOOKS

from tilescope.sharing import wheel

ROOT = Path(__file__).parents[1]


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def package_files(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name.startswith("tilescope/")}


def install(path, folder):
    """The interpreter of a new environment. A .pth file adds a folder without following the ones in it."""
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    output(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", path)
    next(folder.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    return python


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    output(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    return folder / wheel.NAME


def test_the_wheel_that_share_makes_equals_the_built_one(built, tmp_path):
    (made := tmp_path / wheel.NAME).write_bytes(wheel.build_wheel())

    assert package_files(made) == package_files(built)
    python = install(made, tmp_path / "environment")
    assert output(python.with_name("tilescope"), "--version").startswith("tilescope ")
    with zipfile.ZipFile(made) as archive:
        [name] = (name for name in archive.namelist() if name.endswith("/METADATA"))
        assert "panel" in {
            Requirement(each).name
            for each in email.message_from_bytes(archive.read(name)).get_all("Requires-Dist")
        }


def test_installed_it_compiles_shares_serves_and_starts_jupyterlab(built, tmp_path):
    python = install(built, tmp_path / "environment")
    command = python.with_name("tilescope")
    where = output(python, "-c", "import tilescope; print(tilescope.__file__)", cwd=tmp_path)
    assert Path(where).is_relative_to(tmp_path)

    result = json.loads(output(command, "compile", "example:mlp", "--json", cwd=tmp_path))
    assert result["status"] == "passed"
    output(command, "share", "last", "view", cwd=tmp_path)
    assert package_files(tmp_path / "view/binder" / wheel.NAME) == package_files(built)

    with running([command, "serve", "--port=0", "--no-browser"], tmp_path / "serve.log", cwd=tmp_path) as url:
        assert "<title>Tilescope</title>" in requests.get(url).text
    with lab.jupyterlab(tmp_path, python=python) as url:
        listed = requests.get(re.sub(r"/lab\b[^?]*", "/api/contents/tilescope-notebooks", url)).json()
        assert sorted(each["name"] for each in listed["content"]) == [path.name for path in NOTEBOOKS]


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        each
        for name, listed in project["optional-dependencies"].items()
        if name != "torch"
        for each in listed
    ]
    pins = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines()[1:])
    for needed in map(Requirement, project["dependencies"] + extras):
        assert needed.specifier.contains(pins[canonicalize_name(needed.name)], prereleases=True), needed
