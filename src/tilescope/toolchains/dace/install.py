"""Find an interpreter's DaCe without importing it, which takes seconds and may pin other packages."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from tilescope.errors import SetupError
from tilescope.io.processes import printed_by
from tilescope.runs.adapter import find_python

_SCHEMA = "config_schema.yml"
_PROBE = """import sys
sys.path[:] = filter(None, sys.path)
import importlib.util
print(getattr(importlib.util.find_spec("dace"), "origin", None) or "")"""


@dataclass(frozen=True)
class Install:
    python: Path
    schema: Path

    @property
    def version(self) -> str:
        file = self.schema.with_name("version.py")
        found = re.search(r"""__version__ = ['"](.+)['"]""", file.read_text()) if file.is_file() else None
        return found[1] if found else "of unknown version"


def find_install(python: str | None) -> Install:
    """With no interpreter named: the one on PATH if it has DaCe, else the one that runs Tilescope."""
    if python:
        candidates = [find_python(python)]
    else:
        names = filter(None, [shutil.which("python") or shutil.which("python3"), sys.executable])
        candidates = [Path(name).absolute() for name in names]
    question = tuple(dict.fromkeys(candidates)), os.environ.get("PYTHONPATH")
    if not _first_with_dace(*question).schema.is_file():
        _first_with_dace.cache_clear()
    return _first_with_dace(*question)


@functools.cache
def _first_with_dace(candidates: tuple[Path, ...], python_path: str | None) -> Install:
    """A failure is not cached, so DaCe is found as soon as it has been installed."""
    for python in candidates:
        if (origin := _origin(python)) and (schema := Path(origin).parent / _SCHEMA).is_file():
            return Install(python, schema)
    raise SetupError(
        f"DaCe is not installed for {' or '.join(map(str, candidates))}. Install it with "
        f"`{shlex.quote(str(candidates[-1]))} -m pip install dace==2.0.0b2`, or choose an interpreter that "
        "has it, with Interpreter (python=)."
    )


def _origin(python: Path) -> str | None:
    if python == Path(sys.executable):
        spec = importlib.util.find_spec("dace")
        return spec.origin if spec else None
    return printed_by([python, "-c", _PROBE]).rpartition("\n")[2]
