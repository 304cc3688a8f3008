"""The adapter for a user's own command. It gathers what either of Tenstorrent's stacks leaves behind."""

from __future__ import annotations

import dataclasses
import glob
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tilescope.io.processes import Command
from tilescope.io.text import without_colours
from tilescope.knobs import Catalogue
from tilescope.model.status import Status, Verdict
from tilescope.runs.adapter import Adapter, Outcome, Progress
from tilescope.runs.run import Run
from tilescope.toolchains.shared import tracy
from tilescope.toolchains.shared.gathering import Gatherer, Place

if TYPE_CHECKING:
    from tilescope.readers.pybuda_log import CompileLog

PYBUDA_CWD_FILES = ("op_perf.csv", "balancer_score.csv", "utilization.txt", "*_netlist.yaml")
PYBUDA_BUILD_FILES = (
    "*_netlist.yaml",
    "*_config.yaml",
    "device_desc*.yaml",
    "compile_and_runtime_config.json",
    "perf_results/analyzer_results/*/graph_perf_report.csv",
)
_PYBUDA_REPORT_FILES = (
    "*/amp_settings.json",
    "*/placement_reports/placement.json",
    "*/summary.yaml",
    "*/buda_reports/Passes/*.buda",
)
_WATCHER_FILES = ("watcher.log", "kernel_names.txt", "kernel_elf_paths.txt")
_PROFILES = ("ops_perf_results*.csv", "*/ops_perf_results*.csv", "*/*/ops_perf_results*.csv")
_DEVICE_LOGS = ("profile_log_device.csv", "cpp_device_perf_report.csv", "noc_trace_dev*.json")
_METAL_ROOTS = ("TT_METAL_LOGS_PATH", "TT_METAL_HOME", "TT_METAL_RUNTIME_ROOT")
_STATUS_AFTER_TIMEOUT: dict[str, Status] = {
    Verdict.HUNG: Status.HUNG,
    Verdict.PROBABLY_HUNG: Status.HUNG,
    Verdict.FAULT: Status.FAILED,
}
_ANNOUNCED = re.compile(
    r"(build directory for compiled artifacts|Watcher log file|OPs csv generated at): ([^\x00-\x1f]{1,1000})"
)


