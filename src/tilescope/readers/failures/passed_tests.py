"""Whether a line was printed during a test that passed, as pytest -sv and GoogleTest show it."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Sequence

from tilescope.readers.failures.prefixes import OutputLine

MARKS = r"\.py::|PASSED|FAILED|XFAIL|\[ RUN  |  OK \]|test session starts"
"""As an RE2 pattern, what is in each line at which a test starts or ends."""
_STARTS = re.compile(r"\[ RUN \] |\S+\.py::(?!.* (?:PASSED|FAILED|ERROR|XFAIL|XPASS|SKIPPED)\b(?! \|))")
# With a test's name after it, the word is of pytest's summary.
_PASSES = re.compile(r"\[ OK \] |(?:PASSED|XFAIL)(?![A-Za-z:]| \S+::)")


def is_in_passed_test(at: int, bounds: Sequence[int], line: Callable[[int], OutputLine]) -> bool:
    """`bounds` are the places of the lines with one of `MARKS`, in order."""
    after = bisect.bisect(bounds, at)
    if not 0 < after < len(bounds):
        return False
    start, own, end = line(bounds[after - 1]), line(at), line(bounds[after])
    return start.rank == own.rank == end.rank and bool(_STARTS.match(start.text) and _PASSES.match(end.text))
