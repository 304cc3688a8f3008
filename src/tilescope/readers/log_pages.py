"""One page of a log at a time, filtered and searched."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tilescope.readers.log import LEVELS, LogIndex

PAGE_LINES = 200
_CONTEXT_LINES = 8


@dataclass(frozen=True)
class LogQuery:
    text: str = ""
    level: str = LEVELS[0]
    source: str = ""
    first: int | None = None
    """How many matching lines lie before the page. None is the last page, however the log grows."""
    around: int | None = None
    """A line number to show, in place of `first`."""


@dataclass(frozen=True)
class LogPage:
    lines: pd.DataFrame
    first: int
    matches: int
    total: int
    sources: list[str]
    errors: int
    previous_error: int | None
    next_error: int | None
    """Line numbers, counted from the line that was asked for or the top of the page."""
    cut_short: bool


class Pager:
    """Remembers its last search, so that paging and following a run search only what is new."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._index = LogIndex(path)
        self._filter: tuple[str, str, str] | None = None
        self._found = np.empty(0, np.intp)
        self._searched = 0

    def page(self, query: LogQuery, *, final: bool = True) -> LogPage:
        index = self._index
        index.refresh(final=final)
        wanted = query.text, query.level, query.source
        if wanted != self._filter:
            self._filter, self._found, self._searched = wanted, self._found[:0], 0
        new = index.find(query.text, level=query.level, source=query.source, start=self._searched)
        found = self._found = np.concatenate([self._found, new])
        self._searched = len(index)

        if query.around is not None:
            first = max(int(np.searchsorted(found, query.around - 1)) - _CONTEXT_LINES, 0)
        elif query.first is not None and query.first < len(found):
            first = query.first
        else:
            first = max(len(found) - PAGE_LINES, 0)
        errors = index.errors() + 1
        if query.around:
            earlier, later = errors[errors < query.around], errors[errors > query.around]
        elif query.first and len(found):
            top_line = found[first] + 1
            earlier, later = errors[errors < top_line], errors[errors >= top_line]
        else:
            # From the end of a log too, the next error is its first: that is usually the cause.
            earlier, later = errors if query.first is None else errors[:0], errors
        return LogPage(
            lines=index.lines(found[first : first + PAGE_LINES]),
            first=first,
            matches=len(found),
            total=len(index),
            sources=index.sources,
            errors=len(errors),
            previous_error=int(earlier[-1]) if len(earlier) else None,
            next_error=int(later[0]) if len(later) else None,
            cut_short=index.tail.cut_short,
        )