class StackAdapter(Adapter):
    timeout_hint = ""
    """What to say of a run that met its time limit and left nothing to tell why."""

    def __init__(self, run: Run, catalogues: Sequence[Catalogue]) -> None:
        super().__init__(run, catalogues)
        self.gatherer = Gatherer(self.files)
        self.output = run.folder / "output"
        """Where the stacks are told to write. All of it is kept, and the reports in it are gathered."""
        self._cwd = Path(self.request.cwd or ".")
        self._log: CompileLog | None = None
        self._hides_status = self._checks_status = False
        """Whether the command is the profiler's, which may exit with 0 after a failed test."""
        self._failed_tests = ""

    def command(self) -> Command:
        command = self.isolated(super().command())
        environment = effective(command)
        if not environment.get("TT_METAL_LOGS_PATH") and "TT_METAL_LOGS_PATH" not in self.request.knobs:
            # So that runs neither overwrite the user's last watcher log nor read each other's.
            self.output.mkdir(exist_ok=True)
            own = {"TT_METAL_LOGS_PATH": str(self.output)}
            command = dataclasses.replace(command, environment={**command.environment, **own})
            environment |= own
        self._cwd = command.cwd or self._cwd
        self.gatherer.logs_are_appended = "TT_METAL_WATCHER_APPEND" in environment
        for place in _places(self._cwd, environment):
            self.gatherer.watch(place)
        command = tracy.checking_status(command, environment)
        self._hides_status, self._checks_status = tracy.hides_status(command.argv), tracy.FLAG in command.argv
        return command

    def isolated(self, command: Command) -> Command:
        """A hook for a stack that needs more to keep its runs apart."""
        return command

    def progress(self, line: str) -> Progress | None:
        if tracy.STARTED in line:
            self._hides_status = not self._checks_status
        elif self._hides_status and tracy.FAILURE.search(plain := without_colours(line)):
            self._failed_tests = plain.strip("= \n")
        if ": " in line and (announced := _ANNOUNCED.search(line)):
            path = self._cwd / re.sub(r" \(\w+\.[ch]pp:\d+\)$", "", announced[2].strip())
            if announced[1].startswith("build"):
                self.gatherer.watch_late(Place(path, PYBUDA_BUILD_FILES, f"build/{path.name}".rstrip(".")))
            elif announced[1].startswith("Watcher"):
                self.gatherer.watch_late(Place(path.parent, _WATCHER_FILES, "watcher"))
            elif path.suffix == ".csv":
                self.gatherer.watch_late(Place(path.parent, [glob.escape(path.name)], "profiler"))
        if "ompil" not in line and "Balancer with" not in line:
            return None
        # Imported late, since a command that never compiles need not wait for pandas to start.
        from tilescope.readers.pybuda_log import CompileLog

        log = self._log = self._log or CompileLog()
        log.take(line)
        details = [log.stage, log.facts.get("policy") if log.stage == "balancer_pass" else None]
        details.append(f"retry {log.retries}" if log.retries else None)
        return Progress(", ".join(filter(None, details)), log.fraction) if log.stage else None

    def follow(self) -> None:
        self.gatherer.gather(final=False)

    def collect(self) -> None:
        self.gatherer.gather(final=True)
        if self.output.is_dir() and not any(self.output.iterdir()):
            self.output.rmdir()

    def conclude(self, exit_code: int | None, stopped: str | None) -> Outcome:
        outcome = super().conclude(exit_code, stopped)
        if outcome.status == Status.PASSED and self._hides_status:
            return self._under_profiler(outcome)
        if outcome.status != Status.TIMEOUT:
            return outcome
        report = self.run.final_report()
        status = _STATUS_AFTER_TIMEOUT.get(report.verdict or "", Status.TIMEOUT)
        if status != Status.TIMEOUT:
            detail = f"The watcher's verdict is {report.verdict}. {next(iter(report.findings), '')}"
        elif self.gatherer.has("watcher.log"):
            detail = f"The watcher saw no hang: its verdict is {report.verdict or Verdict.UNKNOWN}."
        elif self._log and self._log.stage:
            detail = f"The compile was at stage {self._log.stage}."
        else:
            detail = self.timeout_hint
        return dataclasses.replace(outcome, status=status, message=f"{outcome.message} {detail}".strip())

    def _under_profiler(self, outcome: Outcome) -> Outcome:
        """The exit status of 0 is the profiler's own, so only the output can tell how the test ended."""
        from tilescope.readers.tracebacks import last_raised

        hidden = f"`python -m tracy` hides its test's exit status unless it is given {tracy.FLAG}."
        if failure := self._failed_tests or str(last_raised(self.run.log_path) or ""):
            message = f"The profiled program printed: {failure.rstrip('.')}. {hidden}"
            return dataclasses.replace(outcome, status=Status.FAILED, message=message)
        return dataclasses.replace(outcome, message=f"No failure was printed, but {hidden}")


def effective(command: Command) -> dict[str, str]:
    """The environment that the command will see."""
    return {name: text for name, text in {**os.environ, **command.environment}.items() if text is not None}


def _places(cwd: Path, environment: Mapping[str, str]) -> list[Place]:
    places = [Place(cwd, PYBUDA_CWD_FILES)]
    if home := environment.get("HOME"):
        places.append(Place(Path(home, "testify", "ll-sw"), _PYBUDA_REPORT_FILES, "reports"))
    # Releases before 2026 write under the tt-metal root, whatever TT_METAL_LOGS_PATH says.
    for root in (*(cwd / environment[name] for name in _METAL_ROOTS if environment.get(name)), cwd):
        places.append(Place(root / "generated" / "watcher", _WATCHER_FILES, "watcher"))
        places.append(Place(root / "built", _WATCHER_FILES, "watcher"))
        places.append(Place(root / "generated" / "profiler" / "reports", _PROFILES, "profiler"))
        places.append(Place(root / "generated" / "profiler" / ".logs", _DEVICE_LOGS, "profiler"))
    if folder := environment.get("TT_METAL_PROFILER_DIR"):
        places.append(Place(cwd / folder / "reports", _PROFILES, "profiler"))
        places.append(Place(cwd / folder / ".logs", _DEVICE_LOGS, "profiler"))
    for name in ("LOGGER_FILE", "TT_LOGGER_FILE", "TT_METAL_LOGGER_FILE"):
        if (file := cwd / environment.get(name, "")) != cwd and file.name:
            places.append(Place(file.parent, [glob.escape(file.name)], "logs"))
    return places
