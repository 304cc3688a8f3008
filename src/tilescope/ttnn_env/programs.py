"""Running a user's TT-NN program on a mock device: which Python does it, and in what environment."""

from __future__ import annotations

import contextlib
import dataclasses
import mmap
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tilescope.errors import SetupError
from tilescope.io.files import cache_folder
from tilescope.io.processes import printed_by
from tilescope.ttnn_env import install, mock_device, scratch
from tilescope.ttnn_env.install import SETTING, TORCH_DOWNLOADS, Installation

HOW_TO_GET = (
    f"Run `tilescope setup ttnn --torch` ({TORCH_DOWNLOADS}), "
    f"or point {SETTING} at a Python that has ttnn and torch."
)
_MOCK_VARIABLE = b"TT_METAL_MOCK_CLUSTER_DESC_PATH"
# They say where a program's own modules, sources and weights are, and choose no device.
_KEPT = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "TT_METAL_HOME", "TT_CACHE_PATH", "TTNN_CONFIG_OVERRIDES")
_PYTHON = re.compile(r"python[\d.]*")
_VERSIONS = "import sys, numpy; print('%d.%d' % sys.version_info[:2], numpy.__version__)"
_TRIAL = "import numba, torch, ttnn; ttnn.close_device(ttnn.open_device(device_id=0))"


def find(command: Sequence[str] = (), python: str | None = None, cwd: str | None = None) -> Installation:
    """The first Python that has ttnn and torch.

    The order is: the chosen `python`, one that the command names by its path, that of the setting, the one
    that the command would get from PATH, and the one that `setup` built.
    """
    program = command[0] if command else "python"
    by_command = _python_of(program, cwd)
    named = [python and shutil.which(Path(python).expanduser()), by_command if "/" in program else None]
    setting = install.find().python if os.environ.get(SETTING) else None
    for each in dict.fromkeys(filter(None, [*named, setting, by_command])):
        found = install.probe(Path(each).absolute(), managed=False)
        if found and "torch" in found.modules:
            _require_mock_device(found)
            return found
    if found := install.built(torch=True):
        return found
    raise SetupError(f"No Python with both ttnn and torch was found. {HOW_TO_GET}")


def _python_of(program: str, cwd: str | None) -> str | None:
    """The interpreter that would run this program: itself, the one beside a tool, or the one on PATH."""
    path = shutil.which(Path(cwd or ".", program).absolute() if "/" in program else program)
    if path and _PYTHON.fullmatch(Path(path).name):
        return path
    beside = (
        path and Path(path).name in ("pytest", "py.test") and shutil.which(Path(path).with_name("python"))
    )
    return beside or (None if "/" in program else shutil.which("python") or shutil.which("python3"))


def _require_mock_device(installation: Installation) -> None:
    """A ttnn from before mock devices would ignore their variable, and open a card if there is one."""
    patterns = ("build*/lib*/libtt_metal.so*", "**/libtt_metal.so*", "**/_ttnn*.so")
    for library in (each for pattern in patterns for each in installation.root.glob(pattern)):
        with (
            contextlib.suppress(OSError, ValueError),
            library.open("rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
        ):
            if data.find(_MOCK_VARIABLE) >= 0:
                return
    raise SetupError(
        f"The ttnn {installation.version} of {installation.python} has no mock device, and Tilescope never "
        "opens a real card. Run `tilescope setup ttnn --torch` from a shell that does not have that Python."
    )


def command_in(installation: Installation, command: Sequence[str]) -> list[str]:
    """The same command, run by this installation's Python. Any other finds that Python first on PATH."""
    python, (program, *arguments) = str(installation.python), command
    name = Path(program).name
    if _PYTHON.fullmatch(name):
        return [python, *arguments]
    if name.endswith(".py"):
        return [python, program, *arguments]
    if name in ("pytest", "py.test"):
        if "pytest" not in installation.modules:
            raise SetupError(f"{python} has ttnn and torch, but no pytest. Install it there.")
        script = installation.python.with_name("pytest")
        return [python, *([str(script)] if script.exists() else ["-m", "pytest"]), *arguments]
    return list(command)


@contextlib.contextmanager
def environment(installation: Installation, cluster: str) -> Iterator[dict[str, str]]:
    """All the variables of a program that runs on one of `mock_device.CLUSTERS`, while its folder lasts."""
    folder, held = scratch.create()
    try:
        with held:
            # A real compiler would take many seconds over each kernel, and no kernel is ever run.
            variables = mock_device.prepare(dataclasses.replace(installation, sfpi=None), cluster, folder)
            path = os.pathsep.join([str(installation.python.parent), os.environ.get("PATH", os.defpath)])
            yield {
                **variables,
                **{name: os.environ[name] for name in _KEPT if name in os.environ},
                "PATH": path,
            }
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def numba_folder(installation: Installation, progress: Callable[[str], None]) -> Path | None:
    """For a Python that lacks numba, a folder in Tilescope's cache that holds one to suit it."""
    if "numba" in installation.modules:
        return None
    python = installation.python
    versions = printed_by([python, "-c", _VERSIONS], env=installation.environment(), cwd="/").split()
    if len(versions) != 2:
        raise SetupError(f"{python} cannot import numpy, which ttnn needs. Mend that environment.")
    folder = cache_folder() / "numba-for-python-{}-numpy-{}".format(*versions)
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            pip = [python if "pip" in installation.modules else sys.executable, "-m", "pip", "install"]
            wanted = [
                "--python-version",
                versions[0],
                "--only-binary=:all:",
                "numba",
                f"numpy=={versions[1]}",
            ]
            title = f"Getting numba (about 60 MB), which {python} lacks, into {folder}"
            install.run_step([*pip, "--progress-bar=off", "--target", draft, *wanted], title, progress)
            for own in Path(draft).glob("numpy*"):
                shutil.rmtree(own)
            with contextlib.suppress(OSError):  # Another run may have got there first.
                Path(draft).rename(folder)
    return folder


def try_out(installation: Installation, progress: Callable[[str], None]) -> None:
    """Open a mock device once. This also leaves the bytecode that makes later starts quick."""
    _require_mock_device(installation)
    numba = numba_folder(installation, progress)
    progress("Opening a mock device")
    with environment(installation, "wormhole_b0") as variables:
        if installation.managed:
            variables.pop("PYTHONDONTWRITEBYTECODE", None)
        if numba:
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), str(numba)]))
        command: list[str | Path] = [installation.python, "-c", _TRIAL]
        done = subprocess.run(command, env=variables, cwd="/", capture_output=True, text=True, check=False)
    if done.returncode:
        raise SetupError(f"{installation.python} could not open a mock device:\n{done.stderr[-1000:]}")
