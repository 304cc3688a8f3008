"""The state that every view shares: what to run, the knobs, the run on show, and the selection."""

from __future__ import annotations

import contextlib
import os
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd
import param

from tilescope import torch_export
from tilescope.errors import InputError, SetupError, TilescopeError
from tilescope.knobs import Catalogue, Settings, combine, inherited
from tilescope.reports.model import Report
from tilescope.reports.opening import resolve
from tilescope.runs import Job, Request, Run, Store, Worker, launch, open_paths, toolchains, trust
from tilescope.runs.bundle import Bundle, Selection, export_bundle, is_bundle, open_bundle
from tilescope.runs.opening import as_run
from tilescope.runs.request import DEFAULT_MIN_PCC, GOLDEN
from tilescope.runs.worker import Tensors
from tilescope.sharing.folder import Shared, write_folder

DEFAULT_MODEL = "example:encoder"
_REQUEST_FIELDS = ("shapes", "inputs", "min_pcc", "timeout_s", "python", "cwd")


class Workbench(param.Parameterized):
    """Set knobs, run, and look at the result. Views of one workbench stay in step with it and each other.

    `model` is an ONNX file, `hf:OWNER/REPO`, `example:NAME`, or a `torch.nn.Module` with sample `inputs`.
    Give `command` instead to run a real toolchain.
    """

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
    error = param.String("", doc="Why the last thing asked of the app could not be done.")
    current = param.Parameter(None, doc="The Run on show; None while opened files are.")
    baseline = param.Parameter(None, doc="The Run that changes are shown against.")
    pinned = param.Boolean(False, doc="Keep the baseline, rather than moving it to the previous run.")
    report = param.Parameter(None, doc="The Report on show.")
    paths = param.List([], doc="The files on show, if they were opened rather than run.")
    choices = param.Dict({}, doc="What their readers were told.")

    tab = param.String("Op perf")
    colour_by = param.String("op")
    search_page = param.Selector(objects=["Advice", "Sweep", "Bisect", "Tune"], doc="Of the Search tab.")
    op = param.String(None, allow_None=True)
    core = param.Parameter(None, doc="Logical (x, y): column, then row.")
    epoch = param.Integer(None, allow_None=True)
    device = param.Integer(None, allow_None=True)
    dump = param.Integer(None, allow_None=True)

    def __init__(
        self,
        model: Any = None,
        *,
        command: str | Sequence[str] | None = None,
        knobs: Mapping[str, Any] | None = None,
        inputs: Any = None,
        home: str | os.PathLike[str] | None = None,
        **params: Any,
    ) -> None:
        self.store = Store(home)
        self.worker = Worker()
        self.dispatch: Callable[[Callable[[], None]], None] = lambda change: change()
        """How a background thread gets a change made. An app replaces it with its event loop's."""
        if torch_export.is_module(model):
            model, inputs = torch_export.export_module(model, inputs, self.store.new_folder("models"))
        elif isinstance(inputs, Mapping):
            inputs = self.store.keep_arrays(inputs)
        if command is not None:
            params["target"] = command if isinstance(command, str) else shlex.join(map(str, command))
            asked = Request(command=_split(params["target"]), knobs=Settings(knobs or {}))
            params["toolchain"] = toolchains.choose(asked.replace(toolchain=params.get("toolchain"))).name
        elif model is not None:
            params["target"] = os.fspath(model)
        params.update({name: os.fspath(params[name]) for name in ("python", "cwd") if params.get(name)})
        super().__init__(report=Report(), inputs=inputs and os.fspath(inputs), **params)
        self._kept: dict[str, tuple[str, Settings]] = {}
        self._unapproved: dict[str, Request] = {}
        self._quiet = False
        self.knobs = combine(self.preset, knobs or {}, self.catalogues)

    def __repr__(self) -> str:
        return f"<Workbench: {self.target}>"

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
                return Request(command=_split(self.target), python=self.python, cwd=self.cwd).interpreter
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
            command=() if golden else _split(self.target),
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
                began = time.monotonic()
                report = job.run.report
                # The last result stays up until the new one has something to put in its place.
                if report is not shown and (len(report.cores) or job.run.request.command):
                    show(shown := report)
                    pause_s = max(0.5, 4 * (time.monotonic() - began))
            if job.result().status != "cancelled" or shown is not None:
                show(job.run.report)
        except TilescopeError as error:
            message = str(error)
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

    # What is on show

    @property
    def runs(self) -> list[Run]:
        return self.store.runs()

    @property
    def ops(self) -> pd.DataFrame:
        return self.report.ops

    @property
    def has_baseline(self) -> bool:
        """A change is worth showing between runs of the same thing, or when the baseline was chosen."""
        run, baseline = self.current, self.baseline
        if baseline is None or baseline == run:
            return False
        return bool(self.pinned or (run and run.request.title == baseline.request.title))

    @classmethod
    def showing(cls, subject: Workbench | Run | Report | str | os.PathLike[str] | None) -> Workbench:
        """The workbench itself, or a new one with this run, report or path on show."""
        bench = subject if isinstance(subject, Workbench) else cls()
        if isinstance(subject, Run):
            bench.show_run(subject)
            bench.adopt(subject)
        elif isinstance(subject, Report):
            bench.show_report(subject)
        elif isinstance(subject, str | os.PathLike):
            bench.open(subject)
        return bench

    def show_run(self, run: Run | str | int) -> None:
        """Put a stored run on show. The knobs stay as they are; `adopt` takes the run's."""
        run = run if isinstance(run, Run) else self.store.get(run)
        self._show(run.report, run)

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

    def open(self, *paths: str | os.PathLike[str], **choices: Any) -> Report:
        """Put files, folders, a run's folder or a bundle on show. Nothing is run."""
        self.load(*paths, **choices)()
        return self.report

    def load(self, *paths: str | os.PathLike[str], **choices: Any) -> Callable[[], None]:
        """The slow half of `open`, which may be done on any thread. Returns the quick half."""
        if len(paths) != 1 or not is_bundle(Path(paths[0]).expanduser()):
            report = open_paths(*paths, **choices)
            choices.pop("progress", None)
            return lambda: self.show_report(report, paths, choices)
        return self.load_bundle(open_bundle(paths[0], self.store))

    def load_bundle(self, bundle: Bundle) -> Callable[[], None]:
        report = open_paths(*bundle.paths, **bundle.choices) if bundle.paths else bundle.runs[-1].report

        def show() -> None:
            runs = list(bundle.runs)
            if bundle.paths:
                self.show_report(report, bundle.paths, bundle.choices)
            else:
                self.show_run(runs[-1])
                if runs[-1].request.toolchain in toolchains.registered():
                    self.adopt(runs[-1])
                runs.pop()
            self.baseline = runs[-1] if runs else None
            self.param.update({name: v for name, v in vars(bundle.selection).items() if v is not None})

        return show

    def export(
        self, path: str | os.PathLike[str], *, with_model: bool = False, runs: Sequence[Run] = ()
    ) -> list[str]:
        """Save what is on show and its baseline (or these runs) with the selection. Returns warnings."""
        return export_bundle(self._bundle(runs), path, with_model=with_model)

    def share(
        self,
        folder: str | os.PathLike[str],
        *,
        with_model: bool = False,
        force: bool = False,
        runs: Sequence[Run] = (),
    ) -> Shared:
        """Write that bundle, a notebook that reopens it and `binder/` into a folder that is ready to push."""
        return write_folder(self._bundle(runs), folder, with_model=with_model, force=force)

    def _bundle(self, runs: Sequence[Run]) -> Bundle:
        if self.current is None and not self.paths:
            raise InputError("There is nothing to export. Run something, or open files by path or upload.")
        shown = [run for run in dict.fromkeys([self.baseline, self.current]) if run and self.current]
        selection = Selection(**{item.name: getattr(self, item.name) for item in fields(Selection)})
        paths = [] if self.current else [resolve(each) for each in self.paths]
        return Bundle(runs or shown, paths, self.choices, selection)

    def show_report(
        self,
        report: Report,
        paths: Sequence[str | os.PathLike[str]] = (),
        choices: Mapping[str, Any] | None = None,
    ) -> None:
        """Put on show what was read elsewhere, from these paths with these choices."""
        self._show(report, as_run(*paths), [os.fspath(path) for path in paths], dict(choices or {}))

    def _show(
        self, report: Report, run: Run | None, paths: Sequence[str] = (), choices: object = None
    ) -> None:
        changes: dict[str, Any] = {"paths": list(paths), "choices": choices or {}, "error": ""}
        previous = self.current
        moved_on = previous is not None and previous != run and not self.pinned
        if moved_on and previous.status not in ("running", "cancelled", "interrupted"):
            changes["baseline"] = previous
        if self.op is not None and (report.ops["name"] == self.op).any():
            changes.update(_locate(report, self.op, self.core))
        else:
            changes.update(_first_place(report), op=None)
            if run != previous or changes["paths"] != self.paths:
                changes.update(core=None, dump=None)
            elif (report.cores["epoch"] == self.epoch).any():
                changes.update(epoch=self.epoch, device=self.device)
        self.param.update(report=report, current=run, **changes)

    # Selection

    def select(self, op: str | None = None, *, core: tuple[int, int] | None = None) -> None:
        """Select an op and go to its epoch, or select a core of the epoch on show and the op on it."""
        if op is None and core is not None:
            here = self.cores_on_show()
            names = here.loc[(here["x"] == core[0]) & (here["y"] == core[1]), "op"]
            op = self.op if (names == self.op).any() else next(iter(names), None)
            self.param.update(op=op, core=tuple(core))
        elif op is None:
            self.param.update(op=None, core=None)
        elif (self.ops["name"] == op).any():
            self.param.update(op=op, **_locate(self.report, op, core))
        else:
            raise InputError(f"There is no op called {op!r}. The names are in `ops['name']`.")

    def cores_on_show(self) -> pd.DataFrame:
        """The core table's rows for the selected epoch and chip; with no epochs, the selected op's."""
        cores = self.report.cores
        if self.epoch is None:
            cores = cores[cores["op"] == self.op]
            return cores[cores["device"] == self.device] if (cores["device"] == self.device).any() else cores
        on_chip = cores["device"].isna() if self.device is None else cores["device"] == self.device
        return cores[(cores["epoch"] == self.epoch) & on_chip]

    @param.depends("op", watch=True)
    def _go_to_op(self) -> None:
        here = self.cores_on_show()
        if self.op is not None and not (here["op"] == self.op).any():
            self.param.update(_locate(self.report, self.op, self.core))


def _locate(report: Report, op: str, core: tuple[int, int] | None) -> dict[str, Any]:
    """The epoch and chip of an op, and `core` if the op is on it."""
    cores = report.cores[report.cores["op"] == op]
    if cores.empty:
        return {"core": None, **({} if report.cores["epoch"].notna().any() else _place(cores))}
    on_it = core is not None and ((cores["x"] == core[0]) & (cores["y"] == core[1])).any()
    return {**_place(cores), "core": core if on_it else None}


def _first_place(report: Report) -> dict[str, Any]:
    epochs = report.cores["epoch"].dropna()
    return _place(report.cores.loc[epochs.index[epochs == epochs.min()]].sort_values("device"))


def _place(cores: pd.DataFrame) -> dict[str, Any]:
    first = {name: next(iter(cores[name]), None) for name in ("epoch", "device")}
    return {name: None if pd.isna(value) else int(value) for name, value in first.items()}


def _split(command: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command))
    except ValueError as error:
        raise InputError(f"The command cannot be split into words ({error}). Check its quotes.") from None
