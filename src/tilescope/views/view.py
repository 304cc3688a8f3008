"""What every view is: built once, then updated from the workbench, and never slow on the event loop."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import param
from panel.viewable import Viewable, Viewer

from tilescope.views.kit.browser_page import current_page
from tilescope.views.kit.theme import asset
from tilescope.workbench import Workbench

T = TypeVar("T")

STALE, _FAILED = "out-of-date", "failed"


class View(Viewer):
    """Subclasses make their components in `build` and fill them in `update`."""

    watches: ClassVar[tuple[str, ...]] = ("report",)
    """The workbench's parameters that `update` depends on."""
    remembers: ClassVar[tuple[str, ...]] = ()
    """Its own parameters that a reloaded page starts from."""

    shown = param.Boolean(True, doc="A hidden view skips updates, and catches up when it is shown again.")

    def __init__(self, bench: Workbench, **params: Any) -> None:
        remembered = bench.drafts.setdefault(type(self).__name__, {})
        super().__init__(**remembered, **params)
        self.bench, self.browser_page = bench, current_page(bench)
        self._latest: dict[str, object] = {}
        self.root = self.build()
        self.root.stylesheets = [*self.root.stylesheets, asset("view.css")]
        self.browser_page.watch(self.watches, self.refresh)
        self.param.watch(self.refresh, "shown")
        for name in self.remembers:
            self.param.watch(lambda event: remembered.update({event.name: event.new}), name)
        self._redraw()

    def __panel__(self) -> Viewable:
        return self.root

    def build(self) -> Viewable:
        raise NotImplementedError

    def update(self) -> None:
        raise NotImplementedError

    def refresh(self, *events: object) -> None:
        if self.shown:
            self.browser_page.redraw(self._redraw)

    def post(self, change: Callable[[], object]) -> None:
        """Have a change made on the event loop. Safe from any thread."""
        self.browser_page.post(functools.partial(self._attempt, change))

    def background(self, work: Callable[[], T], done: Callable[[T], object], *, key: str = "") -> None:
        """Do `work` on a thread, then `done` on the event loop, unless newer work has the same key.

        Work with no key is what the view draws. The rest is something that the user asked for.
        """
        token = self._latest[key] = object()

        def finish(change: Callable[[], object], *, has_failed: bool = False) -> None:
            if self._latest[key] is token:
                has_failed = not self._attempt(change) or has_failed
                if not key:
                    self._set_class(_FAILED, has_failed and STALE in self.root.css_classes)

        def attempt() -> None:
            try:
                result = work()
            except Exception as error:
                report = functools.partial(self.failed, error)
                self.post(lambda: finish(report, has_failed=True))
            else:
                self.post(lambda: finish(lambda: done(result)))

        threading.Thread(target=attempt, daemon=True).start()

    def later(self, seconds: float, change: Callable[[], object], *, key: str = "later") -> None:
        """Make a change after a while, replacing one that waits under the same key.

        To poll, call this from `update` for as long as there is a reason to.
        """
        token = self._latest[key] = object()
        timer = threading.Timer(
            seconds, self.post, [lambda: change() if self._latest[key] is token else None]
        )
        timer.daemon = True
        timer.start()

    def mark_stale(self, is_stale: bool) -> None:
        """Dim the view and say so, for as long as it still shows what was on show before."""
        self._set_class(STALE, is_stale)

    def failed(self, error: Exception) -> None:
        """Report an error. One view's bug must not stop the others from updating."""
        self.bench.report_failure(type(self).__name__, error)

    def _redraw(self) -> None:
        if self.shown:
            self._set_class(_FAILED, not self._attempt(self.update))

    def _attempt(self, change: Callable[[], object]) -> bool:
        try:
            change()
        except Exception as error:
            self.failed(error)
            return False
        return True

    def _set_class(self, name: str, wanted: bool) -> None:
        others = [each for each in self.root.css_classes if each != name]
        self.root.css_classes = sorted([*others, name] if wanted else others)
