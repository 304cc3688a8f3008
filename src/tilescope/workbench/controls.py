"""What to run and under which knobs, and running it so that its results go on show."""

from __future__ import annotations

import contextlib
import os
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import param

from tilescope.errors import InputError, SetupError, TilescopeError
from tilescope.knobs import Catalogue, Settings, combine, inherited
from tilescope.reports.model import Report
from tilescope.runs import Job, Request, Run, Store, Worker, launch, toolchains, trust
from tilescope.runs.request import DEFAULT_MIN_PCC, GOLDEN
from tilescope.runs.run import FILES
from tilescope.runs.worker import Tensors
from tilescope.workbench.display import Display

DEFAULT_MODEL = "example:encoder"
_REQUEST_FIELDS = ("shapes", "inputs", "min_pcc", "timeout_s", "python", "cwd")


class Controls(Display):
    toolchain = param.String(GOLDEN)
    target = param.String(DEFAULT_MODEL, doc="The model, or for a real toolchain the command line.")
    knobs = param.ClassSelector(class_=Settings, default=Settings(), doc="The preset's knobs and yours.")
    shapes = param.Dict({})
    inputs = param.String(None, allow_None=True)
    min_pcc = param.Number(DEFAULT_MIN_PCC, bounds=(-1, 1))
    timeout_s = param.Number(None, allow_None=True)
    python = param.String(None, allow_None=True)
    cwd = param.String(None, allow_None=True)
    run_on_change = param.Boolean(
        False, doc="Compile whenever a knob changes, superseding a running compile."
    )

    job = param.Parameter(None, doc="The Job in progress.")
    search = param.Parameter(None, doc="The sweep, bisection, tune or check of advice that was started last.")

    def __init__(self, store: Store, **params: Any) -> None:
        super().__init__(store, **params)
        self.worker = Worker()
        self.dispatch: Callable[[Callable[[], None]], None] = lambda change: change()
        """How a background thread gets a change made. An app replaces it with its event loop's."""
        self._kept: dict[str, tuple[str, Settings]] = {}
        self._unapproved: dict[str, Request] = {}
        self._quiet = False

    # Knobs

    @property
    def preset(self) -> Settings:
        return toolchains.get(self.toolchain).preset

    @property
    def catalogues(self) -> Sequence[Catalogue]:
        return toolchains.get(self.toolchain).catalogues(self.interpreter)

    @property
    def interpreter(self) -> str | None:
        """Whose install the knobs describe. Asking may start it, so someone else's command has no say."""
        if self.toolchain != GOLDEN and self.toolchain not in self._unapproved:
            with contextlib.suppress(InputError):
                return Request(
                    command=split_command(self.target), python=self.python, cwd=self.cwd
                ).interpreter
        return self.python or None

    @property
    def inherited(self) -> Settings:
        """Knobs set in the shell that started Tilescope. A command sees them; the golden device does not."""
        return Settings() if self.toolchain == GOLDEN else inherited(os.environ, self.catalogues)

    def set(self, changes: Mapping[str, Any] | None = None, /, **knobs: Any) -> None:
        """Change knobs for all later runs. None unsets one, and False switches one off the right way."""
        self.knobs = combine(self.knobs, {**(changes or {}), **knobs}, self.catalogues)

    def reset(self, *names: str) -> None:
        """Put these knobs, or all of them, back to the preset."""
        kept = {name: value for name, value in self.knobs.items() if names and name not in names}
        self.knobs = combine(self.preset, kept, self.catalogues)

    def use(self, toolchain: str) -> None:
        """Change toolchain. Each keeps its own target and knobs."""
        self._kept[self.toolchain] = self.target, self.knobs
        fresh = DEFAULT_MODEL if toolchain == GOLDEN else "", toolchains.get(toolchain).preset
        target, knobs = self._kept.get(toolchain, fresh)
        with self.without_running():
            self.param.update(toolchain=toolchain, target=target, knobs=knobs)

    # Running

    def request(self, changes: Mapping[str, Any] | None = None) -> Request:
        """What a run would be asked now, with some knobs changed."""
        if concerns := self.concerns:
            listed = "".join(f"\n  {line}" for line in concerns)
            raise InputError(
                f"This comes from someone else's run:{listed}\nApprove it first: `bench.approve()`."
            )
        return self._request(changes or {})

    def _request(self, changes: Mapping[str, Any]) -> Request:
        golden = self.toolchain == GOLDEN
        return Request(
            model=self.target.strip() if golden else None,
            command=() if golden else split_command(self.target),
            toolchain=self.toolchain,
            knobs=combine(self.knobs, changes, self.catalogues),
            **{name: getattr(self, name) for name in _REQUEST_FIELDS},
        )

    def run(self, changes: Mapping[str, Any] | None = None, /, **knobs: Any) -> Run:
        """Run, wait, and put the result on show. Knobs given here hold for this run only."""
        job = self._launch({**(changes or {}), **knobs})
        try:
            self.show_run(job.result())
        finally:
            self.job = None
        return job.run

    def start(self, changes: Mapping[str, Any] | None = None, /, **knobs: Any) -> Job:
        """Run without waiting. Results go on show as they arrive."""
        job = self._launch({**(changes or {}), **knobs})
        threading.Thread(target=self._follow, args=(job,), daemon=True).start()
        return job

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def close(self) -> None:
        """End the run and the search in progress, and the warm golden device."""
        if self.search is not None:
            self.search.cancel()
            self.search.wait()
        job = self.job
        if job is not None:
            job.cancel()
            job.wait()
        self.worker.close()

    def tensors(self, op: str | None = None) -> Tensors:
        """The device's and the reference's output of an op of the run on show, by default the selected."""
        op = op or self.op
        if self.current is None or op is None:
            raise InputError("Compile on the golden device, then select an op or give its name.")
        return self.worker.tensors(self.current, op)

    def _launch(self, changes: Mapping[str, Any]) -> Job:
        request = self.request(changes)
        if request.command and self.search and not self.search.done and self.search.request.command:
            raise InputError("A search is still running commands. Wait for it, or cancel it first.")
        if self.job is not None and not self.job.done:
            if self.job.run.request.command:
                raise InputError("A command is still running. Wait for it, or cancel it first.")
            self.job.cancel(keep_worker=True)
        job = launch(request, self.store, self.worker)
        self.param.update(job=job, error="")
        return job

    def _follow(self, job: Job) -> None:
        def tell(change: Callable[[], None]) -> None:
            self.dispatch(lambda: change() if self.job is job else None)

        def show(report: Report) -> None:
            tell(lambda: self._show(report, job.run))

        shown, pause_s = None, 0.02
        try:
            while not job.wait(pause_s):
                # The last result stays up until there is a new placement. Its netlist is written last.
                if job.run.request.model and not any((job.run.folder / FILES).glob("[!.]*_netlist.yaml")):
                    continue
                began = time.monotonic()
                if (report := job.run.report) is not shown:
                    show(shown := report)
                    pause_s = max(0.5, 4 * (time.monotonic() - began))
            if job.result().status != "cancelled" or shown is not None:
                show(job.run.report)
        except TilescopeError as error:
            message = f"Run {job.run.id} failed: {error}"
            tell(lambda: self.param.update(error=message))
        finally:
            tell(lambda: self.param.update(job=None))

    @param.depends("knobs", watch=True)
    def _rerun(self) -> None:
        if self.run_on_change and self.toolchain == GOLDEN and not self._quiet:
            self.start()

    @contextlib.contextmanager
    def without_running(self) -> Iterator[None]:
        """Knobs changed in this block start no run, even under `run_on_change`."""
        self._quiet = True
        try:
            yield
        finally:
            self._quiet = False

    # Someone else's run

    def adopt(self, run: Run) -> None:
        """Take over a run's target, knobs and options. Someone else's command then waits for `approve`."""
        request = trust.request_of(run, self.store)
        self.use(toolchains.choose(request).name)
        if not self.store.made(run):
            self._unapproved[self.toolchain] = request
        options = {name: getattr(request, name) for name in _REQUEST_FIELDS}
        with self.without_running():
            self.param.update(target=request.title, **options)
            try:
                self.knobs = combine(self.preset, request.knobs, self.catalogues)
            except SetupError:  # A run can be looked at where its toolchain is not installed.
                self.knobs = request.knobs

    @property
    def concerns(self) -> list[str]:
        """What was adopted from someone else's run, is still in force, and can run code."""
        if self.toolchain not in self._unapproved:
            return []
        theirs = trust.concerns(self._unapproved[self.toolchain])
        return [line for line in trust.concerns(self._request({})) if line in theirs]

    def approve(self) -> None:
        """Agree to run the `concerns`."""
        self._unapproved.pop(self.toolchain, None)


def split_command(command: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command))
    except ValueError as error:
        raise InputError(f"The command cannot be split into words ({error}). Check its quotes.") from None
