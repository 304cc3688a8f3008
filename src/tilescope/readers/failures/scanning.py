"""One pass over a log of any size, in flat memory. Only lines near a message's mark are ever decoded."""

from __future__ import annotations

import bisect
import codecs
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tilescope.io.text import DamagedFileError, TextSource, stream_decoder
from tilescope.readers.failures import matching, passed_tests
from tilescope.readers.failures.callers import caller
from tilescope.readers.failures.catalogue import messages
from tilescope.readers.failures.folding import MOST_OF_A_MESSAGE, PROGRESS_MARKS, Tally
from tilescope.readers.failures.prefixes import FATAL_LEVELS, OutputLine, cleaned, unwrapped
from tilescope.readers.failures.templates import Facts
from tilescope.readers.log_search import is_run_output

BLOCK_BYTES = 2**20
PASTE_BYTES = 2**17
"""Up to this size every line is read, since a person may have broken a line in the middle of its mark."""
_GROUP_LINES = 64
_MESSAGE_ABOVE, _MESSAGE_BELOW = 2, 12
_TRACEBACK_LINES, _BACKTRACE_LINES = 150, 40
_GOES_ON = ("PCC got",)
"""How a logger's record starts that belongs to the message in the record before it."""


@dataclass
class Scan:
    tally: Tally
    warnings: list[str]


@functools.cache
def _marks() -> str:
    marks = {re.escape(head.mark) for message in messages().values() for head in message.heads}
    return "|".join([*sorted(marks), *matching.MARKS, *PROGRESS_MARKS])


class _LineBlock:
    """Whole lines, of which `first_number` is the first one's number in the file."""

    def __init__(self, data: bytes, first_number: int) -> None:
        self.data, self.first_number = data, first_number
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
        self.offsets = np.concatenate([[0], ends])
        self._cleaned: dict[int, OutputLine] = {}

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def line(self, at: int) -> OutputLine:
        if at not in self._cleaned:
            self._cleaned[at] = cleaned(self._raw(at))
        return self._cleaned[at]

    def _raw(self, at: int) -> str:
        return self.data[self.offsets[at] : self.offsets[at + 1]].decode(errors="replace")

    @functools.cached_property
    def _test_bounds(self) -> list[int]:
        return self.marked(passed_tests.MARKS)

    def is_in_passed_test(self, at: int) -> bool:
        return passed_tests.is_in_passed_test(at, self._test_bounds, lambda each: unwrapped(self._raw(each)))

    def marked(self, marks: str) -> list[int]:
        """The lines with a mark. A search costs something to start, so groups of lines are tried first."""
        groups = self._slices(np.append(self.offsets[:-1:_GROUP_LINES], self.offsets[-1]))
        found = pc.indices_nonzero(pc.match_substring_regex(groups, marks)).to_numpy().astype(np.int64)
        if not len(found):
            return []
        places = (found[:, None] * _GROUP_LINES + np.arange(_GROUP_LINES)).ravel()
        places = places[places < len(self)]
        has_mark = pc.match_substring_regex(self._slices(self.offsets).take(places), marks)
        return list(places[has_mark.to_numpy(zero_copy_only=False)].tolist())

    def _slices(self, offsets: Any) -> pa.Array:
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)

    def caller_at(self, at: int) -> Facts:
        def of_its_rank(places: Iterable[int]) -> Iterator[OutputLine]:
            return (line for line in map(self.line, places) if line.rank == self.line(at).rank)

        above = range(at, max(-1, at - _TRACEBACK_LINES), -1)
        return caller(of_its_rank(above), of_its_rank(range(at + 1, min(len(self), at + _BACKTRACE_LINES))))


