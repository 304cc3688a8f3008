"""The kinds of line that tt-metal's watcher writes, to its log and to the console."""

from __future__ import annotations

import functools
import re
from enum import Enum, auto

from tilescope.watcher.parse import console, status


class LineKind(Enum):
    RECORD = auto()
    RECORD_CUT_BY_EVENT = auto()
    RECORD_WITH_FAULT = auto()
    """Before April 2024 the detail of a fault followed the waypoints."""
    KERNEL = auto()
    STACK = auto()
    DUMP = auto()
    EVENT = auto()
    RETRAINING = auto()
    PAUSED = auto()
    PROCESSORS = auto()
    FILLER = auto()
    """The legend, headings and separators, which hold nothing to keep."""
    ROUTINE = auto()
    """What the console says when all is well."""
    MESSAGE = auto()
    LISTING = auto()
    """The kernels and ring buffer of a faulty core. It means nothing unless a message came before."""


_TIME = r"(\d{1,12}(?:\.\d{1,9})?)s"
_XY = r"\(x= *\d{1,4},y= *\d{1,4}\)|\d{1,4}-\d{1,4}"
EVENT = re.compile(rf"At {_TIME} (starting|attach|detach)(?: device (\d{{1,4}}))?")
PAUSED_PROCESSOR = re.compile(rf"({_XY}): ?(\w+)")
BETWEEN_DUMPS = re.compile(
    rf"(?:Dump #(\d{{1,12}}) completed at {_TIME}\n)?-----\nDump #(\d{{1,12}}) at {_TIME}\n".encode()
)
LOOKS_LIKE_WATCHER = re.compile(
    r"[rs]msg:|k_ids?[:\[]|h_id:|[Cc]ore ?\(x=|Dump #|debug_ring|stack usage"
    r"|^Device(?:$| \d+,?(?:$| (?i:wo|eth|act|idl)))|^At \d+[\d.]*s "
    r"|^\[?0x[0-9a-f]{8},|tripped an assert|using noc\d|^(?:[ \w]{1,4},){4}[ \w]{1,4}$"
)
_PATTERNS = {
    LineKind.KERNEL: re.compile(r"k_id\[ *(?P<id>\d{1,9})\]: *(?P<path>.*)"),
    LineKind.STACK: re.compile(
        r"\b(?P<processor>\w{1,24}) (?:highest )?stack usage: *"
        r"(?P<amount>\d{1,9})(?:/ *(?P<size>\d{1,9})| bytes free),?"
        rf"(?: on core (?P<core>{_XY}),)? (?:running kernel|kernel using most stack:) *"
        r"(?P<path>.*?)(?: \((?P<remark>OVERFLOW|Close to overflow)\))?$"
    ),
    LineKind.DUMP: re.compile(rf"D?ump #(\d{{1,12}}) (completed )?at {_TIME}"),
    LineKind.EVENT: EVENT,
    LineKind.RETRAINING: re.compile(
        rf"Device (\d{{1,4}}) Ethernet Core ({_XY}) retraining events: (\d{{1,9}})"
    ),
    LineKind.PAUSED: re.compile(r"Paused cores:"),
    LineKind.PROCESSORS: re.compile(r"waypoint for(.*)"),
    LineKind.FILLER: re.compile(
        r"^(?:-{3,}$|Stack usage summary|No active devices|Legend:|rmsg ?\(|smsg ?\(|k_ids: ?(?:<|kernel)"
        r"|noc<|(?:[rs]msg|rmb):<|Press ENTER|[A-Z]=\w|Comma separated|\.\.\.|…|\[\.\.\.\])"
    ),
    LineKind.ROUTINE: console.ROUTINE,
    LineKind.MESSAGE: console.MESSAGE,
}
"""Tried in this order, on a line that does not start by naming a core."""


@functools.lru_cache(maxsize=4096)
def recognise(text: str) -> tuple[LineKind, re.Match[str]] | None:
    """What a line is. For one that starts by naming a core, the match is that of `status.PREFIX`."""
    prefix = status.PREFIX.search(text) if "ore" in text else None
    # The watcher's messages name a core further on. A paste may have lost the first letter of "Watcher".
    if prefix and "atcher" not in text[: prefix.start()]:
        kind = _kind_after_core(text[prefix.end() :])
        return (kind, prefix) if kind else None
    patterns = *_PATTERNS.items(), (LineKind.MESSAGE, console.BARE_FAULT), (LineKind.LISTING, console.LISTING)
    return next(((kind, match) for kind, pattern in patterns if (match := pattern.search(text))), None)


def _kind_after_core(rest: str) -> LineKind | None:
    if EVENT.search(rest):
        return LineKind.RECORD_CUT_BY_EVENT
    squeezed = status.squeeze(rest)
    leftover = status.unread(squeezed)
    if leftover == squeezed:
        is_cut_in_first_waypoint = re.match(r"\s*[A-Z!]{0,4}$", rest)
        return None if is_cut_in_first_waypoint else LineKind.MESSAGE
    if (leftover or "=bad" in rest) and console.describes_fault(rest):
        return LineKind.RECORD_WITH_FAULT
    return LineKind.RECORD


def ends_in_whole_path(table_line: re.Match[str]) -> bool:
    """Whether a line of the kernel table or stack summary is complete."""
    return console.is_whole_path(table_line["path"]) or bool(table_line.groupdict().get("remark"))
