"""Turn watcher text into a WatcherLog, a piece at a time.

Runs of records as tt-metal wrote them are split and looked up in bulk (`blocks`). Every other line, and so
any paste, is cleaned and read on its own. Both paths give the same result.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from tilescope.watcher.parse import frame, status
from tilescope.watcher.parse.blocks import Blocks
from tilescope.watcher.parse.console import describes_fault, is_whole_path, pair
from tilescope.watcher.parse.log import Dump, Run, StackUse, Unread, WatcherLog
from tilescope.watcher.repair.paste import LineNumbers, Margin, clean, unglued, unwrapped
from tilescope.watcher.repair.wrapping import rejoined

LONGEST_LINE = 4096
_MOST_UNREAD = 1000
_NEAR_LINES = 100
_Fact = tuple[int, str] | StackUse | None
"""A line of a chip's table: a kernel's id and path, a stack's use, or a heading."""


class Parser:
    """Feed it whole lines of UTF-8 with LF ends. `log` is up to date after every call."""

    def __init__(self, log: WatcherLog | None = None) -> None:
        self.log = log or WatcherLog()
        self._blocks = Blocks(self.log)
        self._facts: dict[bytes, _Fact] = {}
        self.open("text")

    def open(self, source: str) -> None:
        """Start on another file."""
        self._source, self._margin = source, Margin()
        self._line = self._marked_line = 0
        self._tables: dict[tuple[Run | None, int | None], tuple[bytes, int]] = {}
        self._run: Run | None = None
        self._dump: Dump | None = None
        self._in_dump = 0  # A bit for each core that the current dump has.
        self._device: int | None = None
        self._unnamed_chip = 0
        self._numbers = LineNumbers()
        self._record_open = False
        self._wrap: Callable[[str], bool] | None = None

    def feed(self, data: bytes) -> None:
        for block in self._blocks.split(self._margin.strip(data)):
            if isinstance(block, bytes):
                self._between_blocks(block)
                continue
            if self._in_dump & block.cores.mask or (
                block.cores.device is None and len(self.run.attached) > 1
            ):
                self._lines(block.text)
                continue
            dump = self._current_dump()
            dump.cores.extend(block.cores.numbers)
            dump.states.extend(block.states)
            self._in_dump |= block.cores.mask
            self._line += block.line_count
            self._device, self._record_open, self._wrap = block.cores.device, True, None
            self.run.detached = False

    @property
    def run(self) -> Run:
        return self._run or self._new_run()

    def _new_run(self) -> Run:
        self._run, self._dump, self._in_dump = Run(self._source), None, 0
        self.log.runs.append(self._run)
        return self._run

    def _new_dump(self, number: int | None, time_s: float | None) -> Dump:
        run = self.run  # Starting a run forgets the current dump, so it comes first.
        self._dump, self._in_dump, self._unnamed_chip = Dump(number, time_s), 0, 0
        run.dumps.append(self._dump)
        return self._dump

    def _current_dump(self) -> Dump:
        return self._dump or self._new_dump(None, None)

    def _between_blocks(self, data: bytes) -> None:
        """As tt-metal writes it, that is a chip's kernel table, and perhaps the start of the next dump."""
        end = data.find(b"Dump #")
        table = data if end < 0 else data[:end].removesuffix(b"-----\n")
        if not self._known_table(table):
            self._lines(data)
        elif turn := frame.NEXT_DUMP.fullmatch(data, len(table)):
            self._line += 3 if turn[1] else 2
            if turn[1]:
                self._end_dump(int(turn[1]), float(turn[2]))
            self._start_dump(int(turn[3]), float(turn[4]))
        elif end >= 0:
            self._lines(data[len(table) :])

    def _known_table(self, table: bytes) -> bool:
        """Take a kernel table and stack summary if all their lines have been met, as they mostly have."""
        if not table.endswith(b"\n"):
            return not table
        key = self._run, self._device
        last, line_count = self._tables.get(key, (b"", 0))
        if table != last:
            try:
                facts = list(map(self._facts.__getitem__, table.splitlines()))
            except KeyError:
                self._tables.pop(key, None)
                return False
            self._note(facts)
            line_count = len(facts)
            self._tables[key] = table, line_count
        self._line += line_count
        self._record_open, self._wrap = False, None
        return True

    def _lines(self, data: bytes) -> None:
        for raw in rejoined(data.splitlines()):
            self._line += 1
            if raw in self._facts:
                self._note([self._facts[raw]])
            elif raw.startswith(b"Dump #") and (match := frame.DUMP.fullmatch(raw.decode(errors="replace"))):
                self._dump_line(match)
            elif raw != b"-----" and self._is_near_watcher_text(raw):
                for line in unglued(raw):
                    self._any_line(line)

    def _is_near_watcher_text(self, raw: bytes) -> bool:
        """Most of a console log is other output, which is not worth cleaning."""
        if self._record_open or frame.MARKS.search(raw, 0, LONGEST_LINE):
            self._marked_line = self._line
        return self._line - self._marked_line < _NEAR_LINES

    def _any_line(self, raw: bytes) -> None:
        line = raw[:LONGEST_LINE].decode(errors="replace")
        text, logged = clean(line)
        numbered = self._numbers.starts_with_one(line, self._line)
        # The end of a wrapped line can be a bare number, which cleaning takes for a line number.
        rest = text or (line.strip() if line.strip().isdigit() and not numbered else "")
        if not rest:
            return
        wrap, self._wrap = None if logged else self._wrap, None
        ending = rest if numbered else unwrapped(line, rest)
        # Where a message is wrapped before the name of its core, the rest looks like a message itself.
        if frame.NAMES_CORE_LATE.match(text) and self._continue(wrap, ending):
            return
        if text and self._understand(text, raw):
            return
        if self._record_open and any(map(self._extend, dict.fromkeys((ending, rest, line.strip())))):
            return
        if not self._continue(wrap, ending) and frame.LOOKS_LIKE.search(text):
            self._record_open = False
            self._not_understood(text)

    def _continue(self, wrap: Callable[[str], bool] | None, text: str) -> bool:
        if wrap is None or not wrap(text):
            return False
        self._wrap = self._wrap or (wrap if wrap == self.run.console.wrap else None)
        return True

    def _understand(self, text: str, raw: bytes = b"") -> bool:
        if (
            "ore" in text
            and (prefix := status.PREFIX.search(text))
            and "atcher" not in text[: prefix.start()]
        ):
            return self._core_line(prefix, text)
        if match := frame.KERNEL.search(text):
            self._fact(raw, (int(match[1]), match[2]), match[2], text)
        elif match := frame.STACK.search(text):
            self._fact(raw, frame.stack_use(match), match[5] + (".cpp" if match[6] else ""), text)
        elif match := frame.DUMP.search(text):
            self._dump_line(match)
        elif match := frame.EVENT.search(text):
            self._event(match)
        elif match := frame.RETRAINING.search(text):
            self.run.retrainings[int(match[1]), pair(match[2])] = int(match[3])
        elif "Paused cores:" in text:
            found = tuple((self._device, pair(at), who.lower()) for at, who in frame.PAUSED.findall(text))
            self._current_dump().paused += found
        elif "waypoint for" in text:
            self.run.processors = tuple(status.squeeze(text.partition("waypoint for")[2]).lower().split(","))
        elif frame.SILENT.match(text):
            if raw == b"Stack usage summary:":
                self._facts[raw] = None
        elif text.startswith(("...", "…", "[...]")):
            pass
        else:
            return self._message(text)
        self._record_open = False
        return True

    def _message(self, text: str, *, names_core: bool = False) -> bool:
        run = self._run or Run(self._source)
        if not run.console.take(text, self._line, names_core=names_core):
            return False
        if self._run is None:
            self._run = run
            self.log.runs.append(run)
        if run.console.messages and run.console.messages[-1].line == self._line:
            self._wrap, self._record_open = run.console.wrap, False
        return True

    def _fact(self, raw: bytes, fact: _Fact, path: str, text: str) -> None:
        """Take a line of the kernel table or stack summary. They recur in every dump, so are remembered."""
        self._note([fact])
        if not is_whole_path(path):
            self._wrap = lambda rest: " " not in rest.partition(" (")[0] and self._understand(text + rest)
        elif raw:
            if len(self._facts) > 50_000:
                self._facts.clear()
            self._facts[raw] = fact

    def _note(self, facts: Iterable[_Fact]) -> None:
        run = self.run
        self._record_open, self._wrap = False, None
        for fact in facts:
            if isinstance(fact, tuple):
                run.kernels[fact[0]] = fact[1]
            elif fact:
                run.stacks[self._device, fact.processor] = fact

    def _dump_line(self, match: re.Match[str]) -> None:
        (self._end_dump if match[2] else self._start_dump)(int(match[1]), float(match[3]))

    def _start_dump(self, number: int, time_s: float) -> None:
        dumps = self.run.dumps
        if dumps and (last := dumps[-1].number) is not None and number <= last:
            self._new_run()
        self._new_dump(number, time_s)
        self._record_open, self._wrap = False, None

    def _end_dump(self, number: int, time_s: float) -> None:
        if self._dump and self._dump.number in (None, number):
            if self._dump.number is None:
                self._dump.number, self._dump.time_s = number, time_s
            self._dump.completed = True
        self._dump, self._in_dump = None, 0
        self._record_open, self._wrap = False, None

    def _event(self, match: re.Match[str]) -> None:
        if match[2] == "starting":
            if self.run.dumps or self.run.attached:
                self._new_run()
        elif match[2] == "detach":
            self.run.detached = True
        elif match[3]:
            self.run.detached = False
            if int(match[3]) not in self.run.attached:
                self.run.attached.append(int(match[3]))

    def _core_line(self, prefix: re.Match[str], text: str) -> bool:
        rest = text[prefix.end() :]
        if event := frame.EVENT.search(rest):
            rest = rest[: event.start()]
        squeezed = status.squeeze(rest)
        leftover = status.unread(squeezed)
        if leftover == squeezed and not event:
            if re.match(r"\s*[A-Z!]{0,4}$", rest):
                return False
            return self._message(text, names_core=True)
        number = self._add_record(status.core_from(prefix, rest), rest, squeezed)
        if event:
            self.run.cut_by_detach = number
            self._event(event)
            self._record_open = False
        elif (leftover or "=bad" in rest) and describes_fault(rest):
            # Before April 2024 the detail of a fault followed the waypoints.
            codes = self.log.states[self._current_dump().states[-1]].waypoints
            detail = re.sub(r"^\s*(?:[^,\s]{1,4}, *)+[A-Z0-9!]{1,4}", "", rest)
            self._message(prefix.group() + detail, names_core=True)
            if codes:
                self._message(f"Last waypoint: {','.join(codes)}")
        elif leftover:
            self._not_understood(text)
        return True

    def _add_record(self, core: status.Core, rest: str, squeezed: str) -> int:
        run = self.run
        if core.device is None and len(run.attached) > 1 and core.prefix.startswith("C"):
            # Logs of 2023 print chip after chip without naming them.
            chips = len(run.attached)
            if self._in_dump >> self.log.number(replace(core, device=run.attached[self._unnamed_chip])) & 1:
                self._unnamed_chip = min(self._unnamed_chip + 1, chips - 1)
            core = replace(core, device=run.attached[self._unnamed_chip])
        number = self.log.number(core)
        dump = self._new_dump(None, None) if self._in_dump >> number & 1 else self._current_dump()
        dump.cores.append(number)
        dump.states.append(self.log.states.add(rest, squeezed))
        self._in_dump |= 1 << number
        self._device, self._record_open = core.device, True
        run.detached = False
        return number

    def _extend(self, text: str) -> bool:
        """Add a line to the last record if it continues it, by design or because it was wrapped."""
        states = self._current_dump().states
        before = self.log.states.texts[states[-1]]
        joined = before + "\n" + text
        squeezed = status.squeeze(joined)
        leftover = status.unread(squeezed) if len(joined) < LONGEST_LINE else squeezed
        if squeezed.count("k_id") > 1 or len(leftover) >= len(status.squeeze(text)):
            return False
        if leftover and not status.is_cut_field(leftover):
            return False
        states[-1] = self.log.states.add(joined, squeezed)
        if status.unread(status.squeeze(before)):
            self._understood_after_all()
        if leftover:
            self._not_understood(text)
        return True

    def _not_understood(self, text: str) -> None:
        self.log.unread_count += 1
        if len(self.log.unread) < _MOST_UNREAD:
            self.log.unread.append(Unread(self._source, self._line, text[:400]))

        def joined(rest: str) -> bool:
            count = self.log.unread_count
            if not any(self._understand(text + gap + rest) for gap in ("", " ")):
                return False
            del self.log.unread[count - 1 : count]
            self.log.unread_count -= 1
            return True

        self._wrap = None if self._record_open else joined

    def _understood_after_all(self) -> None:
        if self.log.unread_count:
            self.log.unread_count -= 1
            del self.log.unread[self.log.unread_count :]
