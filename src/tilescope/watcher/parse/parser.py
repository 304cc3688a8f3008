"""Build a log from one file's watcher text, as tt-metal wrote it. Mending a paste is left to `repair`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from tilescope.watcher.parse import lines, status
from tilescope.watcher.parse.blocks import RecordBlock
from tilescope.watcher.parse.console import pair
from tilescope.watcher.parse.lines import LineKind
from tilescope.watcher.parse.log import Dump, LoggedRun, ParsedLog, StackUse, Unread

_MOST_UNREAD = 1000
_MOST_TABLE_LINES = 50_000
_PLAIN_TABLE_LINE = re.compile(rb"(?:k_id\[[ \d]+\]:|\t\w+ highest stack)[\w ./:,()=+-]{1,4000}")
_WAYPOINT_LIST = re.compile(r"^\s*(?:[^,\s]{1,4}, *)+[A-Z0-9!]{1,4}")
_TableEntry = tuple[int, str] | StackUse | None
"""A kernel's id and path, a stack's use, or a heading."""


def _table_entry(kind: LineKind, match: re.Match[str]) -> _TableEntry:
    if kind is LineKind.KERNEL:
        return int(match["id"]), match["path"]
    amount, size = int(match["amount"]), int(match["size"]) if match["size"] else None
    remark = {None: "", "OVERFLOW": "overflow"}.get(match["remark"], "near overflow")
    free = amount if size is None else size - amount
    core = pair(match["core"]) if match["core"] else None
    return StackUse(match["processor"].lower(), core, match["path"], free, size, remark)


class _TableEntries(dict[bytes, _TableEntry]):
    """The lines of kernel tables and stack summaries, which recur in every dump. KeyError for any other."""

    def __missing__(self, line: bytes) -> _TableEntry:
        if line == b"Stack usage summary:":
            return self.setdefault(line, None)
        found = lines.recognise(line.decode().strip()) if _PLAIN_TABLE_LINE.fullmatch(line) else None
        if not found or found[0] not in (LineKind.KERNEL, LineKind.STACK):
            raise KeyError(line)
        if not lines.ends_in_whole_path(found[1]):
            raise KeyError(line)
        if len(self) > _MOST_TABLE_LINES:
            self.clear()
        return self.setdefault(line, _table_entry(*found))


class Parser:
    """Takes a file's text in order, in bulk or a line at a time. `log` is up to date after every call."""

    def __init__(self, log: ParsedLog, source: str) -> None:
        self.log, self._source = log, source
        self._table_entries = _TableEntries()
        self._last_tables: dict[tuple[LoggedRun | None, int | None], bytes] = {}
        self._run: LoggedRun | None = None
        self._dump: Dump | None = None
        self._cores_in_dump = 0  # A bit for each core's number.
        self._device: int | None = None
        self._unnamed_chip = 0
        self._record_is_open = False

    @property
    def open_record(self) -> str | None:
        """The fields of the last record, for as long as another line may add to them."""
        return self.log.states.texts[self._current_dump().states[-1]] if self._record_is_open else None

    def take_block(self, block: RecordBlock) -> bool:
        """Take a run of records, unless they must go line by line to tell their dump or their chip."""
        cores, run = block.cores, self._run or self._new_run()
        if self._cores_in_dump & cores.mask or (cores.device is None and len(run.attached) > 1):
            return False
        dump = self._current_dump()
        dump.cores.extend(cores.numbers)
        dump.states.extend(block.states)
        self._cores_in_dump |= cores.mask
        self._device, self._record_is_open = cores.device, True
        run.detached = False
        return True

    def take_between_blocks(self, data: bytes) -> int:
        """Take a chip's tables and then the start of the next dump. Return how many bytes were such."""
        end = data.find(b"Dump #")
        table = data if end < 0 else data[:end].removesuffix(b"-----\n")
        if table and not self._take_table(table):
            return 0
        if (marks := lines.BETWEEN_DUMPS.fullmatch(data, len(table))) is None:
            return len(table)
        if marks[1]:
            self._end_dump(int(marks[1]), float(marks[2]))
        self._start_dump(int(marks[3]), float(marks[4]))
        return len(data)

    def _take_table(self, table: bytes) -> bool:
        if table != self._last_tables.get((self._run, self._device)):
            if not table.endswith(b"\n"):
                return False
            try:
                self._note(list(map(self._table_entries.__getitem__, table.splitlines())))
            except KeyError:
                return False
            self._last_tables[self._run, self._device] = table
        self._record_is_open = False
        return True

    def take_line(self, number: int, text: str) -> None:
        """Take one line. A record or a message may hold the line ends over which it was spread."""
        first, *more = text.split("\n")
        found = lines.recognise(first)
        if found is None or (found[0] is LineKind.LISTING and not (self._run and self._run.console.messages)):
            self._other_line(number, text)
            return
        kind, match = found
        if kind is LineKind.ROUTINE:
            self._current_run().console.note_routine(first)
            return
        self._record_is_open = False
        match kind:
            case LineKind.RECORD:
                self._add_record(match, text[match.end() :])
                self._record_is_open = True
                self._check_record(number, text)
            case LineKind.RECORD_CUT_BY_EVENT if event := lines.EVENT.search(first, match.end()):
                cut = self._add_record(match, first[match.end() : event.start()])
                self._current_run().cut_by_detach = cut
                self._event(event)
            case LineKind.RECORD_WITH_FAULT:
                self._record_with_fault(number, match, first[match.end() :])
            case LineKind.KERNEL | LineKind.STACK:
                self._note([_table_entry(kind, match)])
                self._last_tables.pop((self._run, self._device), None)
            case LineKind.DUMP:
                (self._end_dump if match[2] else self._start_dump)(int(match[1]), float(match[3]))
            case LineKind.EVENT:
                self._event(match)
            case LineKind.RETRAINING:
                self._current_run().retrainings[int(match[1]), pair(match[2])] = int(match[3])
            case LineKind.PAUSED:
                for at, processor in lines.PAUSED_PROCESSOR.findall(first):
                    self._current_dump().paused += ((self._device, pair(at), processor.lower()),)
            case LineKind.PROCESSORS:
                self._current_run().processors = tuple(status.squeeze(match[1]).lower().split(","))
            case LineKind.MESSAGE | LineKind.LISTING:
                self._current_run().console.add(number, [first, *more])

    def _other_line(self, number: int, text: str) -> None:
        """A record's kernel ids and ring buffer have lines of their own."""
        if (fields := self.open_record) is not None and status.continues(fields, text):
            joined = f"{fields}\n{text}"
            self._current_dump().states[-1] = self.log.states.add(joined, status.squeeze(joined))
            self._check_record(number, text)
        elif lines.LOOKS_LIKE_WATCHER.search(text):
            self._record_is_open = False
            self._not_understood(number, text)

    def _check_record(self, number: int, text: str) -> None:
        if status.unread(status.squeeze(self.open_record or "")):
            self._not_understood(number, text)

    def _not_understood(self, number: int, text: str) -> None:
        self.log.unread_count += 1
        if len(self.log.unread) < _MOST_UNREAD:
            self.log.unread.append(Unread(self._source, number, text[:400].replace("\n", " ")))

    def _current_run(self) -> LoggedRun:
        return self._run or self._new_run()

    def _new_run(self) -> LoggedRun:
        self._run, self._dump, self._cores_in_dump = LoggedRun(self._source), None, 0
        self.log.runs.append(self._run)
        return self._run

    def _current_dump(self) -> Dump:
        return self._dump or self._new_dump(None, None)

    def _new_dump(self, number: int | None, time_s: float | None) -> Dump:
        run = self._current_run()  # Starting a run forgets the current dump, so it comes first.
        self._dump, self._cores_in_dump, self._unnamed_chip = Dump(number, time_s), 0, 0
        run.dumps.append(self._dump)
        return self._dump

    def _start_dump(self, number: int, time_s: float) -> None:
        dumps = self._current_run().dumps
        if dumps and (last := dumps[-1].number) is not None and number <= last:
            self._new_run()
        self._new_dump(number, time_s)
        self._record_is_open = False

    def _end_dump(self, number: int, time_s: float) -> None:
        if self._dump and self._dump.number in (None, number):
            if self._dump.number is None:
                self._dump.number, self._dump.time_s = number, time_s
            self._dump.completed = True
        self._dump, self._cores_in_dump = None, 0

    def _note(self, entries: Iterable[_TableEntry]) -> None:
        run = self._current_run()
        for entry in entries:
            if isinstance(entry, tuple):
                run.kernels[entry[0]] = entry[1]
            elif entry:
                run.stacks[self._device, entry.processor] = entry

    def _event(self, match: re.Match[str]) -> None:
        run = self._current_run()
        if match[2] == "starting":
            if run.dumps or run.attached:
                self._new_run()
        elif match[2] == "detach":
            run.detached = True
        elif match[3]:
            run.detached = False
            if int(match[3]) not in run.attached:
                run.attached.append(int(match[3]))

    def _record_with_fault(self, number: int, prefix: re.Match[str], rest: str) -> None:
        self._add_record(prefix, rest)
        console = self._current_run().console
        console.add(number, [prefix.group() + _WAYPOINT_LIST.sub("", rest)])
        if codes := self.log.states[self._current_dump().states[-1]].waypoints:
            console.add(number, [f"Last waypoint: {','.join(codes)}"])

    def _add_record(self, prefix: re.Match[str], fields: str) -> int:
        """Return the core's number."""
        run, core = self._current_run(), status.core_from(prefix, fields)
        if core.device is None and len(run.attached) > 1 and core.prefix.startswith("C"):
            # Logs of 2023 print chip after chip without naming them, so a core that recurs starts the next.
            if self._is_in_dump(self.log.number(replace(core, device=run.attached[self._unnamed_chip]))):
                self._unnamed_chip = min(self._unnamed_chip + 1, len(run.attached) - 1)
            core = replace(core, device=run.attached[self._unnamed_chip])
        number = self.log.number(core)
        dump = self._new_dump(None, None) if self._is_in_dump(number) else self._current_dump()
        dump.cores.append(number)
        dump.states.append(self.log.states.add(fields, status.squeeze(fields)))
        self._cores_in_dump |= 1 << number
        self._device, run.detached = core.device, False
        return number

    def _is_in_dump(self, core_number: int) -> bool:
        return bool(self._cores_in_dump >> core_number & 1)
