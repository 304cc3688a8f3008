"""A user's unchanged DaCe program, with a build folder of its own and timers around its maps."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilescope.io.processes import Command
from tilescope.io.stored import write_stored
from tilescope.io.text import read_text
from tilescope.knobs import Catalogue, Settings, find_knob
from tilescope.model.status import Status
from tilescope.runs.adapter import Adapter, Outcome, Progress, Toolchain
from tilescope.runs.run import Run
from tilescope.toolchains.dace.install import find_install
from tilescope.toolchains.shared import evidence
from tilescope.toolchains.shared.gathering import Gatherer, Place
from tilescope.toolchains.shared.stacks import effective
from tilescope.wording import some_of

_HOOK = "tilescope_dace_hook"
_HOOKS, _BUILD_FOLDER = "DACE_call_hooks", "DACE_default_build_folder"
_BUILD_STEP = re.compile(r"\[ *(\d+)(?:%|/([1-9]\d*))\] (?:Building|Linking|Built)")
_COMPILERS = ("c++", "g++", "clang++", "icpx", "nvc++")
_LISTED_KEYS = 6


class DaceAdapter(Adapter):
    def __init__(self, run: Run, catalogues: Sequence[Catalogue]) -> None:
        super().__init__(run, catalogues)
        self._gatherer = Gatherer(self.files)
        self._hook = run.folder / ".hook"
        self._environment: Mapping[str, str] = {}
        self._notes: list[str] = []
        self._warnings: list[str] = []

    def command(self) -> Command:
        install = find_install(self.request.interpreter)
        # This also puts its folder first on PATH, where DaCe 2 keeps CMake and Ninja.
        self.request = self.request.replace(python=str(install.python))
        self._notes.append(f"Run with DaCe {install.version}.")
        command = super().command()
        environment = effective(command)
        from_file = self._config_file(command.cwd or Path.cwd(), environment)
        self._environment = {**{name: text or "" for name, text in from_file.items()}, **environment}

        (self._hook / "code").mkdir(parents=True)
        shutil.copyfile(Path(__file__).with_name("hook.py"), self._hook / f"{_HOOK}.py")
        self._gatherer.watch(Place(self._hook / "code", ["*"], "code"))
        cache = Path(environment.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilescope")
        own = {
            _HOOKS: ",".join(filter(None, [self._environment.get(_HOOKS), f"{_HOOK}.loaded"])),
            "PYTHONPATH": os.pathsep.join(filter(None, [environment.get("PYTHONPATH"), str(self._hook)])),
            # No cache mode of DaCe's tells one set of flags from another.
            _BUILD_FOLDER: self.request.knobs.get(_BUILD_FOLDER) or str(self.run.folder / ".dacecache"),
            # DaCe would fill shared memory with a precompiled header for each set of flags.
            "DACE_BUILD_CACHE_DIR": environment.get("DACE_BUILD_CACHE_DIR") or str(cache),
        }
        return dataclasses.replace(command, environment={**command.environment, **own})

    def _config_file(self, cwd: Path, environment: Mapping[str, str]) -> Settings:
        """The settings of the one file that DaCe will read. The knobs do not show them, so they are told."""
        from tilescope.toolchains.dace.knobs import CONFIG, CONFIG_NAME, MAX_BYTES, config_values

        local, named = cwd / CONFIG_NAME, environment.get(CONFIG)
        other = Path(environment.get("HOME", Path.home()), CONFIG_NAME) if named is None else cwd / named
        path = next((path for path in (local, other) if path.is_file()), None)
        if named is not None and path == local and other.resolve() != local.resolve():
            self._warnings.append(f"{local} wins over {CONFIG}={named}, which DaCe did not read.")
        if path is None:
            return Settings()
        values = config_values(read_text(path, max_bytes=MAX_BYTES), path)
        hidden = [
            f"{name}={text}"
            for name, text in values.items()
            if name not in (*environment, _BUILD_FOLDER) and self._differs(name, text or "", None)
        ]
        if hidden:
            self._warnings.append(
                f"{path} wins over the defaults of knobs that are not set: {some_of(hidden, _LISTED_KEYS)}. "
                "Load it in the knob editor to see and change them."
            )
        return values

    def _differs(self, name: str, text: str, other: str | None) -> bool:
        """As DaCe reads the two. With no `other`, from the default."""
        if (knob := find_knob(name, self.catalogues)) is None:
            return False
        try:
            return knob.parse.read(text) != knob.parse.read(knob.default if other is None else other)
        except ValueError:
            return text != other

    def progress(self, line: str) -> Progress | None:
        if step := _BUILD_STEP.match(line):
            fraction = int(step[1]) / int(step[2] or 100)
            return Progress("building", fraction) if fraction < 1 else Progress("running")
        return Progress("configuring the build") if line.startswith("-- ") else None

    def follow(self) -> None:
        self._gatherer.gather(final=False)

    def collect(self) -> None:
        from tilescope.readers.dace.reader import Remarks

        builds = self._builds()
        for folder in (Path(build["folder"]) for build in builds):
            self._gatherer.watch_late(Place(folder / "perf", ["report-*.json"], f"{folder.name}/perf"))
        self._gatherer.gather(final=True)
        if self._loads_cached() and not builds:
            self._warnings.append(
                "DaCe built nothing. With compiler.use_cache on it loads the library of an earlier run, "
                "and so the knobs of this one did nothing."
            )
        if self._environment:
            write_stored(self.files / "dace.json", Remarks(self._notes, self._warnings))

    def conclude(self, exit_code: int | None, stopped: str | None) -> Outcome:
        from tilescope.readers.dace.failures import INSTALL_COMPILER, last_failure

        outcome = dataclasses.replace(
            super().conclude(exit_code, stopped), ignored_knobs=self._ignored_knobs()
        )
        is_timed = self._environment.get("TILESCOPE_DACE_TIMERS") != "off"
        if outcome.status == Status.PASSED and is_timed and not self._gatherer.has("report-*.json"):
            message = (
                "Nothing was timed: the command called no DaCe program that it built, or left by os._exit."
            )
            return dataclasses.replace(outcome, message=message)
        if outcome.status != Status.FAILED:
            return outcome
        if self._builds() and not self._has_compiler():
            return dataclasses.replace(outcome, message=INSTALL_COMPILER, bad_input=True)
        return dataclasses.replace(outcome, message=last_failure(self.run.log_path) or outcome.message)

    def _builds(self) -> list[dict[str, Any]]:
        builds = []
        with contextlib.suppress(FileNotFoundError), (self._hook / "builds.jsonl").open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError):  # Cut short by a kill.
                    builds.append(json.loads(line))
        return builds

    def _loads_cached(self) -> bool:
        name = "DACE_compiler_use_cache"
        return name in self._environment and self._differs(name, self._environment[name], "0")

    def _has_compiler(self) -> bool:
        named = [self._environment.get(name) for name in ("DACE_compiler_cpu_executable", "CXX")]
        return any(named) or any(shutil.which(name, path=self._environment["PATH"]) for name in _COMPILERS)

    def _ignored_knobs(self) -> list[str]:
        """Those that DaCe lacks, that a cached library made idle, or that the program set otherwise."""
        builds, ignored = self._builds(), []
        for name, text in self.request.knobs.items():
            if text is None or not name.upper().startswith("DACE_") or name == _HOOKS:
                continue
            seen = [build["values"][name] for build in builds if name in build["values"]]
            is_cached = self._loads_cached() and not builds and name.startswith("DACE_compiler_")
            if (
                find_knob(name, self.catalogues) is None
                or (is_cached and name != "DACE_compiler_use_cache")
                or (seen and all(self._differs(name, text, value) for value in seen))
            ):
                ignored.append(name)
        return ignored


def _catalogues(python: str | None) -> Sequence[Catalogue]:
    from tilescope.toolchains.dace.knobs import catalogue

    install = find_install(python)
    return [catalogue(install.schema, install.version)]


def _without_install() -> Sequence[Catalogue]:
    from tilescope.toolchains.dace.knobs import schemaless_catalogue

    return [schemaless_catalogue()]


TOOLCHAIN = Toolchain(
    name="dace",
    title="DaCe",
    catalogues=_catalogues,
    without_install=_without_install,
    adapter=DaceAdapter,
    package_extra="dace",
    # Without this a build is silent until it fails.
    preset=Settings({"DACE_debugprint": 1}),
    claims=lambda request: evidence.points_to(
        request, knobs="DACE_", words=r"\b(import|from) dace\b|\bdaceprof\b"
    ),
)
