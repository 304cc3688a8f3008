"""Finding ttnn, and building its environment. It needs another Python and NumPy than Tilescope does."""

from __future__ import annotations

import fcntl
import json
import os
import platform
import shutil
import subprocess
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tilescope.errors import SetupError
from tilescope.io.files import cache_folder
from tilescope.io.processes import printed_by
from tilescope.ttnn_env.placeholder import COMPILER

VERSION = "0.81.1"
"""Pinned, since the mock device is not an interface that Tenstorrent promises to keep."""
PYTHONS = ("3.12", "3.10")
SETTING = "TILESCOPE_TTNN_PYTHON"
HOW_TO_GET = f"Run `tilescope setup ttnn` (a 100 MB download), or point {SETTING} at a Python that has ttnn."
TORCH_DOWNLOADS = "a 290 MB download with conda, mamba or micromamba, and several GB with pip alone"
SYSTEM_SFPI = Path("/opt/tenstorrent/sfpi")

# conda-forge's OpenBLAS build of torch is the smallest. These versions recorded the simulator's programs too.
_CONDA_PACKAGES = ("python=3.10", "pytorch=2.10.*=cpu_generic*", "numpy<2", "pytest", "pip")
_PIP_PACKAGES = ("torch>=2.8", "pytest")

_PROBE = """
import importlib.metadata, json
from importlib.util import find_spec
modules = [name for name in ("torch", "pytest") if find_spec(name)]
print(json.dumps([find_spec("ttnn").origin, importlib.metadata.version("ttnn"), modules]))
"""


@dataclass(frozen=True)
class Installation:
    python: Path
    version: str
    root: Path
    """Holds ttnn's kernel sources: the package of a wheel, or a tt-metal checkout."""
    sfpi: Path | None
    """The real kernel compiler, if there is one."""
    managed: bool
    """Built by `tilescope setup ttnn`, rather than the user's own."""
    modules: tuple[str, ...] = field(default=(), repr=False)
    """Which of torch and pytest it has."""

    def environment(self) -> dict[str, str]:
        return _environment(self.managed)

    @property
    def caveats(self) -> list[str]:
        """What the answers of this installation do and do not cover."""
        notes = [f"Answered by ttnn {self.version} on a mock device; not compared with a card."]
        if self.sfpi is None:
            notes.append("No kernel compiler is in use, so kernel compile errors and code size go unchecked.")
        if self.version != VERSION:
            notes.append(f"Tilescope is tested with ttnn {VERSION} only.")
        return notes


def find() -> Installation:
    """The user's own ttnn if the setting names one, else the one that `setup` built."""
    if own := os.environ.get(SETTING):
        path = Path(own).expanduser()
        python = shutil.which(path / "bin/python" if path.is_dir() else path)
        if python is None:
            raise SetupError(f"{SETTING} is {own}, which is not a Python. Correct it or unset it.")
        if found := probe(Path(python).absolute(), managed=False):
            return found
        raise SetupError(
            f"{SETTING} is {own}, which has no ttnn. Install ttnn=={VERSION} there, or unset it."
        )
    if found := built() or built(torch=True):
        return found
    raise SetupError(f"ttnn is not installed. {HOW_TO_GET}")


def setup(
    progress: Callable[[str], None], *, python: str | None = None, force: bool = False, torch: bool = False
) -> Installation:
    """Build ttnn's environment, unless there is a working one. With `torch`, one that can run programs."""
    if os.environ.get(SETTING) and (not torch or "torch" in find().modules):
        return find()
    folder = _environment_folder(torch=torch)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = (folder.parent / "ttnn.lock").open("w")
    except OSError as error:
        raise SetupError(f"Cannot write in {folder.parent} ({error.strerror}). Set XDG_CACHE_HOME.") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not force and (found := built(torch=torch) or built(torch=True)):
            return found
        _check_platform()
        shutil.rmtree(folder, ignore_errors=True)
        packages = [f"ttnn=={VERSION}"]
        if torch and python is None and (conda := _conda()):
            title = "Getting Python and a CPU build of torch from conda-forge (about 170 MB)"
            run_step([*_conda_create(conda, folder), *_CONDA_PACKAGES], title, progress)
        else:
            _create_environment(folder, python, progress)
            packages += _PIP_PACKAGES if torch else ()
        pip = [str(folder / "bin/python"), "-m", "pip", "--disable-pip-version-check", "--no-input"]
        # Compiling ttnn's plotting dependencies, which are never imported, would take most of the time.
        pip += ["install", "--no-compile", "--progress-bar=off", *packages]
        also = " and torch (several GB, since pip's build is for CUDA)" if packages[1:] else " (about 120 MB)"
        run_step(pip, f"Installing ttnn {VERSION}{also}", progress)
        # Written last, so that an interrupted install is not taken for a whole one.
        (folder / "complete").touch()
    if found := built(torch=torch):
        return found
    raise SetupError(f"{folder} was built, but its Python cannot find ttnn. Delete it, and try again.")


