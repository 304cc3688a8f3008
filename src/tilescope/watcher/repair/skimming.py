"""Pass over the stretches of a long console log in which nothing is for the watcher's readers."""

from __future__ import annotations

_READ_IN_FULL_BYTES = 2**17
"""A paste may be wrapped or cut in the middle of a mark, so the start of every file is read line by line."""
_MARKS = "|".join(
    (
        r"atcher (?:det|found|data|unex|read|stopped|log file)|Host watcher|TIMEOUT: device|Last waypoint",
        r"ore ?\(x=[ \d]+,y=[ \d]+\)(?::|\[| virtual| phys)|[rs]msg:|k_id|ump #\d|At [\d.]+s |stack usage",
        r"debug_ring|retraining events|Paused cores",
        r"(?:check|dump|device|inspector)_\w+\.py(?:\W+[\d.]+s\])?:[^\w:]|Callstack|Op Name|\(\) at |\)\]: ",
        r"risc\d? *(?:│|[|,])|:(?:BR|NC|TR\d|ER\d?|DR|DM\d):|TILE: \(|<TileSlice",
        r"tripped|using (?:noc|NOC)|tried to \w+cast|data race|NOC transaction|missing NOC|invalid N[oO]C",
        r"arg index|overflowed L1|hardware fault",
    )
)


class Skimmer:
    """Is shown one file's pieces in order. What follows a mark may belong to it, so the next is read too."""

    def __init__(self) -> None:
        self._bytes_seen = 0
        self._had_mark = True

    def can_skip(self, data: bytes) -> bool:
        self._bytes_seen += len(data)
        if self._bytes_seen <= _READ_IN_FULL_BYTES or len(data) < 2**16:
            self._had_mark = True
            return False
        had_mark, self._had_mark = self._had_mark, b"msg:" in data[:4096] or _has_mark(data)
        return not (had_mark or self._had_mark)


def _has_mark(data: bytes) -> bool:
    """Arrow's engine tries all the marks in one pass, dozens of times as fast as Python's."""
    import pyarrow as pa
    import pyarrow.compute as pc

    return bool(pc.match_substring_regex(pa.scalar(data, pa.large_binary()), _MARKS).as_py())
