"""A user's own PyBuda install."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tilescope.errors import InputError
from tilescope.io.processes import Command
from tilescope.io.text import read_text
from tilescope.knobs import Catalogue, Settings, find_knob, pybuda
from tilescope.knobs.catalogue import Preset
from tilescope.model.status import Status
from tilescope.runs.adapter import Outcome, Progress, Toolchain
from tilescope.runs.request import Request
from tilescope.runs.run import Run
from tilescope.toolchains.pybuda.cautions import DUMPS_ONLY, cautions, changed_numerics
from tilescope.toolchains.pybuda.earlier import EarlierCompiles
from tilescope.toolchains.pybuda.mirror import Mirror
from tilescope.toolchains.pybuda.remedies import remedies
from tilescope.toolchains.shared import evidence
from tilescope.toolchains.shared.gathering import Place
from tilescope.toolchains.shared.stacks import PYBUDA_BUILD_FILES, PYBUDA_CWD_FILES, StackAdapter, effective
from tilescope.toolchains.ttmetal import toolchain as ttmetal

_ON_GOLDEN = pybuda.GOLDEN_PRESET.changed({"PYBUDA_DEVMODE": 1})
_DUMPS = {
    "PYBUDA_OP_PERF": 1,
    "PYBUDA_DUMP_MIXED_PRECISION": 1,
    "PYBUDA_DUMP_CONFIG": 1,
    "SHOW_MATCHING": 1,
    "PYBUDA_DISABLE_REPORTIFY_DUMP": None,
}
PRESET = _ON_GOLDEN.changed(_DUMPS)
_DUMPS_ONLY = Preset(
    DUMPS_ONLY,
    "The script's own device, chip and formats, so it may use a card. Only PyBuda's reports are added.",
    Settings({**dict.fromkeys(_ON_GOLDEN), **_DUMPS}),
)

# Libraries that honour these write real paths into their caches, and not the mirror's.
_XDG_DEFAULTS = {
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}


class PyBudaAdapter(StackAdapter):
    """PyBuda writes fixed names into its working folder and its home, so each run gets a mirror of both."""

    def __init__(self, run: Run, catalogues: Sequence[Catalogue]) -> None:
        super().__init__(run, catalogues)
        self._mirror: Mirror | None = None
        self._earlier: EarlierCompiles | None = None
        self._differences: list[str] = []

    def isolated(self, command: Command) -> Command:
        environment = effective(command)
        real = (command.cwd or Path.cwd()).resolve()
        real_home = (real / (environment.get("HOME") or Path.home())).resolve()
        # PyBuda deletes tt_build/test_out. The rest of tt_build is the user's compile cache.
        private = {real: ["bp_data", *PYBUDA_CWD_FILES], real / "tt_build": ["test_out"]}
        private.setdefault(real_home, []).append("testify")
        self._mirror = Mirror(self.run.folder.resolve() / ".mirror", private)
        cwd, home = self._mirror.inside(real), self._mirror.inside(real_home)
        for path in (path for pattern in PYBUDA_CWD_FILES for path in real.glob(pattern) if path.is_file()):
            with contextlib.suppress(PermissionError):
                shutil.copy2(path, cwd)
        for link in (home / "testify", cwd / "bp_data"):
            (self.output / link.name).mkdir(parents=True)
            link.symlink_to(self.output / link.name)

        # PyBuda empties a subfolder of this, and two runs with the same knobs get the same subfolder.
        build = self.output / "build"
        if chosen := environment.get("PYBUDA_BUILD_DIR"):
            (real / chosen).mkdir(parents=True, exist_ok=True)
            build = Path(tempfile.mkdtemp(prefix=f"tilescope-run-{self.run.id}-", dir=real / chosen))
        build.mkdir(exist_ok=True)
        patterns = [f"{depth}{name}" for depth in ("*/", "") for name in PYBUDA_BUILD_FILES]
        self.gatherer.watch(Place(build, patterns, "build"))
        self._earlier = EarlierCompiles(self.run.folder / ".compiles", build, cwd, home / "testify" / "ll-sw")
        own = {name: environment.get(name) or str(real_home / path) for name, path in _XDG_DEFAULTS.items()}
        own |= {"PYBUDA_BUILD_DIR": str(build), "HOME": str(home), "PWD": str(cwd)}
        return Command(command.argv, {**command.environment, **own}, cwd)

    def progress(self, line: str) -> Progress | None:
        # By this stage the netlist is whole, and a small model's next compile may start before `follow`.
        if self._earlier and "stage backend_golden_verify" in line:
            self._earlier.look(wait=False)
        return super().progress(line)

    def follow(self) -> None:
        super().follow()
        if self._earlier:
            self._earlier.look(wait=True)

    def collect(self) -> None:
        try:
            super().collect()
            if self._earlier:
                self._earlier.put_into(self.files / "build")
        finally:
            if self._mirror:
                self._differences = self._mirror.give_back(self.run.folder / "replaced")

    def conclude(self, exit_code: int | None, stopped: str | None) -> Outcome:
        outcome = super().conclude(exit_code, stopped)
        messages = [outcome.message, self._missing_files() if outcome.status == Status.PASSED else None]
        overridden = cautions(self.request)
        if outcome.status == Status.MISMATCH and not any(DUMPS_ONLY in each for each in overridden):
            messages.append(changed_numerics(self.request))
        message = " ".join(filter(None, [*messages, *overridden, *self._differences])) or None
        return dataclasses.replace(outcome, message=message, ignored_knobs=self._ignored_knobs())

    def _missing_files(self) -> str | None:
        if not self.gatherer.has("*_netlist.yaml"):
            return "The command wrote no netlist: it compiled nothing, or stopped at an earlier stage."
        if self.request.knobs.get("PYBUDA_OP_PERF") == "1" and not self.gatherer.has("op_perf.csv"):
            return (
                "No op_perf.csv was written in the working folder, so the cycles are Tilescope's estimates. "
                "If the command changes folder, give that folder with Working folder (cwd=)."
            )
        return None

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


@functools.cache
def _catalogue() -> Catalogue:
    """The golden device's, with a preset that only a real PyBuda has a use for."""
    catalogue = copy.copy(pybuda.catalogue())
    catalogue.presets = (_DUMPS_ONLY, *catalogue.presets)
    return catalogue


def _claims(request: Request) -> bool:
    if evidence.points_to(request, knobs="PYBUDA_|TT_BACKEND_|GOLDEN_", words=r"(?i:pybuda)|ll-sw"):
        return True
    return evidence.is_installed(request, "pybuda") and not ttmetal.TOOLCHAIN.claims(request)


TOOLCHAIN = Toolchain(
    name="pybuda",
    title="PyBuda",
    catalogues=lambda python: [_catalogue()],
    adapter=PyBudaAdapter,
    preset=PRESET,
    claims=_claims,
    remedies=remedies,
    cautions=cautions,
)
