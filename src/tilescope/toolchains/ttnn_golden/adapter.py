"""Takes a TT-NN program through one run."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tilescope import wording
from tilescope.errors import InputError
from tilescope.io.processes import Child, Command
from tilescope.io.stored import write_stored
from tilescope.io.text import read_tail, without_colours
from tilescope.knobs import Catalogue, combine, inherited
from tilescope.knobs.overrides import KNOB
from tilescope.model.status import Status
from tilescope.readers.program.summary import FILE_NAME, ProgramSummary
from tilescope.runs import Run
from tilescope.runs.adapter import Adapter, Outcome, Progress
from tilescope.runs.request import DEFAULT_MIN_PCC
from tilescope.runs.worker import Worker
from tilescope.shadow.settings import ShadowSettings, hook_environment
from tilescope.toolchains.ttnn_golden import knobs
from tilescope.ttnn_env import install, programs

EXAMPLES = Path(__file__).parents[2] / "examples/ttnn"
_EXAMPLE = "example:"
_JOURNALS = "ttnn-*.jsonl"
_TAIL_BYTES = 2**20
# As Python and pytest print a failed assertion.
_FAILED_CHECK = re.compile(
    r"^(?:E +|FAILED .* - )?(AssertionError\b.*)|^(?:E +|FAILED .* - )(assert .*)", re.MULTILINE
)
_NO_CALLS = "The command made no TT-NN call on a device, so there is nothing to check."


class ProgramAdapter(Adapter):
    packages = ("llvmlite",)

    def __init__(self, run: Run, catalogues: Sequence[Catalogue]) -> None:
        super().__init__(run, catalogues)
        self._knobs = combine(inherited(os.environ, catalogues), self.request.knobs, catalogues)
        self._summary = ProgramSummary(floor=self.request.min_pcc)
        self._ignored: list[str] = []

    @contextlib.contextmanager
    def start_process(self, worker: Worker, given_up: Callable[[], bool]) -> Iterator[Child]:
        with self.prepared(self.files) as command:
            write_stored(self.files / FILE_NAME, self._summary)
            child = Child(command)
            try:
                yield child
            finally:
                child.end()  # Before its scratch folder goes.

    @contextlib.contextmanager
    def prepared(self, output: Path, keep_tensors: tuple[int, ...] = ()) -> Iterator[Command]:
        """The command that runs the program and leaves its journals in `output`."""
        request, summary = self.request, self._summary
        knobs.refuse_errors(self._knobs)
        given, rules = self.command(), knobs.rules(self._knobs)
        found = programs.find(request.command, request.python, request.cwd)
        summary.rules, summary.warnings = list(rules), _doubts(found, request.interpreter)
        holds = knobs.choice(self._knobs, knobs.HOLD_FLOOR)
        summary.holds_floor = request.min_pcc != DEFAULT_MIN_PCC if holds is None else holds
        self._ignored = [name for name, text in request.knobs.items() if text and programs.is_reserved(name)]
        if self._ignored:
            names = wording.listing(self._ignored)
            summary.warnings.append(f"The mock device has settings of its own, so {names} did nothing.")
        cluster = knobs.choice(self._knobs, knobs.DEVICE)
        with programs.environment(found, cluster, given.environment) as variables:
            scratch = programs.scratch_of(variables)
            settings = ShadowSettings(
                output=str(output),
                on_unmodelled=knobs.choice(self._knobs, knobs.UNMODELLED),
                overrides=tuple(rules.values()),
                libraries=(str(programs.lent_libraries(scratch)),),
                keep_tensors=keep_tensors,
            )
            words = [_with_example(word, scratch) for word in request.command]
            environment = dict.fromkeys(os.environ) | hook_environment(settings, variables, scratch)
            yield Command(programs.command_in(found, words), environment, given.cwd)

    def has_results(self) -> bool:
        return any(self.files.glob(_JOURNALS))

    def progress(self, line: str) -> Progress | None:
        return Progress("running the program")

    def conclude(self, exit_code: int | None, stopped: str | None) -> Outcome:
        from tilescope.readers.program.calls import ProgramRun

        if not self.ended_from_outside(exit_code, stopped):
            self._summary.exit_code = exit_code
            self._summary.failed_check = _failed_check(self.run.log_path) if exit_code else None
        if not self.has_results() and not exit_code:
            self._summary.warnings.append(_NO_CALLS)
        write_stored(self.files / FILE_NAME, self._summary)
        outcome = super().conclude(exit_code, stopped)
        report = self.run.final_report()
        calls = (report.part(ProgramRun) or ProgramRun()).calls
        status, message = outcome.status, outcome.message
        if status != Status.PASSED and calls and not (calls[-1].done or calls[-1].problems):
            message = f"{message} It was inside {calls[-1].form.op} at {calls[-1].source}."
        elif status != Status.PASSED and calls and (exit_code is None or exit_code < 0 or stopped):
            message = f"{message} Its last TT-NN call was {calls[-1].form.op} at {calls[-1].source}."
        return Outcome(status, message, outcome.figures, [*self._ignored, *self._idle_knobs()])

    def _idle_knobs(self) -> list[str]:
        from tilescope.readers.program.calls import ProgramRun
        from tilescope.readers.program.findings import idle_rules

        idle = idle_rules(self.run.final_report().part(ProgramRun) or ProgramRun(), self._summary)
        keys = [rule for rule in self._summary.rules if rule not in knobs.GLOBALS]
        return [name for name in idle if name in knobs.GLOBALS] + [KNOB] * bool(
            keys and set(keys) <= set(idle)
        )


def _doubts(found: install.Installation, asked: str | None) -> list[str]:
    warnings = []
    if found.version != install.VERSION:
        warnings.append(
            f"This is ttnn {found.version}, and Tilescope is tested with {install.VERSION} only. "
            "Its kernels and defaults may differ from what is modelled."
        )
    if asked and shutil.which(Path(asked).expanduser()) != str(found.python):
        warnings.append(f"{asked} lacks ttnn or torch, so the program ran in {found.python}.")
    return warnings


def _with_example(word: str, scratch: Path) -> str:
    """A bundled program is copied out, so that pytest writes nothing into the package."""
    if not word.startswith(_EXAMPLE):
        return word
    name, separator, test = word.removeprefix(_EXAMPLE).partition("::")
    if name not in (known := sorted(path.name for path in EXAMPLES.glob("*.py"))):
        listed = ", ".join(_EXAMPLE + each for each in known)
        raise InputError(f"There is no TT-NN program called {word}. The bundled ones are: {listed}.")
    (folder := scratch / "example").mkdir(exist_ok=True)
    (folder / "pytest.ini").touch()
    return f"{shutil.copy(EXAMPLES / name, folder)}{separator}{test}"


def _failed_check(log: Path) -> str | None:
    found = _FAILED_CHECK.search(without_colours(read_tail(log, _TAIL_BYTES)))
    return (found[1] or found[2]).removeprefix("AssertionError: ").strip()[:200] if found else None
