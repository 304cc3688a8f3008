"""The served app's session, kept in the store so that it outlasts the server."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from tilescope.errors import InputError, TilescopeError
from tilescope.io.stored import StoredFormat, write_stored
from tilescope.knobs import Settings
from tilescope.model.status import Status
from tilescope.runs import Request, Run, toolchains
from tilescope.search import saved
from tilescope.watcher import Thresholds
from tilescope.workbench import Workbench
from tilescope.workbench.display import Opened
from tilescope.workbench.selection import SELECTED, fitted
from tilescope.workbench.sidebar import OPTIONS

FORMAT = 1
NAME = "session.json"
_PAUSE_S = 0.25
_RECENT_RUNS = 5


class _Sidebar(Struct):
    toolchain: str
    targets: dict[str, tuple[str, dict[str, str | None]]]
    """By toolchain: the model or command, and the knobs."""
    unapproved: dict[str, dict[str, Any]]
    """By toolchain: someone else's request that was adopted, and has yet to be agreed to."""
    run_on_change: bool
    shapes: dict[str, tuple[int, ...]]
    inputs: str | None
    min_pcc: float
    timeout_s: float | None
    python: str | None
    cwd: str | None
    text: str | None = None
    images: str | None = None


class _Files(Struct):
    paths: list[str]
    choices: dict[str, Any]


class _Screen(Struct):
    run: str | None
    """The folder of the run on show, or else `files` are."""
    files: _Files | None
    baseline: str | None
    pinned: bool
    tab: str
    colour_by: str
    op: str | None
    core: tuple[int, int] | None
    epoch: int | None
    device: int | None
    dump: int | None
    unticked: list[str] = []


class _Session(Struct):
    format: int
    store: str
    """The store's mark. A session that was copied here names commands that this user never typed."""
    newest_run: int
    sidebar: _Sidebar
    screen: _Screen
    opened: list[_Files]
    thresholds: Thresholds
    searches: list[saved.Saved]
    """The one that was started last comes last."""


