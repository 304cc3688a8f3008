"""Lead one file's text to the parser: in bulk where it is as tt-metal wrote it, else through repair.

Both ways give the same result. Trying the bulk way first spares a clean log the cost of being looked over.
"""

from __future__ import annotations

from tilescope.watcher.parse import prints
from tilescope.watcher.parse.blocks import CHIP, BlockFinder
from tilescope.watcher.parse.log import ParsedLog
from tilescope.watcher.parse.parser import Parser
from tilescope.watcher.repair.cleaning import Margin
from tilescope.watcher.repair.paste import PasteRepair
from tilescope.watcher.repair.skimming import Skimmer
from tilescope.watcher.triage.text import TriageText

PIECE_BYTES = 2**18


class LogReader:
    """Feed it text, however it is cut. A line is read once it has its end."""

    def __init__(self, log: ParsedLog, source: str) -> None:
        self._parser, self._blocks = Parser(log, source), BlockFinder(log)
        self._margin, self._repair = Margin(), PasteRepair()
        self._triage, self._prints = TriageText(log.sections, source), log.prints
        self._own_prints = log.prints.own_file(source)
        self._skimmer = Skimmer()
        self._lines_read = 0
        self._waiting = b""
        # glibc gives freed memory back to the system unless it has once freed a larger block. Without this
        # one, a third of the time goes to page faults on the copies of each piece.
        bytes(16 * PIECE_BYTES)

    def feed(self, text: str, *, more_ready: bool = False) -> None:
        """With `more_ready`, a chip's records or a message may wait to be read with their rest."""
        data = self._waiting + text.encode()
        if more_ready and len(data) < PIECE_BYTES // 2:
            self._waiting = data
            return
        end = data.rfind(b"\n", 0, _last_gap(data) if more_ready else None) + 1 or data.rfind(b"\n") + 1
        self._waiting = data[end:] if end else data[:PIECE_BYTES]
        if self._own_prints is not None:
            for line in data[:end].decode(errors="replace").splitlines():
                self._own_prints.add(prints.PREFIX.sub("", line))
            return
        if not self._triage.is_open(self._lines_read) and self._skimmer.can_skip(data):
            self._lines_read += data.count(b"\n", 0, end)
            return
        for part in self._blocks.split(self._margin.strip(data[:end])):
            if isinstance(part, bytes):
                taken = self._parser.take_between_blocks(part)
                self._lines_read += part.count(b"\n", 0, taken)
                if taken < len(part):
                    self._line_by_line(part[taken:])
            elif self._parser.take_block(part):
                self._lines_read += part.line_count
            else:
                self._line_by_line(part.text + b"\n")

    def close(self) -> None:
        self.feed("" if self._waiting.endswith(b"\n") or (self._own_prints and not self._waiting) else "\n")

    def _line_by_line(self, data: bytes) -> None:
        rest = self._prints.take(self._triage.take(data, self._lines_read + 1))
        for line in self._repair.repaired(rest, self._lines_read + 1, self._parser.open_record):
            self._parser.take_line(line.number, line.text)
        self._lines_read += data.count(b"\n")


def _last_gap(data: bytes) -> int:
    """A late place in the line that starts a dump's or a chip's records, or else the end."""
    earliest, whole_lines = len(data) // 4, data.rfind(b"\n")
    if (dump := data.rfind(b"Dump #", earliest, whole_lines)) >= 0:
        line_end = data.find(b"\n", dump)
        return dump if b"completed" in data[dump:line_end] else line_end + 1
    chip = CHIP.match(data, max(0, data.rfind(b"Device ", earliest, whole_lines)))
    return max(data.find(chip[0], earliest), 0) if chip else len(data)
