"""A notebook cell's output that misses no change made while the browser is still drawing it.

Panel's browser side discards every patch that arrives before the drawing is done, and its Python side
retries earlier ones on separate timers, out of order. So they wait in a queue until the browser asks.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import panel as pn
from bokeh.document import Document
from panel.custom import JSComponent
from panel.viewable import Viewable


class Cell(pn.Column):
    """Queues only as the outermost object: inside a folded card it is never drawn, and would hold up all."""

    @classmethod
    def around(cls, content: Viewable) -> Cell:
        return cls(content, Beacon(width=0, height=0, margin=0), sizing_mode="stretch_width", margin=0)

    def get_root(self, doc: Document | None = None, comm: Any = None, preprocess: bool = True) -> Any:
        beacon = next((each for each in self.objects if isinstance(each, Beacon)), None)
        if comm is None or beacon is None:
            return super().get_root(doc, comm, preprocess)
        queued: Any = _QueuedComm(comm)
        root = super().get_root(doc, queued, preprocess)
        beacon.waiting[root.id] = queued
        return root


class _QueuedComm:
    _comm = True
    """Panel takes a comm without this for closed, and starts its timers."""

    def __init__(self, comm: Any) -> None:
        self._real = comm
        self._queue: list[Callable[[], None]] | None = []
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def send(self, *parts: Any, **named: Any) -> None:
        with self._lock:
            if self._queue is None:
                self._real.send(*parts, **named)
            else:
                self._queue.append(functools.partial(self._real.send, *parts, **named))

    def release(self) -> None:
        with self._lock:
            queue, self._queue = self._queue or [], None
            for send in queue:
                send()


class Beacon(JSComponent):
    """Names its root once that passes the test by which Panel accepts patches."""

    _esm = """
    export function render({model, view}) {
      const {id} = view.root.model;
      const check = () => window.PyViz?.plot_index?.[id] || id in Bokeh.index
        ? model.send_msg(id) : setTimeout(check, 50);
      check();
    }"""

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self.waiting: dict[str, _QueuedComm] = {}

    def _handle_msg(self, root_id: str) -> None:
        if queued := self.waiting.pop(root_id, None):
            queued.release()
