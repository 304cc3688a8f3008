"""The fast path: runs of records exactly as tt-metal wrote them.

Fields are padded, so a chip's records nearly always lie where they lay in the dump before, and one
`struct` call cuts them into prefixes and texts. Most texts have been met, so almost no Python runs per
record. A new op id changes every line but only a handful of texts, which is why the halves are kept apart.
"""

from __future__ import annotations

import re
import struct
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilescope.watcher import status
from tilescope.watcher.log import WatcherLog

_FIRST = re.compile(rb"\n(Device |Core )[^\n:]{9,90}([)\]]:)")
_MOST_REMEMBERED = 20_000
_DIGITS_ALIKE = bytes.maketrans(b"23456789", b"11111111")


class Cores(NamedTuple):
    numbers: array[int]
    mask: int
    """A bit for each number."""
    device: int | None


class Block(NamedTuple):
    text: bytes
    line_count: int
    cores: Cores
    states: array[int]


class _Texts(dict[bytes, int]):
    """State numbers by record text. KeyError if the text is anything but well-formed fields."""

    __slots__ = ("_add", "_shapes")

    def __init__(self, log: WatcherLog) -> None:
        self._add = log.states.add
        self._shapes: set[bytes] = set()

    def __missing__(self, raw: bytes) -> int:
        if not raw.isascii():
            raise KeyError(raw)
        squeezed = raw.translate(None, b" \t\n").decode()
        # Texts that differ only in their digits are well-formed together.
        if (shape := raw.translate(_DIGITS_ALIKE)) not in self._shapes:
            if squeezed.count("k_id") != 1 or status.unread(squeezed) or "=bad" in squeezed:
                raise KeyError(raw)
            self._shapes.add(shape)
        if len(self) > _MOST_REMEMBERED:
            self.clear()
            self._shapes.clear()
        number = self[raw] = self._add(raw.decode(), squeezed)
        return number


class _Chip:
    """Reads the runs of records that start with one core, by the pattern of the last."""

    def __init__(self, log: WatcherLog, texts: _Texts, opening: bytes, closing: bytes) -> None:
        self._log, self._texts, self._opening, self._closing = log, texts, opening, closing
        self._last: Block | None = None
        self._pieces: list[bytes] = []
        self._stencil: tuple[struct.Struct, tuple[bytes, ...]] | None = None
        self._misses = 0

    def like_the_last(self, data: bytes, start: int) -> Block | None:
        last = self._last
        end = start + len(last.text) if last else 0
        if last is None or end > len(data) or data[end : end + 1] not in b"\n":
            return None
        if data.startswith(last.text, start):
            return last
        # Where widths change at every dump, as before fields were padded, a stencil is seldom worth cutting.
        if self._stencil is None and self._misses > 2 and self._misses % 16:
            return None
        cutter, prefixes = self._stencil = self._stencil or self._cut_stencil()
        pieces = cutter.unpack_from(data, start)
        states = self._states(pieces[1::2]) if pieces[::2] == prefixes else None
        if states is None:
            return None
        self._last, self._misses = Block(data[start:end], last.line_count, last.cores, states), 0
        return self._last

    def afresh(self, text: bytes) -> Block | None:
        pieces = text.replace(b"\n" + self._opening, self._closing).split(self._closing)
        states = None if len(pieces) % 2 else self._states(pieces[1::2])
        if states is None:
            return None
        same = self._last is not None and pieces[::2] == self._pieces[::2]
        cores = self._last.cores if self._last and same else self._cores(pieces, states)
        if cores is None:
            return None
        self._last, self._pieces = Block(text, text.count(b"\n") + 1, cores, states), pieces
        self._stencil, self._misses = None, self._misses + 1
        return self._last

    def _states(self, texts: Sequence[bytes]) -> array[int] | None:
        try:
            # Packing first is faster than letting the array convert each number.
            return array("i", struct.pack(f"{len(texts)}i", *map(self._texts.__getitem__, texts)))
        except KeyError:
            return None

    def _prefixes(self, pieces: Sequence[bytes]) -> tuple[bytes, ...]:
        later = (b"\n" + self._opening + piece + self._closing for piece in pieces[2::2])
        return pieces[0] + self._closing, *later

    def _cut_stencil(self) -> tuple[struct.Struct, tuple[bytes, ...]]:
        prefixes = self._prefixes(self._pieces)
        widths = (f"{len(a)}s{len(b)}s" for a, b in zip(prefixes, self._pieces[1::2], strict=True))
        return struct.Struct("".join(widths)), prefixes

    def _cores(self, pieces: Sequence[bytes], states: Sequence[int]) -> Cores | None:
        cores = []
        for prefix, state in zip(self._prefixes(pieces), states, strict=True):
            if (match := status.PREFIX.fullmatch(prefix.decode(errors="replace").lstrip())) is None:
                return None
            cores.append(status.core_from(match, self._log.states.texts[state]))
        if len(set(cores)) < len(cores):
            return None
        numbers = array("i", map(self._log.number, cores))
        return Cores(numbers, sum(1 << number for number in numbers), cores[-1].device)


class Blocks:
    def __init__(self, log: WatcherLog) -> None:
        self._log = log
        self._texts = _Texts(log)
        self._chips: dict[bytes, _Chip] = {}

    def split(self, data: bytes) -> Iterator[bytes | Block]:
        """The data in order, as blocks and as lines for the general path."""
        done = at = 0
        dump_end = -1
        while first := _FIRST.search(data, at):
            start = first.start() + 1
            yield data[done:start]
            done = start
            if (chip := self._chips.get(first[0])) is None:
                if len(self._chips) > 1000:
                    self._chips.clear()
                chip = self._chips[first[0]] = _Chip(self._log, self._texts, first[1], first[2])
            block = chip.like_the_last(data, start)
            if block is None:
                if dump_end < start:
                    dump_end = _find(data, b"\nDump #", start, len(data) - data.endswith(b"\n"))
                at = _find(data, b"\nk_id[", start, dump_end)
                block = chip.afresh(data[start:at].removesuffix(b"\n-----"))
            if block:
                yield block
                at = start + len(block.text)
                done = at + 1
        yield data[done:]


def _find(data: bytes, wanted: bytes, start: int, end: int) -> int:
    found = data.find(wanted, start, end)
    return end if found < 0 else found
