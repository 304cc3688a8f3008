"""Fold all that was printed into distinct failures, and tell causes from what only followed them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tilescope.readers.failures.catalogue import ANYTHING, KnownMessage
from tilescope.readers.failures.matching import NO_TEXT, UNKNOWN, Match
from tilescope.readers.failures.prefixes import QUIET_LEVELS, OutputLine
from tilescope.readers.failures.templates import Facts, squashed

MOST_OF_A_MESSAGE = 200
_TRIAGE_MARKS = ("dump_callstacks", "Kernel Callstack")
PROGRESS_MARKS = (
    "Running compile stage",
    "retrying compilation",
    "continuing to FW",
    "test session starts",
    *_TRIAGE_MARKS,
    r"\d passed(?:,| in )",
)
"""As RE2 patterns, what is in each line that `note_progress` has a use for."""

_INCIDENTAL = ("program", "name", "op", "call_site", "raised_at", "condition", "checked_by", "loc", "config")
"""Facts that may differ between two printings of one failure."""
_ALL_PASSED = re.compile(r"[= ]*\d+ passed(?:, \d+ (?!error|failed)\w+)* in [\d.]+s")
_MOST_NAMES = 20
_PRINTINGS_SEARCHED = 6
_SAME_PRINTING_LINES = 3


@dataclass(eq=False)
class DistinctFailure:
    message: KnownMessage
    facts: Facts
    quote: str
    source: str
    line: int
    count: int = 0
    last_line: int = 0
    lines: list[int] = field(default_factory=list)
    """The first few lines at which it was printed."""
    fatal_line: int | None = None
    """Where it was first printed with no sign since that the run went on."""
    ranks: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """Of the tensors, ops or tests that it was printed for."""
    restated_by: list[DistinctFailure] = field(default_factory=list)
    after: DistinctFailure | None = None
    """The failure of which it is an effect."""


def _identity(facts: Facts) -> dict[str, str]:
    return {name: repr(value) for name, value in facts.items() if name not in _INCIDENTAL}


def _is_same(one: Facts, other: Facts) -> bool:
    """Whether either could be the other with its tail cut off."""
    if "text" in one and "text" in other:
        shorter, longer = sorted((squashed(one["text"]), squashed(other["text"])), key=len)
        return longer.startswith(shorter)
    if one.keys() == other.keys():
        return all(one[name] == other[name] or name in _INCIDENTAL for name in one)
    fewer, more = sorted((_identity(one), _identity(other)), key=len)
    return fewer.items() <= more.items()


class Tally:
    """The distinct failures of one file, told its matches in order. Its size has a bound."""

    def __init__(self, source: str, *, is_one_run: bool = False) -> None:
        self.source = source
        self.failures: list[DistinctFailure] = []
        self.left_out = 0
        self.has_compile = False
        self.has_triage = False
        self._by_identity: dict[str, DistinctFailure] = {}
        self._by_message: dict[str, list[DistinctFailure]] = {}
        self._compile_line = 0
        # A bug report may quote a passing run after a failing one, so there a session's start must be seen.
        self._session_line = 0 if is_one_run else None

    def add(
        self,
        match: Match,
        number: int,
        line: OutputLine,
        find_caller: Callable[[], Facts] = dict,
        *,
        test_passed: Callable[[], bool] = bool,
    ) -> None:
        failure = self._failure_of(match, number)
        if failure is None:
            self.left_out += 1
            return
        is_complete = _identity(match.facts) == _identity(failure.facts)
        # An exception's condition and its text may both be known, and are still one printing.
        if is_complete or not failure.count or number - failure.last_line > _SAME_PRINTING_LINES:
            failure.count += 1
        if len(_identity(match.facts)) > len(_identity(failure.facts)):
            failure.quote = match.quote
        failure.facts, failure.last_line = match.facts | failure.facts, number
        if "call_site" not in failure.facts and failure.count <= _PRINTINGS_SEARCHED:
            failure.facts = find_caller() | failure.facts
        is_quiet = line.level in QUIET_LEVELS and not match.message.any_level
        if failure.fatal_line is None and not (is_quiet or match.message.only_warns or test_passed()):
            failure.fatal_line = number
        _note(failure.lines, number)
        _note(failure.ranks, line.rank)
        _note(failure.names, match.facts.get("name"))

    def note_progress(self, text: str, number: int) -> None:
        """Some lines show that the run outlived the errors before them, or what else the log holds."""
        self.has_triage |= any(mark in text for mark in _TRIAGE_MARKS)
        if "Running compile stage" in text:
            self.has_compile = True
            if "init_compile" in text.lower():
                self._compile_line = number
        elif "Compile failed, retrying compilation" in text:
            self._forgive(self._compile_line)
        elif "continuing to FW init" in text:
            self._forgive(0, only=["stale-kernels"])
        elif "test session starts" in text:
            self._session_line = number
        elif " passed" in text:
            if self._session_line is not None and _ALL_PASSED.match(text):
                self._forgive(self._session_line)
            self._session_line = None

    def _forgive(self, since_line: int, only: list[str] | None = None) -> None:
        for failure in self.failures:
            if failure.message.is_among(only or [ANYTHING]) and (failure.fatal_line or 0) >= since_line:
                failure.fatal_line = None

    def _failure_of(self, match: Match, number: int) -> DistinctFailure | None:
        name = match.message.name
        # Without its text, an exception is known only by where it was raised.
        key = repr((name, _identity(match.facts), name == NO_TEXT and match.facts.get("raised_at")))
        if key in self._by_identity:
            return self._by_identity[key]
        alike = self._by_message.setdefault(name, [])
        if len(alike) >= MOST_OF_A_MESSAGE:
            return None
        same = (each for each in reversed(alike) if name != NO_TEXT and _is_same(each.facts, match.facts))
        failure = next(same, None)
        if failure is None:
            failure = DistinctFailure(match.message, dict(match.facts), match.quote, self.source, number)
            alike.append(failure)
            self.failures.append(failure)
        if len(self._by_identity) < 100 * MOST_OF_A_MESSAGE:
            self._by_identity[key] = failure
        return failure


def _note(seen: list[Any], value: object) -> None:
    if value is not None and value not in seen and len(seen) < _MOST_NAMES:
        seen.append(value)


def related(files: Sequence[Sequence[DistinctFailure]]) -> list[DistinctFailure]:
    """The failures of several files as one list: repeats and summaries folded in, and effects marked."""
    distinct: list[DistinctFailure] = []
    for failures in files:
        earlier = list(distinct)
        for failure in failures:
            same = (each for each in earlier if each.message is failure.message)
            if first := next((each for each in same if _is_same(each.facts, failure.facts)), None):
                first.count, first.facts = first.count + failure.count, failure.facts | first.facts
                first.ranks += [rank for rank in failure.ranks if rank not in first.ranks]
                first.fatal_line = first.fatal_line or failure.fatal_line
            else:
                distinct.append(failure)

    kept = list(distinct)
    for failure in reversed(distinct):
        if original := _restated(failure, kept):
            kept.remove(failure)
            original.restated_by += [failure, *failure.restated_by]
            if ANYTHING not in failure.message.restates:
                original.facts = failure.facts | original.facts
                original.names += [name for name in failure.names if name not in original.names]
                original.fatal_line = original.fatal_line or failure.fatal_line
    for at, failure in enumerate(kept):
        causes = (each for each in kept[:at] if each.fatal_line and each.message is not failure.message)
        failure.after = next((e for e in causes if e.message.is_among(failure.message.follows)), None)
    return kept


def _restated(failure: DistinctFailure, others: Sequence[DistinctFailure]) -> DistinctFailure | None:
    """The nearest failure that this one only sums up. A bug report may put the summary first."""
    fitting = [each for each in others if each is not failure and _restates(failure, each)]
    before = [each for each in fitting if each.source != failure.source or each.line <= failure.line]
    return before[-1] if before else next(iter(fitting), None)


def _restates(failure: DistinctFailure, other: DistinctFailure) -> bool:
    facts, restates = failure.facts, failure.message.restates
    if failure.message.name == NO_TEXT and "condition" in facts:
        logged = other.message.name == UNKNOWN and _is_same(other.facts, {"text": facts["condition"]})
        return logged or other.facts.get("raised_at") == facts["raised_at"]
    if ANYTHING in restates:
        # Of two summaries, the first is kept.
        is_summary = ANYTHING in other.message.restates and "condition" not in other.facts
        return other.fatal_line is not None and not (is_summary and other.line > failure.line)
    devices = {facts.get("device"), other.facts.get("device")} - {None}
    return other.message.is_among(restates) and other.message is not failure.message and len(devices) < 2