def scan(path: Path) -> Scan:
    result = Scan(Tally(path.name, is_one_run=is_run_output(path)), [])
    waiting, first_number, done = b"", 1, 0
    for data in _utf8_pieces(path, result.warnings):
        waiting += data
        if len(waiting) < BLOCK_BYTES:
            continue
        block = _LineBlock(_with_line_ends(waiting), first_number)
        # The last lines wait for what follows them, and those above stay as their traceback.
        ready = max(done, len(block) - _BACKTRACE_LINES)
        kept = max(0, ready - _TRACEBACK_LINES)
        if len(block.data) - block.offsets[kept] > BLOCK_BYTES // 2:
            kept = ready = len(block)
        _read(block, block.marked(_marks()), range(done, ready), result.tally)
        waiting, first_number, done = block.data[block.offsets[kept] :], first_number + kept, ready - kept
    block = _LineBlock(_with_line_ends(waiting) + b"\n", first_number)
    is_paste = first_number == 1 and len(waiting) <= PASTE_BYTES
    marked = range(len(block)) if is_paste else block.marked(_marks())
    _read(block, marked, range(done, len(block)), result.tally)
    if result.tally.left_out:
        result.warnings.append(
            f"{path.name} has more than {MOST_OF_A_MESSAGE} different errors of one wording. "
            f"The first are listed, and {result.tally.left_out:,} further lines are not."
        )
    return result


def _utf8_pieces(path: Path, warnings: list[str]) -> Iterator[bytes]:
    pieces = TextSource(path, piece_bytes=BLOCK_BYTES).unpacked()
    try:
        first = next(pieces, b"")
        pieces = itertools.chain([first], pieces)
        if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            decoder = stream_decoder()
            pieces = (decoder.decode(data).encode() for data in pieces)
        yield from pieces
    except DamagedFileError:
        warnings.append(f"{path.name} is a damaged or cut-off gzip file. What could be unpacked was read.")


def _with_line_ends(data: bytes) -> bytes:
    """Text without a line feed has carriage returns for line ends, or else is cut into long lines."""
    if b"\n" in data:
        return data
    return data.replace(b"\r", b"\n") if b"\r" in data else data + b"\n"


def _read(block: _LineBlock, marked: Iterable[int], wanted: range, tally: Tally) -> None:
    """Tell the tally of what starts in the `wanted` lines."""
    marked = set(marked)
    found: dict[int, list[tuple[matching.Match, OutputLine]]] = {}
    for places in _paragraphs(block, marked):
        lines = [block.line(at) for at in places]
        starts = list(itertools.accumulate((len(line.text) + 1 for line in lines), initial=0))
        text = "\n".join(line.text for line in lines)
        for match in matching.matches(text, is_fatal=lines[0].level in FATAL_LEVELS):
            within = bisect.bisect(starts, match.start) - 1
            found.setdefault(places[within], []).append((match, lines[within]))
    for at in sorted(marked | found.keys()):
        if at in wanted:
            number = block.first_number + at
            tally.note_progress(block.line(at).text, number)
            for match, line in found.get(at, ()):
                find_caller = functools.partial(block.caller_at, at)
                test_passed = functools.partial(block.is_in_passed_test, at)
                tally.add(match, number, line, find_caller, test_passed=test_passed)


def _starts_record(line: OutputLine) -> bool:
    return line.level is not None and not line.text.startswith(_GOES_ON)


def _around(block: _LineBlock, at: int) -> range:
    """The lines over which the message in this one may be spread."""
    line, last = block.line(at), min(len(block), at + _MESSAGE_BELOW + 1)
    below = ((place, block.line(place)) for place in range(at + 1, last))
    end = next((place for place, each in below if _starts_record(each) and each.rank == line.rank), last)
    return range(at if _starts_record(line) else max(0, at - _MESSAGE_ABOVE), end)


def _paragraphs(block: _LineBlock, marked: set[int]) -> Iterator[list[int]]:
    """Lines around the marked ones that may be one message: of one rank, and within one record."""
    near = {place for at in marked for place in _around(block, at)}
    paragraphs: list[list[int]] = []
    open_by_rank: dict[int | None, list[int]] = {}
    for at in sorted(near):
        if at - 1 not in near:
            open_by_rank = {}
        line = block.line(at)
        if line.rank not in open_by_rank or _starts_record(line):
            open_by_rank[line.rank] = []
            paragraphs.append(open_by_rank[line.rank])
        # Where a person wrapped a rank's line, its rest has no rank.
        open_by_rank[None] = open_by_rank[line.rank]
        open_by_rank[line.rank].append(at)
    return (places for places in paragraphs if not marked.isdisjoint(places))
