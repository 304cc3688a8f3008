"""Prepares a process for the runtime, around its import of ttnn."""

from __future__ import annotations

import importlib.machinery
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tilescope.shadow.journal import Journal
from tilescope.shadow.settings import VARIABLE, Settings

_BORROWED = ("numba", "llvmlite")


class _LibraryFinder:
    """Finds numba in Tilescope's own folders. It is asked last, so the user's packages always win."""

    def __init__(self, folders: Sequence[str]):
        self._folders = list(folders)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return importlib.machinery.PathFinder.find_spec(name, self._folders) if name in _BORROWED else None


def _import_libraries(settings: Settings, journal: Journal) -> None:
    sys.meta_path.append(_LibraryFinder(settings.libraries))
    if settings.numba_cache:
        os.environ.setdefault("NUMBA_CACHE_DIR", settings.numba_cache)
    for name in ("torch", "numba"):
        try:
            importlib.import_module(name)
        except ImportError as error:
            message = (
                f"Tilescope needs {name} to compute a TT-NN program's values, and {sys.executable} cannot "
                f"import it ({error}). Run `tilescope setup ttnn --torch` for an environment that has it."
            )
            journal.problem("setup", message, stopped=True)
            # An ImportError would make a test skip itself, or a program go on without ttnn.
            raise SystemExit(message) from None


def start(import_ttnn: Callable[[], None]) -> None:
    settings = Settings.read(os.environ[VARIABLE])
    journal = Journal(Path(settings.output))
    if not os.environ.get("TT_METAL_MOCK_CLUSTER_DESC_PATH") or not os.environ.get("TT_METAL_CACHE"):
        message = (
            "The program removed TT_METAL_MOCK_CLUSTER_DESC_PATH or TT_METAL_CACHE from its environment. "
            "Tilescope runs it only on the mock device, which needs both."
        )
        journal.problem("setup", message, stopped=True)
        raise SystemExit(message)
    # The runtime deletes kernels in order to see them generated again, so no two processes share a folder.
    kernels = Path(os.environ["TT_METAL_CACHE"]) / f"process-{os.getpid()}"
    kernels.mkdir(parents=True, exist_ok=True)
    os.environ["TT_METAL_CACHE"] = str(kernels)
    import_ttnn()
    _import_libraries(settings, journal)
    from tilescope.shadow.interception import install

    install(settings, journal, kernels)
