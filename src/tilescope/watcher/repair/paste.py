"""From lines as they were pasted to the lines that tt-metal wrote."""

from __future__ import annotations

import re
from dataclasses import dataclass

from tilescope.watcher.parse import status
from tilescope.watcher.parse.console import BARE_FAULT
from tilescope.watcher.parse.lines import LOOKS_LIKE_WATCHER, LineKind, ends_in_whole_path, recognise
from tilescope.watcher.repair.cleaning import LineNumbers, clean, split_run_on
from tilescope.watcher.repair.wrapping import continues_message, rejoined

_NEAR_LINES = 100
_WATCHER_WORDS = re.compile(
    rb"atcher|Device \d+,? [wWaiE]|\(x=|k_id|ump.{1,2}#|stack.{1,2}usage"
    rb"|msg:|h_id|debug_ring|At.{1,2}\d|aypoint|TIMEOUT|tripped|noc\d"
    rb"|NOC|cast [rw]|data race|arg index|overflowed L1|hardware fault"
)
"""Any line of watcher output has one of these, or is near a line that has. A first letter may be lost."""
_NAMES_CORE_LATE = re.compile(r"(?!Device|Core|On core|Watcher|.*(?:msg:|k_id|stack usage:)).*ore ?\(x=")
"""A message that was wrapped before the name of its core goes on with what looks like a message itself."""
_STARTS_FAULT = re.compile(r"(?i:\w*risc\d?):? (?:using|tripped|detected|accessed|overflowed|used|tried)")


@dataclass
class RepairedLine:
    number: int
    """Where it starts in the paste."""
    text: str
    """A record or a message keeps the line ends at which it was broken, since they may stand for spaces."""
    kind: LineKind | None


def _repeats_fault(line: RepairedLine | None, text: str) -> bool:
    """Whether the text starts a second fault, and so is not the rest of the first."""
    return bool(line and _STARTS_FAULT.match(text) and BARE_FAULT.search(line.text))


class PasteRepair:
    """Repairs one file, a piece at a time. Other programs' output is left out."""

    def __init__(self) -> None:
        self._numbers = LineNumbers()
        self._last_watcher_line = 0
        self._has_message = False
        self._lines: list[RepairedLine] = []
        self._record: RepairedLine | None = None
        self._fields: str | None = None
        """What follows the core's name in a record that may go on. `_record` is its line."""
        self._unfinished: RepairedLine | None = None
        """Any other line that the next may finish."""

    def repaired(self, data: bytes, first_line: int, open_record: str | None = None) -> list[RepairedLine]:
        """`open_record` has the fields of a record just before `data`, with which `data` may go on."""
        self._lines, self._record, self._fields, self._unfinished = [], None, open_record, None
        for number, pasted in enumerate(rejoined(data.splitlines()), first_line):
            # Most of a console log is other output, which is not worth cleaning.
            if self._fields is not None or _WATCHER_WORDS.search(pasted, 0, status.LONGEST_LINE):
                self._last_watcher_line = number
            if number - self._last_watcher_line < _NEAR_LINES:
                for line in split_run_on(pasted):
                    self._take(number, line[: status.LONGEST_LINE].decode(errors="replace"))
        return self._lines

    def _take(self, number: int, pasted: str) -> None:
        text, starts_message = clean(pasted)
        # Cleaning takes a leading number for a line number, but a wrapped line may go on with one.
        is_numbered, bare = self._numbers.starts_with_one(pasted, number), pasted.strip()
        if not text and (is_numbered or not bare.isdigit()):
            return
        keeps_number = not is_numbered and bare[:1].isdigit() and not re.match(r"\d{4}-\d\d-", bare)
        ending = bare if keeps_number else text
        unfinished, self._unfinished = None if starts_message else self._unfinished, None

        found = recognise(text)
        may_go_on = _NAMES_CORE_LATE.match(text) or (found and found[1].re is BARE_FAULT)
        if may_go_on and not _repeats_fault(unfinished, text) and self._finish(unfinished, ending):
            return
        if kind := self._kind(text):
            self._lines.append(RepairedLine(number, text, kind))
            self._open(self._lines[-1])
        elif any(self._add_to_record(number, form) for form in (ending, text, bare)):
            return
        elif not self._finish(unfinished, ending) and LOOKS_LIKE_WATCHER.search(text):
            self._fields, self._unfinished = None, RepairedLine(number, text, None)
            self._lines.append(self._unfinished)

    def _kind(self, text: str) -> LineKind | None:
        found = recognise(text)
        return found[0] if found and (found[0] is not LineKind.LISTING or self._has_message) else None

    def _open(self, line: RepairedLine) -> None:
        """Note in what way the next line could go on with this one."""
        if line.kind is LineKind.ROUTINE or (found := recognise(line.text)) is None:
            return
        self._record = line
        self._fields = line.text[found[1].end() :] if line.kind is LineKind.RECORD else None
        self._has_message |= line.kind in (LineKind.MESSAGE, LineKind.RECORD_WITH_FAULT)
        is_cut_path = line.kind in (LineKind.KERNEL, LineKind.STACK) and not ends_in_whole_path(found[1])
        if is_cut_path or line.kind in (LineKind.MESSAGE, LineKind.LISTING):
            self._unfinished = line

    def _add_to_record(self, number: int, text: str) -> bool:
        if self._fields is None or not status.continues(self._fields, text):
            return False
        self._fields += f"\n{text}"
        if self._record:
            self._record.text += f"\n{text}"
        else:
            self._record = RepairedLine(number, text, None)
            self._lines.append(self._record)
        return True

    def _finish(self, line: RepairedLine | None, rest: str) -> bool:
        """Add `rest` to a message, to a path, or to a fragment that is only understood with it."""
        if line is None:
            return False
        if line.kind in (LineKind.MESSAGE, LineKind.LISTING):
            if continues_message(line.text.split("\n"), rest):
                line.text, self._unfinished = f"{line.text}\n{rest}", line
            return self._unfinished is line
        is_path = line.kind is not None
        if is_path and " " in rest.partition(" (")[0]:
            return False
        for gap in ("",) if is_path else ("", " "):
            if kind := self._kind(line.text + gap + rest):
                line.text, line.kind = line.text + gap + rest, kind
                self._open(line)
                return True
        return False
