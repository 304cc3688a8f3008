"""The fast path: runs of records exactly as tt-metal wrote them.

A run is cut into prefixes and texts by two bytes operations. The prefixes are nearly always those of the
dump before, and most texts have been met, so almost no Python runs per record. A new op id changes every
line of a dump but only a handful of texts, which is why the halves are looked up apart.
"""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator
from typing import NamedTuple

from tilescope.watcher import status
from tilescope.watcher.log import WatcherLog

_FIRST = re.compile(rb"\n(Device |Core )[^\n:]{9,90}([)\]]:)")
_MOST_REMEMBERED = 20_000


class Block(NamedTuple):
    text: bytes
    line_count: int
    device: int | None
    cores: array[int]
    mask: int
    """A bit for each core number."""
    states: list[int]


class _Layout(NamedTuple):
    prefixes: list[bytes]
    cores: array[int]
    mask: int


class _Texts(dict[bytes, int]):
    """State numbers by record text. KeyError if the text is anything but well-formed fields."""

    def __init__(self, log: WatcherLog) -> None:
        self._states = log.states

    def __missing__(self, raw: bytes) -> int:
        text = raw.decode(errors="replace")
        squeezed = status.squeeze(text)
        if squeezed.count("k_id") != 1 or status.unread(squeezed) or "=bad" in squeezed:
            raise KeyError(raw)
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        number = self[raw] = self._states.add(text, squeezed)
        return number


class Blocks:
    def __init__(self, log: WatcherLog) -> None:
        self._log = log
        self._texts = _Texts(log)
        self._layouts: dict[tuple[bytes, int], _Layout] = {}
        self._previous: dict[bytes, Block] = {}

    def split(self, data: bytes) -> Iterator[tuple[bytes, Block | None]]:
        """The data in order, as lines for the general path each followed by a block."""
        done = at = 0
        dump_end = -1
        while first := _FIRST.search(data, at):
            start = first.start() + 1
            previous = self._previous.get(first.group())
            if previous and data.startswith(previous.text, start):
                block: Block | None = previous
                at = start + len(previous.text)
            else:
                if dump_end < start:
                    dump_end = _find(data, b"\nDump #", start, len(data) - data.endswith(b"\n"))
                at = _find(data, b"\nk_id[", start, dump_end)
                block = self._block(data[start:at].removesuffix(b"\n-----"), first[1], first[2])
            if block and data[start + len(block.text) : start + len(block.text) + 1] in b"\n":
                if len(self._previous) > 1000:
                    self._previous.clear()
                self._previous[first.group()] = block
                yield data[done:start], block
                at = start + len(block.text)
                done = at + 1
        yield data[done:], None

    def _block(self, text: bytes, opening: bytes, closing: bytes) -> Block | None:
        pieces = text.replace(b"\n" + opening, closing).split(closing)
        prefixes, texts = pieces[::2], pieces[1::2]
        if len(prefixes) != len(texts):
            return None
        try:
            states = list(map(self._texts.__getitem__, texts))
        except KeyError:
            return None
        key = prefixes[0], len(prefixes)
        layout = self._layouts.get(key)
        if layout is None or layout.prefixes != prefixes:
            whole = [prefixes[0] + closing, *(opening + prefix + closing for prefix in prefixes[1:])]
            matches = [status.PREFIX.fullmatch(prefix.decode(errors="replace")) for prefix in whole]
            cores = [
                status.core_from(match, self._log.states.texts[state])
                for match, state in zip(matches, states, strict=True)
                if match
            ]
            if len(set(cores)) < len(prefixes):
                return None
            numbers = array("i", map(self._log.number, cores))
            if len(self._layouts) > 1000:
                self._layouts.clear()
            layout = self._layouts[key] = _Layout(prefixes, numbers, sum(1 << n for n in numbers))
        device = self._log.cores[layout.cores[-1]].device
        return Block(text, text.count(b"\n") + 1, device, layout.cores, layout.mask, states)


def _find(data: bytes, wanted: bytes, start: int, end: int) -> int:
    found = data.find(wanted, start, end)
    return end if found < 0 else found
