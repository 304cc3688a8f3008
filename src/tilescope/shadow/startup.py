"""Prepares a process for the runtime, around its import of ttnn."""

from __future__ import annotations

import contextlib
import faulthandler
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from tilescope.shadow.journal import JournalWriter
from tilescope.shadow.settings import DESCRIPTOR_VARIABLE, MOCK_VARIABLE, VARIABLE, ShadowSettings

_OLDEST_LLVMLITE = (0, 45)
_STANDARD_ERROR = 2


def _stop(journal: JournalWriter, message: str) -> NoReturn:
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


class _Loan:
    """Tilescope's llvmlite, in `sys.modules` only while it is used. The program finds its own, or none."""

    def __init__(self) -> None:
        self._modules: dict[str, ModuleType] = {}
        self._lock = threading.Lock()

    def _exchange(self) -> None:
        present = {name: sys.modules.pop(name) for name in list(sys.modules) if _is_llvmlite(name)}
        sys.modules.update(self._modules)
        self._modules = present

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        with self._lock:
            self._exchange()
            try:
                yield
            finally:
                self._exchange()


def _import_numerics(folders: Sequence[str]) -> None:
    spec = importlib.machinery.PathFinder.find_spec("llvmlite", list(folders))
    if spec is None or spec.loader is None or _has_usable_llvmlite():
        importlib.import_module("tilescope.numerics.machine_code")
        return
    loan = _Loan()
    with loan.in_place():
        sys.modules["llvmlite"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["llvmlite"])
        importlib.import_module("tilescope.numerics.api")
        machine_code: Any = importlib.import_module("tilescope.numerics.machine_code")
    # llvmlite imports parts of itself late, when it compiles or loads a kernel.
    machine_code.load = loan.in_place()(machine_code.load)


def _import_libraries(settings: ShadowSettings, journal: JournalWriter) -> None:
    try:
        importlib.import_module("torch")
        _import_numerics(settings.libraries)
    except ImportError as error:
        _stop(
            journal,
            f"Tilescope cannot compute a TT-NN program's values in {sys.executable}: {error}. "
            "Run `tilescope setup ttnn --torch` for an environment that has all it needs.",
        )


def start(import_ttnn: Callable[[], None]) -> None:
    settings = ShadowSettings.read(os.environ[VARIABLE])
    journal = JournalWriter(Path(settings.output))
    if not os.environ.get(DESCRIPTOR_VARIABLE) or not os.environ.get("TT_METAL_CACHE"):
        _stop(
            journal,
            f"The program removed {DESCRIPTOR_VARIABLE} or TT_METAL_CACHE from its environment. "
            "Tilescope runs it only on the mock device, which needs both.",
        )
    # This leaves `os.environ` as it was, for the children whose environments are made from it.
    os.putenv(MOCK_VARIABLE, os.environ[DESCRIPTOR_VARIABLE])
    # The runtime deletes kernels in order to see them generated again, so no two processes share a folder.
    kernels = Path(os.environ["TT_METAL_CACHE"]) / f"process-{os.getpid()}"
    kernels.mkdir(parents=True, exist_ok=True)
    os.environ["TT_METAL_CACHE"] = str(kernels)
    if not faulthandler.is_enabled():
        faulthandler.enable(_STANDARD_ERROR)  # A crash then leaves the program's Python lines in the log.
    import_ttnn()
    _import_libraries(settings, journal)
    from tilescope.shadow.patching import install

    install(settings, journal, kernels)
