"""The server that runs in a notebook's kernel, on a thread, so that the app answers while a cell is busy.

It listens on loopback, and serves the app only under a path that cannot be guessed. A notebook is saved with
its outputs, so they never hold that path: they hold a ticket, which the browser exchanges for it once.
"""

from __future__ import annotations

import asyncio
import functools
import logging
import secrets
import threading
import time
from concurrent.futures import Future
from typing import Any

import panel as pn
from panel.viewable import Viewable
from tornado.web import RequestHandler

from tilescope.views.app import App, single_view
from tilescope.views.hosts.server import bokeh_server
from tilescope.views.kit.browser_page import open_page
from tilescope.workbench import Workbench

_TICKET_LIFE_S = 3600


class KernelServer:
    def __init__(self) -> None:
        self.name = secrets.token_hex(8)
        """Tells this server from an earlier one on the same port. It is no secret."""
        self._path = secrets.token_urlsafe(24)
        self._tickets: dict[str, float] = {}
        self._shown: list[tuple[Workbench, str | None]] = []
        listening: Future[int] = Future()
        threading.Thread(
            target=lambda: asyncio.run(self._serve(listening)), name="tilescope", daemon=True
        ).start()
        self.port = listening.result()

    def add(self, bench: Workbench, view: str | None) -> int:
        """The number under which this view of this workbench is served."""
        if (bench, view) not in self._shown:
            self._shown.append((bench, view))
        return self._shown.index((bench, view))

    def new_ticket(self) -> str:
        ticket = secrets.token_urlsafe(24)
        self._tickets[ticket] = time.monotonic() + _TICKET_LIFE_S
        return ticket

    def redeem(self, ticket: str) -> str | None:
        return self._path if self._tickets.pop(ticket, 0) > time.monotonic() else None

    async def _serve(self, listening: Future[int]) -> None:
        # It would warn, in the notebook, that any origin is allowed.
        logging.getLogger("bokeh.server.util").setLevel(logging.ERROR)
        try:
            server = bokeh_server(
                {f"/{self._path}": self._page},
                "127.0.0.1",
                0,
                ["*"],  # Only the browser knows Jupyter's public address. The path is what keeps others out.
                extra_patterns=[(r"/tilescope-ticket/([\w-]+)", _TicketDesk, {"server": self})],
                use_index=False,  # The index would list the path, or redirect to it.
                redirect_root=False,
                log_function=lambda handler: None,  # It would print into whichever cell ran last.
            )
            server.start()
        except Exception as error:
            listening.set_exception(error)
            return
        listening.set_result(server.port)
        await asyncio.Event().wait()

    def _page(self) -> Viewable:
        bench, view = self._shown[int(pn.state.session_args["show"][0])]
        return open_page(bench, lambda: build(bench, view), owner="kernel")


class _TicketDesk(RequestHandler):
    def initialize(self, server: KernelServer) -> None:
        self._server = server

    def get(self, ticket: str) -> None:
        self.set_header("Access-Control-Allow-Origin", "*")
        self.set_header("Cache-Control", "no-store")
        reply: dict[str, Any] = {"name": self._server.name, "path": self._server.redeem(ticket)}
        self.write(reply)


def build(bench: Workbench, view: str | None) -> Viewable:
    return App(bench).root if view is None else single_view(bench, view)


kernel_server = functools.cache(KernelServer)