class SessionFile:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._path = bench, bench.store.root / NAME
        self._written: _Session | None = None
        self._searches: dict[str, tuple[object, saved.Saved]] = {}
        """By kind, the last search that ended."""
        self._complaints: list[str] = []

    def resume(self, *, with_screen: bool = True) -> bool:
        """Take up the saved session, or else the store's last result. Returns whether there was a session.

        What cannot be taken up is told on the banner.
        """
        bench, session = self._bench, self._read()
        if session is not None:
            self._restore_sidebar(session.sidebar)
            bench.thresholds = session.thresholds
            bench.opened = [Opened(tuple(files.paths), files.choices) for files in session.opened]
            self._restore_searches(session.searches)
        if session is not None and with_screen:
            with self._telling("What was on show cannot be opened again"):
                self._restore_screen(session.screen)
        if with_screen and (results := _recent_results(bench)):
            self._go_on_from(results, session)
        if self._complaints:
            bench.error = " ".join(self._complaints)
        return session is not None

    @contextlib.contextmanager
    def kept_up(self) -> Iterator[None]:
        """Write the session whenever it changes, and once more at the end."""
        stop = threading.Event()

        def keep_up() -> None:
            while not stop.wait(_PAUSE_S):
                self.write()

        thread = threading.Thread(target=keep_up, name="tilescope session", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self.write()

    def write(self) -> None:
        """A session that cannot be written is told of once, and tried again at its next change."""
        before = self._written
        try:
            (self._bench.store.root / "runs").mkdir(parents=True, exist_ok=True)
            self._written = self._snapshot()
            if self._written != before:
                write_stored(self._path, self._written)
        except OSError as error:
            message = f"The session cannot be saved in {self._path.parent}: {error.strerror}."
            if message not in self._complaints:
                self._complaints.append(message)
                self._bench.error = f"{message} It lasts until the server stops."

    # Saving

    def _snapshot(self) -> _Session:
        bench = self._bench
        for kind, search in list(bench.searches.items()):
            if search.done and self._searches.get(kind, [None])[0] is not search:
                self._searches.pop(kind, None)
                self._searches[kind] = search, saved.save(search)
        newest_run = int(next(reversed(bench.store.ids()), 0))
        with bench.lock:
            on_show = bench.subject if isinstance(bench.subject, Opened) and bench.paths else None
            screen = _Screen(
                run=bench.current and str(bench.current.folder),
                files=_files(on_show) if on_show else None,
                baseline=bench.baseline and str(bench.baseline.folder),
                unticked=sorted(str(run.folder) for run in bench.unticked),
                **{name: getattr(bench, name) for name in ("pinned", "tab", "colour_by")},
                **{name: _plain(getattr(bench, name)) for name in SELECTED},
            )
            sidebar = _Sidebar(
                toolchain=bench.toolchain,
                targets={name: (target, dict(knobs)) for name, (target, knobs) in bench.targets().items()},
                unapproved={name: request.to_json() for name, request in bench.unapproved.items()},
                **{name: getattr(bench, name) for name in ("run_on_change", *OPTIONS)},
            )
            opened = [_files(each) for each in bench.opened if each.paths]
        searches = [search for _, search in self._searches.values()]
        return _Session(
            FORMAT, bench.store.mark, newest_run, sidebar, screen, opened, bench.thresholds, searches
        )

    # Restoring

    def _read(self) -> _Session | None:
        if not self._path.exists():
            return None
        try:
            session = StoredFormat(_Session, "a Tilescope session", newest=FORMAT).read(self._path)
            if not (self._path.with_name("runs").is_dir() and session.store == self._bench.store.mark):
                raise InputError("was saved in another store, and may name commands.", path=self._path)
        except InputError as error:
            aside = self._path.with_name("session.unread.json")
            with contextlib.suppress(OSError):
                self._path.replace(aside)
            self._complaints.append(f"{error} It is now {aside.name}, and a new session was started.")
            return None
        return session

    @contextlib.contextmanager
    def _telling(self, loss: str) -> Iterator[None]:
        try:
            yield
        except TilescopeError as error:
            self._complaints.append(f"{loss}. {error}")

    def _restore_sidebar(self, sidebar: _Sidebar) -> None:
        bench = self._bench
        bench.unapproved.update({name: Request.from_json(each) for name, each in sidebar.unapproved.items()})
        bench.keep_targets({name: (text, Settings(knobs)) for name, (text, knobs) in sidebar.targets.items()})
        with self._telling("The toolchain that was in use cannot be taken up"):
            bench.use(sidebar.toolchain)
        bench.param.update({name: getattr(sidebar, name) for name in ("run_on_change", *OPTIONS)})

    def _restore_searches(self, searches: list[saved.Saved]) -> None:
        for each in searches:
            with self._telling("The results of a search cannot be shown again"):
                search = self._bench.search = saved.restore(each, self._bench)
                self._searches[search.kind] = search, each

    def _restore_screen(self, screen: _Screen) -> None:
        bench = self._bench
        bench.unticked = frozenset(Run(folder) for folder in screen.unticked if Path(folder).is_dir())
        if screen.files:
            bench.open(*screen.files.paths, **screen.files.choices)
        elif screen.run and (run := Run(screen.run)).exists:
            bench.show_run(run)
        else:
            return
        baseline = Run(screen.baseline) if screen.baseline and Path(screen.baseline).is_dir() else None
        selection = fitted(bench.report, {name: getattr(screen, name) for name in SELECTED})
        pinned = screen.pinned and baseline is not None
        bench.param.update(baseline=baseline, pinned=pinned, tab=screen.tab, colour_by=screen.colour_by)
        bench.param.update(selection)

    def _go_on_from(self, results: list[Run], session: _Session | None) -> None:
        """Show the newest result if it was made since, as on the command line. Knobs not yet run are kept."""
        bench, newest = self._bench, results[0]
        if session is not None and bench.has_subject and int(newest.id) <= session.newest_run:
            return
        if session is None or (bench.current and not bench.differs_from(bench.current)):
            bench.adopt(newest)
        bench.show_run(newest)
        if not bench.pinned:
            bench.baseline = next(iter(results[1:]), None)


def _recent_results(bench: Workbench) -> list[Run]:
    """The last two runs that have ops to show, newest first."""
    results: list[Run] = []
    for run in reversed(bench.store.runs()[-_RECENT_RUNS:]):
        with contextlib.suppress(InputError):
            is_known = run.request.toolchain in toolchains.registered()
            if len(results) < 2 and is_known and run.status != Status.RUNNING and not run.report.ops.empty:
                results.append(run)
    return results


def _files(opened: Opened) -> _Files:
    """The next server may be started in another folder."""
    paths = [
        path if path.startswith("example:") else str(Path(path).expanduser().absolute())
        for path in opened.paths
    ]
    return _Files(paths, dict(opened.choices))


def _plain(value: Any) -> Any:
    """A selection may hold NumPy's integers."""
    if isinstance(value, tuple):
        return tuple(map(int, value))
    return value if value is None or isinstance(value, str) else int(value)
