"""What kernels printed with DPRINT, by core and processor."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, field

from tilescope.io.text import without_colours
from tilescope.watcher.parse.status import Core

KEPT_LINES = 200
"""Of each processor. A kernel can print without end, and after a hang its last lines are the clue."""
_LONGEST_TEXT = 2000
_PROCESSORS = {"BR": "brisc", "NC": "ncrisc", "ER": "erisc", "DR": "drisc", "TR": "trisc", "DM": "dm"}
_NAME = r"BR|NC|TR[0-3]|ER[01]?|DR|DM[0-7]"
_PLACE = r"(?<![\w:.-])(\d{1,4}):(?:\(x= ?(\d{1,3}), ?y= ?(\d{1,3})\)|(\d{1,3})-(\d{1,3}))"
_SIGN = re.compile(rf":(?:\(x= ?\d+, ?y= ?\d+\)|\d+-\d+):(?:{_NAME}):")
PREFIX = re.compile(rf"^{_PLACE}:(?:{_NAME}): ?")
# Looking for the processor first is many times as fast as trying the start of a prefix at every digit.
_FROM_PROCESSOR = re.compile(rf":({_NAME}): ?([^\n]*)".encode())
_BEFORE_PROCESSOR = re.compile(rf"{_PLACE}$")
_BARE_TILE = (b"TILE: (\n", b"<TileSlice data trunc")
OWN_FILE = re.compile(r"device-(\d{1,4})_([a-z_ ]+)-core-(\d{1,3})-(\d{1,3})_(\w+)\.txt(?:\.gz)?$", re.I)
"""The name of a file in tt-metal's mode of one file for each processor."""


@dataclass
class Printed:
    """The output of one processor."""

    count: int = 0
    lines: deque[str] = field(default_factory=lambda: deque(maxlen=KEPT_LINES))

    @property
    def last(self) -> str:
        return next((line for line in reversed(self.lines) if line), "")

    def add(self, text: str) -> None:
        self.count += 1
        self.lines.append(without_colours(text[:_LONGEST_TEXT]).rstrip())


class Prints:
    def __init__(self) -> None:
        self.by_core: dict[Core, dict[str, Printed]] = {}
        self.unplaced = 0
        """Tile prints with no prefix. Other text with none cannot be told from the host's."""

    @property
    def count(self) -> int:
        return sum(each.count for processors in self.by_core.values() for each in processors.values())

    def of(self, core: Core) -> dict[str, Printed]:
        """By processor. `core` may come from another tool, which knows more of its coordinates."""
        return self.by_core.get(Core(core.device, core.kind, core.logical), {})

    def take(self, data: bytes) -> bytes:
        """Keep the printed lines among whole lines of output. Return the output with them left blank."""
        kept, done = [], 0
        known: dict[tuple[bytes, bytes], Printed | None] = {}
        for match in _FROM_PROCESSOR.finditer(data):
            start = data.rfind(b"\n", 0, match.start()) + 1
            key = data[max(start, match.start() - 32) : match.start()], match[1]
            if key not in known:
                known[key] = self._behind(key[0].decode(errors="replace"), match[1].decode())
            if (printed := known[key]) is not None:
                printed.add(match[2].decode(errors="replace"))
                kept.append(data[done:start])
                done = match.end()
        rest = b"".join([*kept, data[done:]]) if kept else data
        self.unplaced += max(map(rest.count, _BARE_TILE))
        return rest

    def own_file(self, name: str) -> Printed | None:
        """Where the lines of a file go, if its name says that one processor printed them all."""
        if (match := OWN_FILE.search(name)) is None:
            return None
        kind = "ethernet" if "eth" in match[2].lower() else "dram" if "dram" in match[2].lower() else "worker"
        return self._printed(Core(int(match[1]), kind, (int(match[3]), int(match[4]))), _processor(match[5]))

    def _behind(self, before: str, name: str) -> Printed | None:
        if (place := _BEFORE_PROCESSOR.search(without_colours(before))) is None:
            return None
        device, x, y = (int(number) for number in place.groups() if number is not None)
        kind = {"ER": "ethernet", "DR": "dram"}.get(name[:2], "worker")
        return self._printed(Core(device, kind, (x, y)), _processor(name))

    def _printed(self, core: Core, processor: str) -> Printed:
        return self.by_core.setdefault(core, {}).setdefault(processor, Printed())


def has_sign(text: str) -> bool:
    return _SIGN.search(text) is not None or any(mark.decode() in text for mark in _BARE_TILE)


def _processor(name: str) -> str:
    """`TR1` as `trisc1`, which is how the watcher and tt-triage spell it."""
    return _PROCESSORS[name[:2]] + name[2:] if re.fullmatch(_NAME, name) else name.lower()
