"""A program's output as lines with a level and a source. Only what is new is read, so it can follow a run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tilescope.io.text import DamagedFileError, TextSource, stream_decoder, without_colours

LEVELS = ("debug", "info", "warning", "error")
MAX_BYTES = 2**30
MAX_LINES = 10_000_000
_CI_TIME = r"(?:\[?[\d-]+T[\d:.]+Z\]? )?"
RECORD = _CI_TIME + r"\d{4}-\d\d-\d\d[ T][\d:.,]+ \| (?P<level>[A-Za-z]+) *\| +(?P<source>[^\s:]+)"
"""How a line of PyBuda's two loggers starts, and of tt-metal's since 2025."""

_OLD_METAL_RECORD = r" *(?P<source>\w+) \| (?P<level>[A-Z]+) *\|"
_PLAIN_ERROR = (
    r"^(Traceback \(most recent|([\w.]*(Error|Exception)|error|ERROR|FATAL):|E   |FAILED |terminate called)"
)
_PLAIN_WARNING = r"Warning: |^(warning|WARNING):"
_DEBUG, _INFO, _WARNING, _ERROR = range(len(LEVELS))
_RANKS = {"trace": _DEBUG, "debug": _DEBUG, "profile": _DEBUG, "warn": _WARNING, "warning": _WARNING}
_RANKS |= dict.fromkeys(("error", "fatal", "critical"), _ERROR)
_BLOCK_BYTES = 4 * 2**20


@dataclass(frozen=True)
class LogFile:
    """The part of a report that says where its log is."""

    path: Path


class LogTail:
    """Hands out each line of a file once, without colour codes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cut_short = False
        """Whether reading stopped at a size limit, or at the broken end of an archive."""
        self._count = 0
        self._rest = ""
        self._ends_lines_with_cr: bool | None = None
        self._source = TextSource(
            path,
            piece_bytes=_BLOCK_BYTES,
            max_unpacked_bytes=MAX_BYTES,
            max_unpacked_lines=MAX_LINES,
            decoder=stream_decoder(keep_cr=True),
        )

    def read(self, *, final: bool = True) -> Iterator[pa.Array]:
        """Blocks of new lines. Unless `final`, an unfinished last line waits for its end."""
        for text in self._texts(final):
            if self._ends_lines_with_cr is None:
                # While a program runs, this is how a progress bar looks before the first newline.
                self._ends_lines_with_cr = final and "\r" in text and "\n" not in text.rstrip()
            if self._ends_lines_with_cr:
                text = text.replace("\r\n", "\n").replace("\r", "\n")
            whole, newline, self._rest = (self._rest + text).rpartition("\n")
            if newline:
                yield self._lines(whole)
            if len(self._rest) > _BLOCK_BYTES:
                yield self._lines(self._rest)
                self._rest = ""
        if final and self._rest:
            yield self._lines(self._rest)
            self._rest = ""

    def _texts(self, final: bool) -> Iterator[str]:
        pieces = self._source.pieces(final=final)
        try:
            while not self.cut_short and (text := next(pieces, "")):
                yield text
                self.cut_short = self._source.bytes_read > MAX_BYTES or self._count > MAX_LINES
        except DamagedFileError:
            self.cut_short = True

    def _lines(self, text: str) -> pa.Array:
        text = text.replace("\xa0", " ")  # A log copied from a web page has these for its spaces.
        lines = pc.split_pattern(pa.array([without_colours(text)]), "\n").flatten()
        if "\r" in text:
            # A progress bar redraws its line. As in a terminal, the last drawing stays.
            lines = pc.replace_substring_regex(pc.utf8_rtrim(lines, "\r"), r"^.*\r", "")
        self._count += len(lines)
        return lines


