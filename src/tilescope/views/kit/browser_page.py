"""One page of a browser, as a view of the session.

Whatever changes on a page is changed here: on the server's event loop, under the session's lock, in a frame
that Bokeh sends in order. The next frame waits until the browser has drawn the last. So a figure is never
changed while it is still being built, and a slow browser or tunnel gets fewer frames, not a backlog.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, ClassVar

import panel as pn
import param
from bokeh.document import Document
from panel.custom import JSComponent
from panel.io.state import set_curdoc
from panel.viewable import Viewable

from tilescope.views.kit.session import Session
from tilescope.views.kit.theme import asset

Change = Callable[[], object]

_PATIENCE_S = 2.0
"""How long a frame waits for the one before. A browser paints nothing in a tab that is out of sight."""
_MOST_REDRAWS = 200
"""In one frame. Views may ask for each other's redrawing, and must not hold up the event loop."""

_current: ContextVar[BrowserPage | None] = ContextVar("page", default=None)


class NoPage:
    """For views that no browser shows. They change at once."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def watch(self, names: Sequence[str], callback: Callable[..., None]) -> None:
        self.session.param.watch(callback, list(names))

    def post(self, change: Change) -> None:
        """Have a change made. Safe from any thread."""
        self.session.dispatch(lambda: self.attempt(change))

    def act(self, change: Change) -> None:
        """Do what the user asked for."""
        self.attempt(change)

    def redraw(self, draw: Change) -> None:
        self.attempt(draw)

    def attempt(self, change: Change) -> None:
        try:
            change()
        except Exception as error:
            self.session.report_failure("the page", error)


class BrowserPage(NoPage):
    def __init__(self, session: Session, document: Document, owner: str) -> None:
        super().__init__(session)
        self.link = Link(self._hear, owner=owner)
        self._document, self._loop = document, asyncio.get_running_loop()
        self._changes: deque[Change] = deque()
        self._redraws: dict[Change, None] = {}
        self._redraws_lock = threading.Lock()
        self._is_loaded = self._is_closed = self._is_scheduled = False
        self._waiting: asyncio.TimerHandle | None = None
        self._closing = contextlib.ExitStack()
        self._closing.enter_context(session.on_a_page())
        # After a lost connection the page is loaded anew, which brings the whole session.
        document.config.reconnect_session = False
        document.on_session_destroyed(lambda context: self._close())
        pn.state.onload(self._start)

    def watch(self, names: Sequence[str], callback: Callable[..., None]) -> None:
        self._closing.callback(self.session.param.unwatch, self.session.param.watch(callback, list(names)))

    def post(self, change: Change) -> None:
        self._changes.append(change)
        self._wake()

    act = post

    def redraw(self, draw: Change) -> None:
        """However often it is asked for, it is done once in the next frame."""
        with self._redraws_lock:
            self._redraws[draw] = None
        if _current.get() is not self:
            self._wake()

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with self.session.lock:
                yield
                self._catch_up()
        finally:
            _current.reset(token)

    def _catch_up(self) -> None:
        for _ in range(_MOST_REDRAWS):
            with self._redraws_lock:
                if not self._redraws:
                    return
                draw = next(iter(self._redraws))
                del self._redraws[draw]
            self.attempt(draw)

    def _wake(self) -> None:
        if not self._is_closed:
            with contextlib.suppress(RuntimeError):  # The server has stopped.
                self._loop.call_soon_threadsafe(self._schedule)

    def _schedule(self) -> None:
        is_ready = self._is_loaded and not (self._is_closed or self._is_scheduled or self._waiting)
        if is_ready and (self._changes or self._redraws):
            self._is_scheduled = True
            self._document.add_next_tick_callback(self._send_frame)

    def _send_frame(self) -> None:
        self._is_scheduled = False
        self._waiting = self._loop.call_later(_PATIENCE_S, self._stop_waiting)
        # Without the hold, Panel writes to the socket itself, and its changes overtake Bokeh's.
        self._document.hold("combine")
        try:
            with set_curdoc(self._document), self.changing():
                for _ in range(len(self._changes)):
                    self._catch_up()
                    self.attempt(self._changes.popleft())
            with set_curdoc(self._document):
                self.link.frame += 1
        finally:
            self._document.unhold()

    def _hear(self, drawn: int) -> None:
        """The browser says which frame it has drawn; or, with 0, asks for a sign of life."""
        if not drawn:
            self.post(lambda: None)
        elif drawn == self.link.frame:
            self._stop_waiting()

    def _stop_waiting(self) -> None:
        if self._waiting is not None:
            self._waiting.cancel()
            self._waiting = None
        self._wake()

    def _start(self) -> None:
        self._is_loaded = True
        self.post(lambda: None)

    def _close(self) -> None:
        self._is_closed = True
        with self.session.lock:
            self._closing.close()


class Link(JSComponent):
    """The browser's end: it reports each frame as drawn, and locks the page when the server is gone."""

    frame = param.Integer(0)
    owner = param.String(doc='What holds the session: "server" or "kernel".')

    _esm = asset("link.js")
    _stylesheets: ClassVar[list[str]] = [asset("html.css"), asset("link.css")]

    def __init__(self, hear: Callable[[int], None], **params: Any) -> None:
        super().__init__(width=0, height=0, margin=0, css_classes=["link"], **params)
        self._hear = hear

    def _handle_msg(self, drawn: int) -> None:
        self._hear(drawn)


def current_page(session: Session) -> NoPage:
    """The page that is being built or changed."""
    return _current.get() or NoPage(session)


def on_tap(figure: Any, handler: Callable[[float, float], object]) -> None:
    """Call `handler` with the data coordinates of each click on a figure of the page that is being built."""
    page = _current.get()

    def tapped(event: Any) -> None:
        if page is not None and event.x is not None and event.y is not None:
            page.act(lambda: handler(event.x, event.y))

    figure.on_event("tap", tapped)


def open_page(session: Session, build: Callable[[], Viewable], *, owner: str = "server") -> pn.Column:
    """Build views for the browser session that is being served now."""
    page = BrowserPage(session, pn.state.curdoc, owner)
    with page.changing():
        content = build()
    return pn.Column(
        content, page.link, sizing_mode="stretch_both", margin=0, stylesheets=[asset("tokens.css")]
    )