def _environment(managed: bool) -> dict[str, str]:
    """The user's own ttnn may need their PYTHONPATH; in Tilescope's it could only bring in a wrong NumPy."""
    # It is installed without bytecode, and would be slow to start for as long as it could write none.
    dropped = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE") if managed else ()
    return {name: value for name, value in os.environ.items() if name not in dropped}


def _environment_folder(*, torch: bool) -> Path:
    return cache_folder() / f"ttnn-{VERSION}{'-torch' if torch else ''}"


def built(*, torch: bool = False) -> Installation | None:
    """The environment that `setup` built, with torch or without."""
    folder = _environment_folder(torch=torch)
    return probe(folder / "bin/python", managed=True) if (folder / "complete").exists() else None


def _output(command: Sequence[str | Path], environment: dict[str, str] | None = None) -> str:
    # From the root, so that a `ttnn` folder in the working directory is not taken for the package.
    return printed_by(command, timeout_s=60, env=environment, cwd="/").strip()


def probe(python: Path, *, managed: bool) -> Installation | None:
    """What this Python has, if it has ttnn. Nothing of it is imported."""
    try:
        printed = _output([python, "-c", _PROBE], _environment(managed))
        origin, version, modules = json.loads(printed.split("\n")[-1])
        package = Path(origin).parent
    except (ValueError, TypeError):
        return None
    root = next((folder for folder in (package, *package.parents) if (folder / "tt_metal").is_dir()), package)
    compilers = (folder for folder in (root / "runtime/sfpi", SYSTEM_SFPI) if (folder / COMPILER).exists())
    return Installation(python, version, root, next(compilers, None), managed, tuple(modules))


def _check_platform() -> None:
    library, version = platform.libc_ver()
    too_old = library == "glibc" and tuple(map(int, version.split(".")[:2])) < (2, 34)
    if platform.system() != "Linux" or too_old:
        raise SetupError("ttnn needs Linux with glibc 2.34 or later. Captures and MLIR open without it.")


def candidate_pythons() -> Iterator[str]:
    """Interpreters that may suit, from PATH, pyenv and conda's environments."""
    for version in PYTHONS:
        if found := shutil.which(f"python{version}"):
            yield found
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    for version in PYTHONS:
        yield from map(str, sorted(pyenv.glob(f"{version}*/bin/python"), reverse=True))
    if conda := _conda():
        for prefix in json.loads(_output([conda, "env", "list", "--json"]) or "{}").get("envs", []):
            yield from (str(path) for v in PYTHONS if (path := Path(prefix, f"bin/python{v}")).exists())


def _conda() -> str | None:
    return next(filter(None, map(shutil.which, ("mamba", "micromamba", "conda"))), None)


def _conda_create(conda: str, folder: Path) -> list[str | Path]:
    return [conda, "create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix", folder]


def _can_hold_ttnn(python: str) -> bool:
    """A pyenv shim may lead nowhere, and Debian's Python may lack ensurepip, so each is tried."""
    return _output([python, "-c", "import ensurepip, sys; print('%d.%d' % sys.version_info[:2])"]) in PYTHONS


def _create_environment(folder: Path, python: str | None, progress: Callable[[str], None]) -> None:
    wanted = " or ".join(PYTHONS)
    if python is not None:
        python = os.path.abspath(shutil.which(python) or python)  # noqa: PTH100
        if not _can_hold_ttnn(python):
            raise SetupError(f"{python} is not a Python {wanted} with the venv module, which ttnn needs.")
    if python := python or next(filter(_can_hold_ttnn, candidate_pythons()), None):
        run_step([python, "-m", "venv", folder], f"Creating an environment from {python}", progress)
    elif conda := _conda():
        command = [*_conda_create(conda, folder), f"python={PYTHONS[0]}", "pip"]
        run_step(command, f"Getting Python {PYTHONS[0]}", progress)
    else:
        raise SetupError(
            f"ttnn needs Python {wanted}, and PATH, pyenv and conda have none. "
            "Install one, or name it with `tilescope setup ttnn --python PATH`."
        )


def run_step(command: Sequence[str | Path], title: str, progress: Callable[[str], None]) -> None:
    """Run an installer, and pass on the lines that tell how far it is."""
    progress(title)
    tail: deque[str] = deque(maxlen=8)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=_environment(managed=True)
    ) as process:
        for line in process.stdout or ():
            tail.append(line)
            if line.lstrip().startswith(("Collecting", "Installing", "Total download", "Transaction")):
                progress(f"{title}: {line.strip().split(' (from')[0][:70]}")
    if process.returncode:
        raise SetupError(f"{title} failed. Mend this, then try again:\n{''.join(tail)}")
