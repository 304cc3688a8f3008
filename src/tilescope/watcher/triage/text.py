"""Pick tt-triage's sections out of text that may also hold console output and prose."""

from __future__ import annotations

import csv
import re

from tilescope.io.text import without_colours
from tilescope.watcher.parse.sections import TriageSection
from tilescope.watcher.triage import columns
from tilescope.watcher.triage.columns import STACK

_SCRIPT = (
    r"(?:check|dump)_[a-z\d_]+|device_(?:info|telemetry)|inspector_data|dispatcher_data|system_info"
    r"|firmware_versions|run_checks|callstack_provider|arc_heartbeat_sampling|metal_device_id_mapping"
)
_HEADING = re.compile(
    rf"(?<![\w/.])(?P<script>{_SCRIPT})\.py(?: \[[\d.]+s\])?:(?:[\"*,;\s]*| (?P<summary>pass|FAIL\b.*))$"
)
_OWN_SCRIPT = re.compile(
    r"check_(?:arc|binary_integrity|broken_components|cb_inactive|core_magic|dram_health|eth_status|l1_status"
    r"|noc_locations|noc_status)|dump_(?:aggregated_callstacks|callstacks|circular_buffers|configuration"
    r"|fast_dispatch|lightweight_asserts|op_mesh|op_window|running_operations|semaphores|watcher_ringbuffer)"
    r"|inspector_data"
)
"""Scripts that show the text to be tt-triage's. After one of them, any script of a like name is too."""
_CORE_MESSAGE = re.compile(r"Device \d+: \w+ \[\d+-\d+ \([a-z]?\d+,\d+\)\]: ")
_FRAME = re.compile(r"#\d+ +(?:0x[0-9A-Fa-f]+ in )?.{0,2000}?\(\) at \S+ \d+:\d+")
_CSV_HEADER = re.compile(r'"?(?:Dev|Loc|Op Id|Kernel Name|Kernel Id|Scope|R\\C)"?([,;\t])')
_REORDERED_HEADER = re.compile(r'(?=[\w ",;\t]{0,600}Callstack)"?\w+(?: \w+)?"?([,;\t])')
_CSV_ROW = re.compile(r'(?<![\w,])\w+,"\d+-\d+ \([a-z]?\d+,\d+\)",')
_SIGN = re.compile(
    rf"(?:{_OWN_SCRIPT.pattern})\.py(?: \[[\d.]+s\])?:(?:\W*$| pass| FAIL)"
    r"|[┃│|,;\t] *\"?(?:Kernel Callstack|Assert line with|Kernel ID:Name|Prev Op Name|brisc_pc)"
    r"|\(\) at \S+\.(?:[ch]pp|h|cc|inl) \d+:\d+|\]: (?:[bd]|nc|t|e)risc\d?: "
    r"|\d\)\"? *[│|,] *(?:[bd]|nc|t|e)risc\d? *[│|,]",
    re.MULTILINE,
)
_TELLING_WORDS = tuple(
    map(
        re.compile,
        (
            r"\.py(?::(?![\w:])| \[)",
            r"risc\d?(?: *[│|,]|: )",
            r"\(\) at ",
            "Prev Op",
            "Kernel [CI]",
            "Assert line",
            "brisc_pc",
        ),
    )
)
"""Each starts with plain text, which Python finds quickly."""
_RULE = re.compile(r"[┏┡┣└┗╭╰├┌╞][━─═]|[+|] ?:?-{2,}[-+|: ]*[+|]$")
_LONGEST_GAP = 60
"""After this many lines of other output, a section is taken to have ended."""
_LONGEST_LINE = 2**16


