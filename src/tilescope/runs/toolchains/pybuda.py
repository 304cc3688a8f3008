"""A user's own PyBuda install. Written from PyBuda's source, and tested only against a stand-in."""

from __future__ import annotations

import dataclasses
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tilescope.errors import InputError
from tilescope.files import read_text
from tilescope.knobs import Catalogue, find_knob, pybuda
from tilescope.processes import Command
from tilescope.runs.adapter import Outcome, Toolchain
from tilescope.runs.request import Request
from tilescope.runs.run import Run
from tilescope.runs.toolchains import evidence, ttmetal
from tilescope.runs.toolchains.gathering import Place
from tilescope.runs.toolchains.mirror import Mirror, mirror_with_parents
from tilescope.runs.toolchains.stacks import PYBUDA_BUILD_FILES, PYBUDA_CWD_FILES, StackAdapter, effective

if TYPE_CHECKING:
    from tilescope.reports.model import Reader

PRESET = pybuda.GOLDEN_PRESET.changed(
    {
        "PYBUDA_DEVMODE": 1,
        "PYBUDA_OP_PERF": 1,
        "PYBUDA_DUMP_MIXED_PRECISION": 1,
        "PYBUDA_DUMP_CONFIG": 1,
        "SHOW_MATCHING": 1,
        "PYBUDA_DISABLE_REPORTIFY_DUMP": None,
    }
)


class PyBudaAdapter(StackAdapter):
    """PyBuda writes fixed names into its working folder and its home, so each run gets mirrors of both."""

    def __init__(self, run: Run, catalogues: Sequence[Catalogue]) -> None:
        super().__init__(run, catalogues)
        self._private = run.folder / ".mirrors"
        self._mirrors: list[Mirror] = []
        self._stranded: list[Path] = []

    def isolated(self, command: Command) -> Command:
        environment = effective(command)
        real = (command.cwd or Path.cwd()).resolve()
        self._mirrors = mirror_with_parents(
            real, self._private / "root", private=["tt_build", "bp_data"], copied=PYBUDA_CWD_FILES
        )
        working = self._mirrors[-1]
        cwd = working.path
        # PyBuda deletes tt_build/test_out. The rest of tt_build is the user's compile cache.
        cache = Mirror(real / "tt_build", cwd / "tt_build", private=["test_out"])
        home = Mirror(
            real / environment.get("HOME", Path.home()), self._private / "home", private=["testify"]
        )
        self._mirrors += [cache, home]
        for mirror, name in ((home, "testify"), (working, "bp_data")):
            (self.output / name).mkdir(parents=True)
            (mirror.path / name).symlink_to(self.output / name)

        # PyBuda empties a subfolder of this, and two runs with the same knobs get the same subfolder.
        build = self.output / "build"
        if chosen := environment.get("PYBUDA_BUILD_DIR"):
            (real / chosen).mkdir(parents=True, exist_ok=True)
            build = Path(tempfile.mkdtemp(prefix=f"tilescope-run-{self.run.id}-", dir=real / chosen))
        build.mkdir(exist_ok=True)
        patterns = [f"{depth}{name}" for depth in ("*/", "") for name in PYBUDA_BUILD_FILES]
        self.gatherer.watch(Place(build, patterns, "build"))
        own = {"PYBUDA_BUILD_DIR": str(build), "HOME": str(home.path), "PWD": str(cwd)}
        return Command(command.argv, {**command.environment, **own}, cwd)

    def collect(self) -> None:
        try:
            super().collect()
        finally:
            self._stranded = [path for mirror in self._mirrors for path in mirror.give_back()]
            if not self._stranded:
                shutil.rmtree(self._private, ignore_errors=True)

    def conclude(self, exit_code: int | None, stopped: str | None) -> Outcome:
        outcome = super().conclude(exit_code, stopped)
        messages = [outcome.message]
        if outcome.status == "passed" and not self.gatherer.has("*_netlist.yaml"):
            messages.append(
                "The command wrote no netlist: it compiled nothing, or stopped at an earlier stage."
            )
        if self._stranded:
            kept = ", ".join(map(str, self._stranded[:3]))
            messages.append(
                f"Some files that it made could not be moved to your folder, and are kept: {kept}."
            )
        message = " ".join(filter(None, messages)) or None
        return dataclasses.replace(outcome, message=message, ignored_knobs=self._ignored_knobs())

    def _ignored_knobs(self) -> list[str]:
        """Those that PyBuda does not read, and those that the script or a retry set to something else."""
        in_force: dict[str, object] = {}
        for path in sorted(self.files.rglob("compile_and_runtime_config.json")):
            try:
                in_force |= json.loads(read_text(path, max_bytes=2**20))
            except (InputError, ValueError, TypeError, RecursionError):
                continue  # Cut short by a kill, which the run's status already tells.
        ignored = []
        for name, text in self.request.knobs.items():
            knob = find_knob(name, self.catalogues)
            unread = knob is not None and (knob.toolchain == "tilescope" or knob.effect == "none")
            overridden = name != "PYBUDA_BUILD_DIR" and in_force.get(name, text) != text
            if overridden or (unread and text is not None):
                ignored.append(name)
        return ignored


def _claims(request: Request) -> bool:
    if evidence.points_to(request, knobs="PYBUDA_|TT_BACKEND_|GOLDEN_", words=r"(?i:pybuda)|ll-sw"):
        return True
    return evidence.is_installed(request, "pybuda") and not ttmetal.TOOLCHAIN.claims(request)


def _readers() -> Sequence[Reader]:
    from tilescope.reports import pybuda_log
    from tilescope.reports.pybuda import reader

    return reader.READER, pybuda_log.READER


TOOLCHAIN = Toolchain(
    name="pybuda",
    title="PyBuda",
    catalogues=lambda python: [pybuda.catalogue()],
    readers=_readers,
    adapter=PyBudaAdapter,
    preset=PRESET,
    claims=_claims,
)
