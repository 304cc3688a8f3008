"""`tilescope serve`."""

from __future__ import annotations

import contextlib
import os
import secrets
import socket
import webbrowser
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from tilescope.cli import common
from tilescope.errors import InputError

if TYPE_CHECKING:
    from tilescope.workbench import Workbench

_FIRST_PORT = 5006


def command(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Files, folders, a run or a bundle.")
    ] = None,
    compile_: common.WhichCompile = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help=f"The first free one from {_FIRST_PORT} if left out.")
    ] = None,
    address: Annotated[str, typer.Option(help="Anything but loopback exposes the app.")] = "127.0.0.1",
    token: Annotated[str | None, typer.Option(envvar="TILESCOPE_TOKEN", help="Random if left out.")] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST:PORT", help="Another address that the browser reaches the app by."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the app in a web browser.")] = True,
) -> None:
    """Serve the workbench in a web browser."""
    from tilescope.workbench import Workbench
    from tilescope.workbench.session_file import SessionFile

    bench = Workbench()
    show_paths = _read(bench, paths, compile_) if paths else None
    secret = token or secrets.token_urlsafe(24)
    os.environ.pop("TILESCOPE_TOKEN", None)  # Users' commands have no business with it.

    port = port or _free_port(address, [0] if port == 0 else range(_FIRST_PORT, _FIRST_PORT + 50))

    def announce() -> None:
        url = f"http://{address}:{port}/?token={secret}"
        common.out.print(f"Tilescope is at {url}\nPress Ctrl-C to stop.")
        if not (paths or has_resumed or bench.store.ids()):
            bench.start()  # So that the first screen shows a result.
        if browser and common.has_display():
            webbrowser.open(url)

    from tilescope.views.hosts.server import serve

    session = SessionFile(bench)
    has_resumed = session.resume(with_screen=show_paths is None)
    if show_paths:
        show_paths()
    with session.kept_up(), contextlib.closing(bench):
        serve(bench, address=address, port=port, token=secret, origins=allow_origin or (), on_ready=announce)


def _read(bench: Workbench, paths: Sequence[str], which: str | None) -> Callable[[], None]:
    """Read now, so that damage is told here and not in the browser. Returns what puts them on show."""
    from tilescope.runs.opening import find_run

    if len(paths) == 1 and (run := find_run(paths[0], bench.store)):
        _ = run.report
        if which is not None:
            return bench.load(run.folder, compile=which)
        return lambda: bench.take_up(run)
    return bench.load(*paths) if which is None else bench.load(*paths, compile=which)


def _free_port(address: str, candidates: Sequence[int]) -> int:
    for port in candidates:
        with contextlib.suppress(OSError), socket.create_server((address, port)) as probe:
            return int(probe.getsockname()[1])
    raise InputError(f"No free port was found on {address}. Check --address, or give a --port.")