class TriageText:
    """Takes one file's lines in order, and keeps `sections` up to date."""

    def __init__(self, sections: list[TriageSection], source: str) -> None:
        self._sections, self._source = sections, source
        self._section: TriageSection | None = None
        self._margin: re.Pattern[str] | None = None
        self._columns: list[str] = []
        """Of the table that is being read."""
        self._delimiter = ""
        """Empty in a box."""
        self._header: list[list[str]] | None = None
        """The lines since a box's top border, until the rule under its header."""
        self._number = self._last_taken = 0
        self._has_heading = False

    def is_open(self, line: int) -> bool:
        """Whether a section may go on in this line."""
        return self._section is not None and line - self._last_taken < _LONGEST_GAP

    def take(self, data: bytes, first_line: int) -> bytes:
        """Read whole lines. Return them with those of tt-triage left blank."""
        if not self.is_open(first_line) and not has_sign(data.decode(errors="replace")):
            return data
        lines = data.split(b"\n")
        for at, line in enumerate(lines):
            self._number = first_line + at
            if self._number - self._last_taken > _LONGEST_GAP:
                self._section, self._columns = None, []
            if line and self._take_line(_plain(line[:_LONGEST_LINE].decode(errors="replace"))):
                self._last_taken, lines[at] = self._number, b""
        return b"\n".join(lines)

    def _take_line(self, whole: str) -> bool:
        margin = self._margin and self._margin.match(whole)
        line = whole[margin.end() :] if margin else whole
        if not line.strip():
            return False
        if ".py" in line and (heading := _HEADING.search(line)) and self._take_heading(heading, whole):
            return True
        if _RULE.search(line, 0, 300) or (line.endswith(("-+", "-|")) and _RULE.search(line[-300:])):
            return self._take_rule(line)
        is_csv = self._delimiter and self._columns and not line.endswith(("┃", "│"))
        if not is_csv and (cells := self._cells(line)) and self._take_cells(cells):
            return True
        return self._take_csv(line, whole) or self._take_message(line) or self._take_frame(line)

    def _start(self, script: str) -> TriageSection:
        self._section, self._columns, self._header = (
            TriageSection(self._source, script, self._number),
            [],
            None,
        )
        self._sections.append(self._section)
        return self._section

    def _learn_margin(self, text: str) -> None:
        """What stands before a heading stands before the next lines too, with other times or numbers."""
        pattern = re.sub(r"(?:\\ )*\d+", r" *\\d+", re.escape(text))
        self._margin = re.compile(pattern) if text else None

    def _take_heading(self, heading: re.Match[str], whole: str) -> bool:
        if not (self._has_heading or _OWN_SCRIPT.fullmatch(heading["script"])):
            return False
        self._has_heading, summary = True, heading["summary"] or ""
        if not summary and heading.start() and self._is_in_messages() and heading.string.startswith("  "):
            return False
        self._learn_margin(whole[: len(whole) - len(heading.string) + heading.start()].rstrip('"*'))
        section = self._start(heading["script"])
        # The summary says `pass` of every script that did not crash, whatever it found.
        section.status = {"pass": "ran", "FAIL": "fail"}.get(summary[:4], "")
        if reason := summary[4:].strip(" -"):
            section.messages.append(reason)
        return True

    # Tables

    def _start_table(self, names: list[str], delimiter: str = "") -> bool:
        """A table with no heading of its own is taken only if its columns are known."""
        section, script = self._section, columns.script_of(names)
        follows_heading = section is not None and not section.rows and not section.status
        if section and follows_heading and script in (None, section.script, "dump_callstacks"):
            section.script = section.script or script or ""
        elif script:
            self._start(script)
        else:
            return False
        self._columns, self._delimiter, self._header = names, delimiter, None
        return True

    def _take_rule(self, line: str) -> bool:
        is_ascii_border = line.endswith("-+")
        if self._header:
            return self._end_header()
        if re.search("[┏╭┌]", line) or (is_ascii_border and not self._columns):
            self._header, self._columns, self._delimiter = [], [], ""
        elif re.search("[└┗╰]", line) or (is_ascii_border and self._section and self._section.rows):
            self._columns = []
        return self._section is not None

    def _end_header(self) -> bool:
        lines, self._header = self._header or [], None
        names = columns.named([" ".join(parts) for parts in zip(*lines, strict=False)])
        return self._start_table(names)

    def _cells(self, line: str) -> list[str] | None:
        bars = "[┃│]" if "│" in line or "┃" in line else r"\|"
        cells = re.split(bars, line)[1:]
        if len(cells) < 3:
            return None
        is_whole = not cells[-1].strip()
        if not is_whole and not re.match(bars, line.lstrip()):
            return None  # A logger's line has bars too.
        cells = cells[:-1] if is_whole else cells
        if self._columns and not self._delimiter and self._section:
            surplus = len(cells) - len(self._columns)
            if surplus == 1 and not is_whole:
                cells.pop()  # Someone's remark beside the row.
            elif surplus > 0 and STACK in self._columns and bars == r"\|":
                at = self._columns.index(STACK)  # C++ has bars of its own.
                cells[at : at + surplus + 1] = ["|".join(cells[at : at + surplus + 1])]
            elif not is_whole and surplus <= 0:
                self._section.damaged_rows += surplus < 0
                cells += [""] * -surplus
        return cells

    def _take_cells(self, cells: list[str]) -> bool:
        if self._header is not None:
            if len(self._header) < 6 and not re.match(r"\s*\d", cells[0]):
                self._header.append(cells)
                return False
            self._end_header()
        if columns.script_of(names := columns.named(cells)):
            return self._start_table(names)
        if len(cells) != len(self._columns):
            guess = columns.guessed(cells)
            if not (guess and self._start_table(guess)):
                return self._count_damaged(re.fullmatch(r"\s*\d*\s*", cells[0]) is not None)
        assert self._section is not None
        rows, row = self._section.rows, dict(zip(self._columns, map(str.strip, cells), strict=True))
        first = self._columns[0]
        # A cell that wraps, or a list of frames, goes on in lines whose first cell is blank.
        if row[first] or columns.PROCESSOR.fullmatch(row.get("RiscV", "")):
            above = {name: rows[-1].get(name, "") for name in ("Dev", "Loc") if rows and row.get(name) == ""}
            rows.append(row | above)
        elif rows:
            for name, text in row.items():
                if text:
                    rows[-1][name] = f"{rows[-1].get(name, '')}\n{text}"
        return True

    def _count_damaged(self, looks_like_row: bool) -> bool:
        if looks_like_row and self._columns and self._section:
            self._section.damaged_rows += 1
            return True
        return False

    def _take_csv(self, line: str, whole: str) -> bool:
        if header := _REORDERED_HEADER.match(line) or _CSV_HEADER.search(line, 0, 200):
            names = columns.named(_split(line[header.start() :], header[1]))
            is_known = columns.script_of(names) or (not header.start() and len(names) > 2)
            if is_known and self._start_table(names, header[1]):
                self._learn_margin(whole[: len(whole) - len(line) + header.start()])
                return True
        if not (self._columns and self._delimiter):
            start = _CSV_ROW.search(line, 0, 200)
            guess = columns.guessed(_split(line[start.start() :], ",")) if start else None
            if not (start and guess and self._start_table(guess, ",")):
                return False
            self._learn_margin(whole[: len(whole) - len(line) + start.start()])
            line = line[start.start() :]
        assert self._section is not None
        cells = _split(line.strip(" "), self._delimiter)
        while len(cells) > len(self._columns) and not cells[-1]:
            cells.pop()
        row = dict(zip(self._columns, (cell.replace("\\n", "\n").strip() for cell in cells), strict=False))
        number = row.get("Dev", row.get("Op Id"))
        has_number = number is not None and re.fullmatch(r"\d+(?:\.0+)?|0x[0-9a-f]+|N/A", number) is not None
        starts_well = has_number or (number is None and re.fullmatch(r"[\w./-]+", cells[0]))
        if not starts_well or not 3 <= len(cells) <= len(self._columns):
            return self._count_damaged(len(cells) > 1 and (has_number or len(cells) == len(self._columns)))
        self._section.damaged_rows += len(cells) < len(self._columns)
        self._section.rows.append(row)
        return True

    # Lines outside tables

    def _is_in_messages(self) -> bool:
        return self._section is not None and not self._section.rows and self._number - self._last_taken == 1

    def _take_message(self, line: str) -> bool:
        section, text = self._section, line.strip(" ,;\t").replace("\\n", "\n")
        if placed := _CORE_MESSAGE.search(text, 0, 200):
            (section if section and not section.rows else self._start("")).messages.append(
                text[placed.start() :]
            )
            return True
        if section is None or section.rows:
            return False
        if text in ("pass", "fail", "No results found.") and not section.status:
            section.status = "fail" if text == "fail" else "pass"
            return True
        is_logged = re.search(r"\| *\w+ *\||Watcher", text) is not None
        if not (self._is_in_messages() and line.startswith(" ")) or is_logged:
            return False
        if section.messages and not text.startswith("Device "):
            section.messages[-1] = f"{section.messages[-1]}\n{text}"[:2000]
        else:
            section.messages.append(text)
        return True

    def _take_frame(self, line: str) -> bool:
        """A call stack that was pasted without its row."""
        if "() at " not in line or (frame := _FRAME.search(line)) is None:
            return False
        section = self._section
        if section is None or section.script != "dump_callstacks" or self._columns:
            section = self._start("dump_callstacks")
        if frame[0].startswith("#0 ") or not section.rows or "Loc" in section.rows[-1]:
            section.rows.append({STACK: ""})
        section.rows[-1][STACK] += f"\n{frame[0]}"
        return True


def has_sign(text: str) -> bool:
    """Whether text holds output of tt-triage. Only lines with a telling word are looked at closely."""
    for word in _TELLING_WORDS:
        end = 0
        while found := word.search(text, end):
            start, end = (
                text.rfind("\n", 0, found.start()) + 1,
                text.find("\n", found.start()) + 1 or len(text),
            )
            if _SIGN.search(_plain(text[start:end][:_LONGEST_LINE])):
                return True
    return False


def _plain(line: str) -> str:
    return (without_colours(line) if "\x1b" in line else line).replace("\xa0", " ").rstrip()


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.replace("\0", "").replace("\r", "")], delimiter=delimiter), None) or [""]
