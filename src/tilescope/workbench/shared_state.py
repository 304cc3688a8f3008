"""Parameters that several threads may change: a notebook's cells, the pages of the app, and its jobs."""

from __future__ import annotations

import inspect
import logging
import threading
from collections.abc import Callable
from typing import Any

import param

from tilescope.errors import TilescopeError

_log = logging.getLogger("tilescope")


class _LockedParameters(param.parameterized.Parameters):
    def update(self_, *changes: Any, **named: Any) -> Any:  # Param reserves the name `self` here.
        with self_.self.lock:
            return super().update(*changes, **named)


class _ParamAccessor:
    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return inspect.getattr_static(param.Parameterized, "param").__get__(None, owner)
        return _LockedParameters(owner, self=instance)


class SharedState(param.Parameterized):
    """Each change, with all that its watchers do, is made under one lock. Nothing slow may hold it."""

    error = param.String("", doc="Why the last thing asked of the app could not be done.")

    def __init__(self, **params: Any) -> None:
        self.lock = threading.RLock()
        super().__init__(**params)
        self.dispatch: Callable[[Callable[[], None]], None] = self._make_change
        """How a background thread gets a change made."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.param:
            super().__setattr__(name, value)
            return
        with self.lock:
            super().__setattr__(name, value)

    def _make_change(self, change: Callable[[], None]) -> None:
        with self.lock:
            change()

    def report_failure(self, place: str, error: Exception) -> None:
        """Put an error on the banner. One that is not the user's to mend is also logged in full."""
        if isinstance(error, TilescopeError):
            self.error = str(error)
        else:
            _log.error("%s failed", place, exc_info=error)
            self.error = f"Tilescope itself failed in {place}: {error!r}"

    # Last, since in this class's body it hides the module of the same name.
    param = _ParamAccessor()
