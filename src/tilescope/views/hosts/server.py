"""Serve the app. It can launch programs, so like Jupyter it wants loopback, a known origin and a token."""

from __future__ import annotations

import hmac
import logging
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import panel as pn
from bokeh.server.auth_provider import AuthProvider
from panel.io.resources import LOCAL_DIST
from panel.io.server import get_server
from panel.viewable import Viewable
from tornado.web import RequestHandler

from tilescope.errors import InputError
from tilescope.views.app import App
from tilescope.views.kit import theme
from tilescope.views.kit.browser_page import open_page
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
    bench: Workbench,
    *,
    address: str,
    port: int,
    token: str,
    origins: Sequence[str],
    on_ready: Callable[[], None],
) -> None:
    """Serve until interrupted. Every page shows the one workbench."""

    def page() -> Viewable:
        return open_page(bench, lambda: App(bench).root)

    allowed = [*(f"{host}:{port}" for host in (*_LOOPBACK, address)), *origins]
    try:
        server = bokeh_server({"/": page}, address, port, allowed, auth_provider=TokenAuth(token))
    except OSError as error:
        raise InputError(
            f"Cannot listen on {address}:{port} ({error.strerror}). Try another --port."
        ) from None
    except ValueError as error:
        raise InputError(f"{error}. Write --allow-origin as HOST:PORT, without http://.") from None
    server.start()
    on_ready()
    server.io_loop.start()
    raise KeyboardInterrupt  # Panel catches Ctrl-C, and stops the loop.


def bokeh_server(
    pages: Mapping[str, Callable[[], Viewable]], address: str, port: int, origins: list[str], **options: Any
) -> Any:
    """A server for this thread's event loop, which has yet to be started."""

    def dressed(page: Callable[[], Viewable]) -> Callable[[], Viewable]:
        def make() -> Viewable:
            pn.state.curdoc.template = theme.asset("page.html")
            # Panel sets this only as it sends the page. A browser that connects late, as over a slow tunnel,
            # is given a new session, whose stylesheets would then be asked of a CDN.
            pn.state.curdoc.template_variables["dist_url"] = LOCAL_DIST
            return page()

        return make

    # It warns of each frame that was on its way to a page as that was closed or reloaded.
    logging.getLogger("bokeh.server.views.ws").setLevel(logging.ERROR)
    return get_server(
        {path: dressed(page) for path, page in pages.items()},
        port,
        address,
        origins,
        title="Tilescope",
        location=False,
        # Unsigned, a session id could be made up by anyone who can reach the websocket.
        sign_sessions=True,
        secret_key=secrets.token_bytes(32),
        # Bokeh would copy these into the page, and behind Jupyter they hold its login and our token.
        include_headers=[],
        include_cookies=[],
        websocket_max_message_size=_MAX_MESSAGE_BYTES,
        session_token_expiration=3600,
        **options,
    )
