"""Running a user's TT-NN program on a mock device: which Python does it, and in what environment."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import mmap
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from tilescope.errors import SetupError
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
_TRIAL = "import torch, ttnn; ttnn.close_device(ttnn.open_device(device_id=0))"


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


def is_reserved(name: str) -> bool:
    """Whether a variable could lead ttnn to a card or a server, and so is not a program's to have."""
    return name.startswith(mock_device.RESERVED) and name not in _KEPT


@contextlib.contextmanager
def environment(
    installation: Installation, cluster: str, changes: Mapping[str, str | None] | None = None
) -> Iterator[dict[str, str]]:
    """All the variables of a program that runs on one of `mock_device.CLUSTERS`, while its folder lasts."""
    folder, held = scratch.create()
    try:
        with held:
            # A real compiler would take many seconds over each kernel, and no kernel is ever run.
            variables = mock_device.prepare(dataclasses.replace(installation, sfpi=None), cluster, folder)
            kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
            allowed = {name: text for name, text in (changes or {}).items() if not is_reserved(name)}
            merged = {
                name: text for name, text in {**variables, **kept, **allowed}.items() if text is not None
            }
            path = os.pathsep.join([str(installation.python.parent), merged.get("PATH", os.defpath)])
            yield {**merged, "PATH": path}
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def scratch_of(variables: Mapping[str, str]) -> Path:
    """The private folder of an `environment`."""
    return Path(variables["TT_METAL_CACHE"]).parent


def lent_libraries(folder: Path) -> Path:
    """A new folder that holds only Tilescope's own llvmlite, which suits any Python and any NumPy."""
    spec = importlib.util.find_spec("llvmlite")
    assert spec is not None and spec.origin is not None
    (lent := folder / "libraries").mkdir()
    (lent / "llvmlite").symlink_to(Path(spec.origin).parent)
    return lent


def try_out(installation: Installation, progress: Callable[[str], None]) -> None:
    """Open a mock device once. This also leaves the bytecode that makes later starts quick."""
    _require_mock_device(installation)
    progress("Opening a mock device")
    changes = {"PYTHONDONTWRITEBYTECODE": None} if installation.managed else {}
    with environment(installation, "wormhole_b0", changes) as variables:
        command: list[str | Path] = [installation.python, "-c", _TRIAL]
        done = subprocess.run(command, env=variables, cwd="/", capture_output=True, text=True, check=False)
    if done.returncode:
        raise SetupError(f"{installation.python} could not open a mock device:\n{done.stderr[-1000:]}")
