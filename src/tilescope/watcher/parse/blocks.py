"""The fast path: runs of records exactly as tt-metal wrote them.

A chip prints the same cores in every dump, so its records are cut into prefixes and texts by the pattern of
the dump before. Most texts have been met, so almost no Python runs per record. A new op id changes every
line but only a handful of texts, which is why the halves are kept apart.
"""

from __future__ import annotations

import io
import re
import struct
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from tilescope.watcher.parse import status
from tilescope.watcher.parse.log import ParsedLog

_FIRST = re.compile(rb"\n(Device |Core )[^\n:]{8,90}([)\]]:)(?=[^\n:]{0,200}(?:rmsg|rmb|k_ids?):)")
"""The prefix of a record, and not of a fault's message."""
CHIP = re.compile(rb"Device \d+\D")
_MOST_REMEMBERED = 20_000
_SPLIT_ID = re.compile(r"k_id[^\d]*[\d|\s]*\d\s+\d")
_DIGITS_ALIKE = bytes.maketrans(b"23456789", b"11111111")


class BlockCores(NamedTuple):
    numbers: array[int]
    mask: int
    """A bit for each number."""
    device: int | None


class RecordBlock(NamedTuple):
    text: bytes
    line_count: int
    cores: BlockCores
    states: array[int]


class _StateNumbers(dict[bytes, int]):
    """State numbers by record text. KeyError if the text is anything but well-formed fields."""

    __slots__ = ("_add", "_shapes")

    def __init__(self, log: ParsedLog) -> None:
        self._add = log.states.add
        self._shapes: set[bytes] = set()

    def __missing__(self, raw: bytes) -> int:
        text = raw.decode("latin-1").removesuffix("\n")
        squeezed = raw.translate(None, b" \t\n").decode("latin-1")
        # Texts that differ only in their digits are well-formed together.
        if (shape := raw.translate(_DIGITS_ALIKE)) not in self._shapes:
            if not _is_one_record(text, squeezed):
                raise KeyError(raw)
            self._shapes.add(shape)
        if len(self) > _MOST_REMEMBERED:
            self.clear()
            self._shapes.clear()
        number = self[raw] = self._add(text, squeezed)
        return number


def _is_one_record(text: str, squeezed: str) -> bool:
    if not text.isascii() or status.unread(squeezed) or "=bad" in squeezed or _SPLIT_ID.search(text):
        return False
    if "k_id" in squeezed:
        return squeezed.count("k_id") == 1
    # The first format has no kernel ids.
    return "\n" not in text and ("rmsg:" in squeezed or "rmb:" in squeezed)


