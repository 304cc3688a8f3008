"""What a toolchain gives Tilescope: its knobs, its readers, an adapter that runs it, and what it can do."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tilescope.errors import InputError
from tilescope.io.processes import Child, Command
from tilescope.knobs import Catalogue, Knob, Settings, combine, inherited, to_environment
from tilescope.model.status import ProblemKind, Status, Verdict
from tilescope.runs.request import Request
from tilescope.runs.target import CommandTarget, Target
from tilescope.runs.worker import Task, Tensors, Worker

if TYPE_CHECKING:
    from tilescope.model.report import Reader
    from tilescope.runs.remedies import MainProblem, Remedy
    from tilescope.runs.run import Run
    from tilescope.runs.tunable import Tunable

_KILLED = {-signal.SIGKILL, -signal.SIGTERM, -signal.SIGHUP, -signal.SIGINT}


FIRST_TIME_STAGES = ("Downloading ", "Exporting: ")
"""How the stages start that only a model's first compile has. They may take minutes."""


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float | None = None


@dataclass(frozen=True)
class Outcome:
    status: str
    message: str | None = None
    figures: dict[str, float] = field(default_factory=dict)
    ignored_knobs: Sequence[str] = ()
    bad_input: bool = False
    """The request was at fault, rather than the compile."""


class Adapter:
    """Takes one run through a toolchain. As it stands it runs any command under the knobs."""

    packages: ClassVar[Sequence[str]] = ()
    """Those installed beside Tilescope whose versions bear on a result. Each run records them."""

    def __init__(self, run: Run, catalogues: Sequence[Catalogue]) -> None:
        self.run = run
        self.request = run.request
        self.catalogues = catalogues
        self.files = run.files
        """Whatever is put here is read into the run's report."""

    def command(self) -> Command:
        """Get ready, and say what to start."""
        # Laid over the shell's knobs, so that setting one nested key keeps the others of its variable.
        knobs = combine(inherited(os.environ, self.catalogues), self.request.knobs, self.catalogues)
        environment = to_environment(knobs, self.catalogues)
        argv = list(self.request.command)
        _refuse_shell_syntax(argv[0])
        if self.request.python:
            python = find_python(self.request.python)
            path = environment.get("PATH") or os.environ.get("PATH", "")
            environment["PATH"] = os.pathsep.join([str(python.parent), path])
            if argv[0] in ("python", "python3"):
                argv[0] = str(python)
            elif argv[0].endswith(".py"):
                argv.insert(0, str(python))
        return Command(argv, environment, Path(self.request.cwd) if self.request.cwd else None)

    def start_process(
        self, worker: Worker, given_up: Callable[[], bool]
    ) -> contextlib.AbstractContextManager[Child | Task]:
        """Start `command`. A device that stays warm between runs gives the worker a task instead."""
        return contextlib.nullcontext(Child(self.command()))

    def has_results(self) -> bool:
        """Whether a run in progress is worth putting on show, in place of the last result."""
        return True

    def progress(self, line: str) -> Progress | None:
        """Called with each `line` of output."""
        return None

    def follow(self) -> None:
        """Called twice a second while the command runs."""

    def collect(self) -> None:
        """Called once the process tree is gone, however it ended: gather files and tidy up."""

    def conclude(self, exit_code: int | None, stopped: str | None) -> Outcome:
        """Judge a run that was not cancelled. `stopped` is "timeout" if `exit_code` is due to the limit."""
        report = self.run.final_report()
        figures = {name: figure.value for name, figure in report.figures.items()}
        finding = report.findings[0] if report.findings else None
        if ended := self.ended_from_outside(exit_code, stopped):
            return Outcome(ended.status, ended.message, figures)
        if report.verdict in (Verdict.MISMATCH, Verdict.HUNG):
            return Outcome(report.verdict, finding, figures)
        has_timed_out = report.problems["kind"].eq(ProblemKind.TIMEOUT).any() and bool(report.findings)
        if exit_code or has_timed_out or report.verdict in (Verdict.FAILED, Verdict.FAULT):
            return Outcome(Status.FAILED, finding or self._failure(exit_code), figures)
        return Outcome(Status.PASSED, None, figures)

    def _failure(self, exit_code: int | None) -> str:
        from tilescope.readers.tracebacks import last_raised

        raised = last_raised(self.run.log_path)
        return f"The command {describe_exit(exit_code)}." + (
            f" Its last exception: {raised}" if raised else ""
        )

    def ended_from_outside(self, exit_code: int | None, stopped: str | None) -> Outcome | None:
        if stopped == Status.TIMEOUT:
            return Outcome(stopped, f"Stopped at the time limit of {self.request.timeout_s:g} s.")
        if exit_code in _KILLED:
            return Outcome(Status.INTERRUPTED, f"The process {describe_exit(exit_code)}, not by Tilescope.")
        return None


