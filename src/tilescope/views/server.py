"""Serve the app. It can launch programs, so like Jupyter it wants loopback, a known origin and a token."""

from __future__ import annotations

import contextlib
import hmac
import itertools
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import panel as pn
from bokeh.server.auth_provider import AuthProvider
from panel.io.resources import LOCAL_DIST
from panel.io.server import get_server
from tornado.web import RequestHandler

from tilescope.errors import InputError
from tilescope.reports.model import Report
from tilescope.runs import Run, Store, toolchains
from tilescope.runs.bundle import Bundle
from tilescope.views import theme
from tilescope.views.app import App
from tilescope.workbench import Workbench

_LOOPBACK = ("localhost", "127.0.0.1")
_MAX_MESSAGE_BYTES = 64 * 2**20


class TokenAuth(AuthProvider):
    """The token comes in the address or an Authorization header, and is then remembered in a cookie."""

    def __init__(self, token: str) -> None:
        self._token = token
        super().__init__()

    @property
    def get_user(self) -> Callable[[RequestHandler], str | None]:
        return self._user

    @property
    def login_url(self) -> str:
        return "/login"

    @property
    def login_handler(self) -> type[RequestHandler]:
        return _Refusal

    def _user(self, handler: RequestHandler) -> str | None:
        # Cookies ignore the port, so each server names its own.
        cookie = f"tilescope-{handler.request.host.rpartition(':')[2]}"
        offered = (
            handler.get_query_argument("token", ""),
            handler.request.headers.get("Authorization", "").removeprefix("token "),
            handler.get_cookie(cookie, ""),
        )
        if not any(hmac.compare_digest(each.encode(), self._token.encode()) for each in offered):
            return None
        if offered[0]:
            handler.set_cookie(cookie, self._token, httponly=True, samesite="Strict")
        return "user"


class _Refusal(RequestHandler):
    def get(self) -> None:
        self.set_status(403)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write("Tilescope needs its token. Open the whole address that `tilescope serve` printed.\n")


def serve(
    opened: tuple[Report, Sequence[str]] | Bundle | Run | None,
    *,
    address: str,
    port: int,
    token: str,
    origins: Sequence[str],
    on_ready: Callable[[], None],
) -> None:
    """Serve until interrupted. Each browser tab gets a workbench of its own over the one run store."""
    benches: set[Workbench] = set()

    def session() -> pn.viewable.Viewable:
        bench = Workbench.showing(opened if isinstance(opened, Run) else None)
        benches.add(bench)

        def leave(context: object) -> None:
            benches.discard(bench)
            threading.Thread(target=_release, args=(bench,), daemon=True).start()

        pn.state.on_session_destroyed(leave)
        pn.state.curdoc.template = theme.asset("page.html")
        # Panel sets this only as it sends the page. A browser that connects late, as over a slow tunnel,
        # is given a new session, whose stylesheets would then be asked of a CDN.
        pn.state.curdoc.template_variables["dist_url"] = LOCAL_DIST
        app = App(bench)
        if isinstance(opened, Bundle):
            bench.load_bundle(opened)()
        elif isinstance(opened, tuple):
            bench.show_report(*opened)
        elif opened is None:
            pn.state.onload(lambda: _welcome(app))
        return app.root

    pn.extension("tabulator")
    options: dict[str, Any] = {
        "auth_provider": TokenAuth(token),
        # Unsigned, a session id could be made up by anyone who can reach the websocket.
        "sign_sessions": True,
        "secret_key": secrets.token_bytes(32),
        # Bokeh would copy these into the page, and behind Jupyter they hold its login and our token.
        "include_headers": [],
        "include_cookies": [],
        "websocket_max_message_size": _MAX_MESSAGE_BYTES,
        "session_token_expiration": 3600,
    }
    allowed = [*(f"{host}:{port}" for host in (*_LOOPBACK, address)), *origins]
    try:
        server = get_server({"/": session}, port, address, allowed, title="Tilescope", **options)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {address}:{port} ({error.strerror}). Try another --port."
        ) from None
    except ValueError as error:
        raise InputError(f"{error}. Write --allow-origin as HOST:PORT, without http://.") from None
    server.start()
    on_ready()
    try:
        server.io_loop.start()
    finally:
        for bench in list(benches):
            bench.close()


def _welcome(app: App) -> None:
    """Go on from the last run, or compile the bundled example, so that the first screen shows a result."""
    bench = app.bench

    def resume(runs: list[Run]) -> None:
        if bench.job is not None or bench.current is not None or bench.paths:
            return
        if not runs:
            bench.start()
            return
        bench.adopt(runs[0])
        bench.show_run(runs[0])
        bench.baseline = next(iter(runs[1:]), None)

    app.background(lambda: list(itertools.islice(_recent_results(bench.store), 2)), resume)


def _recent_results(store: Store) -> Iterator[Run]:
    """Newest first."""
    for run in reversed(store.runs()[-5:]):
        with contextlib.suppress(InputError):
            known = run.request.toolchain in toolchains.registered()
            if known and run.status != "running" and not run.report.ops.empty:
                yield run


def _release(bench: Workbench) -> None:
    """A closed tab lets its run finish, then frees the golden device's memory."""
    if (job := bench.job) is not None:
        job.wait()
    bench.close()