class _ChipRecords:
    """Reads the runs of records that start with one core, by the pattern of the last."""

    def __init__(self, log: ParsedLog, texts: _StateNumbers, opening: bytes, closing: bytes) -> None:
        self._log, self._texts, self._opening, self._closing = log, texts, opening, closing
        self._last: RecordBlock | None = None
        self._pieces: list[bytes] = []
        self._prefixes: tuple[bytes, ...] = ()
        self._prefix_bytes = 0
        self._layout: tuple[struct.Struct, tuple[bytes, ...]] | None = None
        self._misses = 0

    def like_the_last(self, data: bytes, start: int) -> RecordBlock | None:
        if (last := self._last) is None:
            return None
        end = start + len(last.text)
        if data.startswith(last.text, start) and data[end : end + 1] in b"\n":
            return last
        if last.line_count == len(self._prefixes):
            texts, end = self._by_lines(data, start)
        else:
            texts = self._by_widths(data, start, end)
        if not texts or (states := self._states(texts)) is None:
            return None
        self._last, self._misses = RecordBlock(data[start:end], last.line_count, last.cores, states), 0
        return self._last

    def _by_lines(self, data: bytes, start: int) -> tuple[Sequence[bytes], int]:
        """The texts of records of one line each, and where they end. Their widths may change."""
        stream = io.BytesIO(data)  # This shares the bytes, and finds line ends faster than `split`.
        stream.seek(start)
        texts = list(map(bytes.removeprefix, islice(stream, len(self._prefixes)), self._prefixes))
        end = stream.tell()
        had_prefixes = end - start - len(b"".join(texts)) == self._prefix_bytes
        return texts if had_prefixes else (), end - texts[-1].endswith(b"\n")

    def _by_widths(self, data: bytes, start: int, end: int) -> Sequence[bytes]:
        """The texts of records of several lines. Fields are padded, so they mostly lie where they lay."""
        if end > len(data) or data[end : end + 1] not in b"\n":
            return ()
        if self._layout is None:
            # Where widths change at every dump, a layout is seldom worth compiling.
            if self._misses > 2 and self._misses % 16:
                return ()
            prefixes = self._prefixes[0], *(b"\n" + prefix for prefix in self._prefixes[1:])
            widths = (f"{len(a)}s{len(b)}s" for a, b in zip(prefixes, self._pieces[1::2], strict=True))
            self._layout = struct.Struct("".join(widths)), prefixes
        layout, prefixes = self._layout
        pieces = layout.unpack_from(data, start)
        return pieces[1::2] if pieces[::2] == prefixes else ()

    def split_anew(self, text: bytes) -> RecordBlock | None:
        pieces = text.replace(b"\n" + self._opening, self._closing).split(self._closing)
        states = None if len(pieces) % 2 else self._states(pieces[1::2])
        if states is None:
            return None
        same = self._last is not None and pieces[::2] == self._pieces[::2]
        cores = self._last.cores if self._last and same else self._learn_cores(pieces, states)
        if cores is None:
            return None
        self._last, self._pieces = RecordBlock(text, text.count(b"\n") + 1, cores, states), pieces
        self._layout, self._misses = None, self._misses + 1
        return self._last

    def _states(self, texts: Sequence[bytes]) -> array[int] | None:
        try:
            # Packing first is faster than letting the array convert each number.
            return array("i", struct.pack(f"{len(texts)}i", *map(self._texts.__getitem__, texts)))
        except KeyError:
            return None

    def _learn_cores(self, pieces: Sequence[bytes], states: Sequence[int]) -> BlockCores | None:
        prefixes = pieces[0] + self._closing, *(self._opening + p + self._closing for p in pieces[2::2])
        cores = []
        for prefix, state in zip(prefixes, states, strict=True):
            if (match := status.PREFIX.fullmatch(prefix.decode(errors="replace"))) is None:
                return None
            cores.append(status.core_from(match, self._log.states.texts[state]))
        if len(set(cores)) < len(cores):
            return None
        self._prefixes, self._prefix_bytes = prefixes, sum(map(len, prefixes))
        numbers = array("i", map(self._log.number, cores))
        return BlockCores(numbers, sum(1 << number for number in numbers), cores[-1].device)


class BlockFinder:
    """Finds the runs of records, one for each chip in each dump."""

    def __init__(self, log: ParsedLog) -> None:
        self._log = log
        self._texts = _StateNumbers(log)
        self._chips: dict[bytes, _ChipRecords] = {}

    def split(self, data: bytes) -> Iterator[bytes | RecordBlock]:
        """The data in order, as blocks and as lines for the general path."""
        data = b"\n" + data  # Every record then follows a line end.
        done, at, dump_end = 1, 0, -1
        while first := _FIRST.search(data, at):
            start = first.start() + 1
            yield data[done:start]
            done = start
            if (chip := self._chips.get(first[0])) is None:
                if len(self._chips) > 1000:
                    self._chips.clear()
                chip = self._chips[first[0]] = _ChipRecords(self._log, self._texts, first[1], first[2])
            block = chip.like_the_last(data, start)
            if block is None:
                if dump_end < start:
                    dump_end = _find(data, b"\nDump #", start, len(data) - data.endswith(b"\n"))
                at = _end_of_chip(data, start, _find(data, b"\nk_id[", start, dump_end))
                block = chip.split_anew(data[start:at].removesuffix(b"\n-----"))
            if block:
                yield block
                at = start + len(block.text)
                done = at + 1
        yield data[done:]


def _end_of_chip(data: bytes, start: int, end: int) -> int:
    """Where the next chip's records begin, in a log that has no kernel table between its chips."""
    if (chip := CHIP.match(data, start)) is None:
        return end
    return _find(data, b"\nDevice ", data.rfind(b"\n" + chip[0], start - 1, end) + 1, end)


def _find(data: bytes, wanted: bytes, start: int, end: int) -> int:
    found = data.find(wanted, start, end)
    return end if found < 0 else found