class LogIndex:
    """The lines of a log, ready to be filtered. Positions count from 0, and line numbers from 1."""

    def __init__(self, path: Path) -> None:
        self.tail = LogTail(path)
        self._blocks: list[pa.Array] = []
        self._levels = np.empty(0, np.int8)
        self._sources = np.empty(0, np.int32)
        self._starts_entry = np.empty(0, bool)
        self._source_codes = {"": 0}

    def __len__(self) -> int:
        return len(self._levels)

    @property
    def sources(self) -> list[str]:
        return sorted(filter(None, self._source_codes), key=str.lower)

    def refresh(self, *, final: bool = True) -> None:
        for lines in self.tail.read(final=final):
            self._add(lines)

    def find(self, text: str = "", *, level: str = "debug", source: str = "", start: int = 0) -> Any:
        """Positions, from `start` on, of the lines at `level` or above that hold `text` in any case."""
        wanted = self._levels[start:] >= LEVELS.index(level)
        if source:
            wanted &= self._sources[start:] == self._source_codes.get(source, -1)
        if text and len(wanted):
            wanted &= _flags(pc.match_substring(self._text()[start:], text, ignore_case=True))
        return np.flatnonzero(wanted) + start

    def errors(self) -> Any:
        """Positions where an error begins."""
        return np.flatnonzero((self._levels == _ERROR) & self._starts_entry)

    def lines(self, positions: Any) -> pd.DataFrame:
        text, sources = self._text(), list(self._source_codes)
        rows = [
            (at + 1, LEVELS[self._levels[at]], sources[self._sources[at]], text[at].as_py())
            for at in map(int, positions)
        ]
        return pd.DataFrame(rows, columns=["line", "level", "source", "text"])

    def _text(self) -> pa.ChunkedArray:
        return pa.chunked_array(self._blocks, pa.string())

    def _add(self, lines: pa.Array) -> None:
        levels, sources = np.full(len(lines), _INFO, np.int8), np.zeros(len(lines), np.int32)
        starts_entry = np.ones(len(lines), bool)
        plain = np.arange(len(lines))
        for pattern in (RECORD, _OLD_METAL_RECORD):
            found = pc.extract_regex(lines.take(plain), f"^{pattern}")
            records, plain = plain[_flags(found.is_valid())], plain[_flags(found.is_null())]
            level, source = (
                found.drop_null().field(name).dictionary_encode() for name in ("level", "source")
            )
            ranks = [_RANKS.get(name.lower(), _INFO) for name in level.dictionary.to_pylist()]
            known = self._source_codes
            codes = [known.setdefault(name, len(known)) for name in source.dictionary.to_pylist()]
            levels[records] = np.array(ranks)[level.indices.to_numpy()]
            sources[records] = np.array(codes)[source.indices.to_numpy()]
        others = lines.take(plain)
        for rank, pattern in ((_WARNING, _PLAIN_WARNING), (_ERROR, _PLAIN_ERROR)):
            levels[plain[_flags(pc.match_substring_regex(others, pattern))]] = rank

        # Indented lines, such as a traceback's, belong to the line above, which may be in the last block.
        starts_entry[plain[_flags(pc.match_substring_regex(others, r"^\s"))]] = False
        owner = np.maximum.accumulate(np.where(starts_entry, np.arange(1, len(lines) + 1), 0))
        last_level, last_source = (self._levels[-1], self._sources[-1]) if len(self) else (_INFO, 0)
        levels = np.insert(levels, 0, last_level)[owner]
        sources = np.insert(sources, 0, last_source)[owner]
        # So does an unmarked error line straight after another, such as a traceback's last.
        starts_entry[plain[np.insert(levels, 0, last_level)[plain] == _ERROR]] = False

        if self._blocks and self._blocks[-1].nbytes < _BLOCK_BYTES // 4:
            lines = pa.concat_arrays([self._blocks.pop(), lines])
        self._blocks.append(lines)
        self._levels = np.concatenate([self._levels, levels])
        self._sources = np.concatenate([self._sources, sources])
        self._starts_entry = np.concatenate([self._starts_entry, starts_entry])


def _flags(mask: pa.Array | pa.ChunkedArray) -> Any:
    return mask.to_numpy(zero_copy_only=False)