@dataclass(frozen=True)
class Toolchain:
    name: str
    title: str
    catalogues: Callable[[str | None], Sequence[Catalogue]] = lambda python: ()
    """Given the chosen interpreter, since a catalogue may depend on what is installed there."""
    readers: Callable[[], Sequence[Reader]] = tuple
    adapter: type[Adapter] = Adapter
    preset: Settings = field(default_factory=Settings)
    """The knobs that its runs start from."""
    claims: Callable[[Request], bool] = lambda request: False
    """Whether a command is evidently meant for it, when the user names no toolchain."""
    without_install: Callable[[], Sequence[Catalogue]] = tuple
    """What is known of its catalogues where it is not installed, such as how to read its config file."""

    # Capabilities. General code asks these, and never which toolchain it has.

    takes: type[Target] = CommandTarget
    needs_card: bool = True
    """If not, its figures are simulated, and a run may overlap or supersede another."""
    checks_accuracy: bool = False
    """It holds its output to the request's `min_pcc`, and gives the figures `pcc` and `rel_rms`."""
    takes_overrides: bool = False
    """It obeys TILESCOPE_OP_OVERRIDES."""
    only_marked_knobs: bool = False
    """It shares a real compiler's catalogue, of which only the knobs marked `golden` act on it."""
    tensors: Callable[[Run, str, Worker], Tensors] | None = None
    """Gives one op's output in a finished run, by the op's name."""
    sensitivity: Callable[[Run, str, str, Callable[[], bool]], Iterator[list[dict[str, Any]]]] | None = None
    """Given a format, `weights` or `outputs`, and whether to stop, it yields the map's rows as they fill."""
    fused_nodes: Callable[[Run], dict[int, str]] | None = None
    """Gives the ops that a run fused, by their index in the fusing window."""
    tunable: Tunable | None = None
    remedies: Callable[[Run, MainProblem], Iterable[Remedy]] = lambda run, problem: ()
    json_keys: Callable[[Run], Mapping[str, object]] = lambda run: {}
    """What the JSON of a command that made one of its runs holds, beside the usual keys."""
    package_extra: str = ""
    """The extra of Tilescope's own package that installs it, for a shared folder's requirements."""
    cautions: Callable[[Request], Sequence[str]] = lambda request: ()
    """What a user should know before a request is run, such as a knob that overrides the script."""
    example_target: str = ""
    example_sweep: Sequence[tuple[str, str]] = ()
    """Knobs and their values, as typed into the Sweep page."""

    @property
    def runs_user_code(self) -> bool:
        """If so, a run sees the shell's knobs, and someone else's is never repeated unasked."""
        return self.takes is CommandTarget

    def acting_knobs(self, python: str | None = None) -> list[Knob]:
        """Those of its catalogues that do something on it."""
        knobs = (knob for catalogue in self.catalogues(python) for knob in catalogue.values())
        return [knob for knob in knobs if knob.golden or not self.only_marked_knobs]

    @property
    def options(self) -> tuple[str, ...]:
        """The fields of a request that mean something to it."""
        floor = ("min_pcc",) if self.checks_accuracy else ()
        return (*self.takes.options, *floor, "timeout_s")


def _refuse_shell_syntax(program: str) -> None:
    """People paste whole shell lines, and "no such file" would not tell them what is wrong."""
    if re.match(r"[A-Za-z_]\w*=", program):
        name = program.partition("=")[0]
        raise InputError(
            f"The command starts by setting {name}, as only a shell can. Make that a knob, with "
            f"Paste in the knob editor (knobs=): {name}=VALUE, and leave it out of the command."
        )
    if program in ("cd", "source", ".", "export") or re.match(r"(python[\d.]*|pytest|cd|sh|bash) ", program):
        raise InputError(
            f"{program!r} is not a program, and no shell reads the command. Give its words one by one, or "
            "write sh -c 'THE WHOLE LINE'. Working folder (cwd=) chooses a folder, "
            "and Interpreter (python=) an environment."
        )


def find_python(name: str) -> Path:
    """Links are kept as they are, since a virtual environment's interpreter is one."""
    found = shutil.which(Path(name).expanduser())
    if found is None:
        raise InputError(f"The interpreter {name} was not found. Give the path of a Python executable.")
    return Path(found).absolute()


def describe_exit(exit_code: int | None) -> str:
    if exit_code is not None and exit_code < 0:
        return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return f"exited with status {exit_code}"
