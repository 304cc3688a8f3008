"""The lines of a log that are not core records."""

from __future__ import annotations

import re

from tilescope.watcher.parse.console import pair
from tilescope.watcher.parse.log import StackUse

# Any line of watcher output has one of these, or follows soon after a line that has.
MARKS = re.compile(
    rb"atcher|Device \d+,? [wWaiE]|\(x=|k_id|ump.{1,2}#|stack.{1,2}usage"
    rb"|msg:|h_id|debug_ring|At.{1,2}\d|aypoint|TIMEOUT|tripped|noc\d"
)
_TIME = r"(\d{1,12}(?:\.\d{1,9})?)s"
_XY = r"\(x= *\d{1,4},y= *\d{1,4}\)|\d{1,4}-\d{1,4}"
DUMP = re.compile(rf"D?ump #(\d{{1,12}}) (completed )?at {_TIME}")
# All that tt-metal writes between the end of one dump's text and the start of the next's.
NEXT_DUMP = re.compile(
    rf"(?:Dump #(\d{{1,12}}) completed at {_TIME}\n)?-----\nDump #(\d{{1,12}}) at {_TIME}\n".encode()
)
EVENT = re.compile(rf"At {_TIME} (starting|attach|detach)(?: device (\d{{1,4}}))?")
KERNEL = re.compile(r"k_id\[ *(\d{1,9})\]: *(.*)")
STACK = re.compile(
    r"\b(\w{1,24}) (?:highest )?stack usage: *(\d{1,9})(?:/ *(\d{1,9})| bytes free),?"
    rf"(?: on core ({_XY}),)? (?:running kernel|kernel using most stack:) *"
    r"(.*?)( \((?:OVERFLOW|Close to overflow)\))?$"
)
RETRAINING = re.compile(rf"Device (\d{{1,4}}) Ethernet Core ({_XY}) retraining events: (\d{{1,9}})")
PAUSED = re.compile(rf"({_XY}): ?(\w+)")
# The legend and separators: understood, with nothing to keep.
SILENT = re.compile(
    r"-{3,}$|Stack usage summary|No active devices|Legend:|rmsg ?\(|smsg ?\(|k_ids: ?(?:<|kernel)|noc<"
    r"|(?:[rs]msg|rmb):<|Press ENTER|[A-Z]=\w|Comma separated"
)
# The rest of a wrapped message, if one is open; otherwise a message of its own.
NAMES_CORE_LATE = re.compile(r"(?!Device|Core|On core|Watcher|.*(?:msg:|k_id|stack usage:)).*ore ?\(x=")
LOOKS_LIKE = re.compile(
    r"[rs]msg:|k_ids?[:\[]|h_id:|[Cc]ore ?\(x=|Dump #|debug_ring|stack usage"
    r"|^Device(?:$| \d+,?(?:$| (?i:wo|eth|act|idl)))|^At \d+[\d.]*s "
    r"|^\[?0x[0-9a-f]{8},|tripped an assert|using noc\d|^(?:[ \w]{1,4},){4}[ \w]{1,4}$"
)


def stack_use(match: re.Match[str]) -> StackUse:
    amount, size = int(match[2]), int(match[3]) if match[3] else None
    remark = {None: "", " (OVERFLOW)": "overflow"}.get(match[6], "near overflow")
    free = amount if size is None else size - amount
    return StackUse(match[1].lower(), pair(match[4]) if match[4] else None, match[5], free, size, remark)
