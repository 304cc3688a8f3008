import functools
import os
import subprocess

from support import lacking
from tilescope import SetupError
from tilescope.constraints import Ttnn
from tilescope.ttnn_env import install, mock_device, programs


@functools.cache
def real_ttnn():
    """One session for all tests. It has no cache, so every answer comes from the wheel."""
    try:
        return Ttnn(cache=False)
    except SetupError as error:
        lacking(str(error))


@functools.cache
def ttnn_with_torch():
    """The installation that runs TT-NN programs."""
    try:
        return programs.find()
    except SetupError as error:
        lacking(str(error))


def use_empty_cache(monkeypatch, folder):
    """For this process and its children: the real ttnn, and no earlier answers."""
    monkeypatch.setenv(install.SETTING, os.fspath(real_ttnn().installation.python))
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(folder))


def run_script(source, folder):
    """What a ttnn script prints on a mock device."""
    installation = real_ttnn().installation
    environment = mock_device.prepare(installation, "wormhole_b0", folder)
    done = subprocess.run(
        [installation.python, "-c", source], env=environment, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
