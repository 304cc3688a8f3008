"""The reader of errors in any console output or pasted text."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tilescope.io.files import file_stamp
from tilescope.io.text import read_head
from tilescope.model.report import Reader, ReadOptions, Report
from tilescope.readers.failures.folding import DistinctFailure, related
from tilescope.readers.failures.scanning import Scan, scan
from tilescope.readers.log import LogFile
from tilescope.readers.pybuda_log import STRETCH

PASTED_LOG = "pasted.log"
"""The name under which pasted text is kept. Such a file is opened even if nothing in it is recognised."""
EVERY_COMPILE = "every_compile"
"""Among a reader's choices, whether to tell of a whole log when one of its compiles is on show."""
_OUTPUT_SUFFIXES = ("", ".log", ".txt", ".out", ".err", ".stdout", ".stderr")


@dataclass(frozen=True)
class PrintedFailures:
    """The part of a report that holds the errors in its logs. `settled` makes its `problems` of them."""

    failures: Sequence[DistinctFailure]


@functools.lru_cache(maxsize=32)
def _scan_once(path: Path, stamp: object) -> Scan:
    return scan(path)


def scanned(path: Path) -> Scan:
    """Recognising a log takes as long as reading it, so the result is kept while the file stays the same."""
    return _scan_once(path.absolute(), file_stamp(path))


def is_text(head: str) -> bool:
    """A log may have a few stray zero bytes, as where a crash cut a write short."""
    return head.count("\0", 0, 1000) <= len(head[:1000]) // 50


def is_output(head: str, path: Path) -> bool:
    """Sources and documents may quote an error, so a file is taken for output only if it is named like it."""
    suffix = Path(path.name.removesuffix(".gz")).suffix.lower()
    return is_text(head) and (suffix in _OUTPUT_SUFFIXES or suffix[1:].isdigit())


def _recognises(head: str, path: Path) -> bool:
    if path.name == PASTED_LOG:
        return True
    return is_output(head, path) and not head.startswith("#!") and bool(scanned(path).tally.failures)


def has_failures(path: Path) -> bool:
    return is_output(read_head(path), path) and bool(scanned(path).tally.failures)


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    stretch = None if options.choices.get(EVERY_COMPILE) else options.choices.get(STRETCH)
    files, warnings = [], []
    for path in paths:
        found = scanned(path)
        failures = found.tally.failures
        if stretch is not None and stretch.path == path:
            failures = [
                each for each in failures if each.line in stretch.lines or each.last_line in stretch.lines
            ]
        # Relating failures changes them, and the scan is kept.
        files.append(
            [replace(each, ranks=[*each.ranks], names=[*each.names], restated_by=[]) for each in failures]
        )
        warnings += found.warnings
    return Report(parts=[PrintedFailures(related(files)), *map(LogFile, paths)], warnings=warnings)


READER = Reader("console output with errors", _recognises, _read)
