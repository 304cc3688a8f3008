"""Prepares a process for the runtime, around its import of ttnn."""

from __future__ import annotations

import contextlib
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from tilescope.shadow.journal import Journal
from tilescope.shadow.settings import VARIABLE, Settings

_OLDEST_LLVMLITE = (0, 45)


def _stop(journal: Journal, message: str) -> NoReturn:
    journal.problem("setup", message, stopped=True)
    # An ImportError would make a test skip itself, or a program go on without ttnn.
    raise SystemExit(message)


def _has_usable_llvmlite() -> bool:
    try:
        version = importlib.metadata.version("llvmlite")
    except importlib.metadata.PackageNotFoundError:
        return False
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= _OLDEST_LLVMLITE


def _is_llvmlite(module: str) -> bool:
    return module.partition(".")[0] == "llvmlite"


@contextlib.contextmanager
def _borrowed_llvmlite(folders: Sequence[str]) -> Iterator[None]:
    """Lend llvmlite to the imports made meanwhile. The program then still finds its own, or none."""
    spec = importlib.machinery.PathFinder.find_spec("llvmlite", list(folders))
    if spec is None or spec.loader is None or _has_usable_llvmlite():
        yield
        return
    own = {name: sys.modules.pop(name) for name in list(sys.modules) if _is_llvmlite(name)}
    try:
        sys.modules["llvmlite"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["llvmlite"])
        yield
    finally:
        for name in filter(_is_llvmlite, list(sys.modules)):
            del sys.modules[name]
        sys.modules.update(own)


def _import_libraries(settings: Settings, journal: Journal) -> None:
    try:
        importlib.import_module("torch")
        with _borrowed_llvmlite(settings.libraries):
            binding = importlib.import_module("llvmlite.binding")
            # Its shared library is found by name at first use, so that use must come while it is lent.
            binding.get_process_triple()
            importlib.import_module("tilescope.numerics.machine_code")
            importlib.import_module("tilescope.numerics.api")
    except ImportError as error:
        _stop(
            journal,
            f"Tilescope cannot compute a TT-NN program's values in {sys.executable}: {error}. "
            "Run `tilescope setup ttnn --torch` for an environment that has all it needs.",
        )


def start(import_ttnn: Callable[[], None]) -> None:
    settings = Settings.read(os.environ[VARIABLE])
    journal = Journal(Path(settings.output))
    if not os.environ.get("TT_METAL_MOCK_CLUSTER_DESC_PATH") or not os.environ.get("TT_METAL_CACHE"):
        _stop(
            journal,
            "The program removed TT_METAL_MOCK_CLUSTER_DESC_PATH or TT_METAL_CACHE from its environment. "
            "Tilescope runs it only on the mock device, which needs both.",
        )
    # The runtime deletes kernels in order to see them generated again, so no two processes share a folder.
    kernels = Path(os.environ["TT_METAL_CACHE"]) / f"process-{os.getpid()}"
    kernels.mkdir(parents=True, exist_ok=True)
    os.environ["TT_METAL_CACHE"] = str(kernels)
    import_ttnn()
    _import_libraries(settings, journal)
    from tilescope.shadow.interception import install

    install(settings, journal, kernels)
