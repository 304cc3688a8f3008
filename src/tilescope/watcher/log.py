"""The log that users are handed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tilescope.watcher.parse.log import ParsedLog

if TYPE_CHECKING:
    import pandas as pd


class WatcherLog(ParsedLog):
    """A parsed log that can also give its contents as tables, some of which take a diagnosis."""

    def table(self, name: str = "records") -> pd.DataFrame:
        """One of the log's tables.

        `name` is records, dumps, kernels, faults, stacks, rings, buffers, pauses, links, unread, callstacks
        (from tt-triage) or prints (from DPRINT).
        """
        from tilescope.watcher.diagnose.tables import table  # Brings pandas, which a diagnosis does without.

        return table(self, name)
