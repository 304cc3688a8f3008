"""A program as the calls that it made, in order, and the buffers that lived between them."""

from __future__ import annotations

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from tilescope.knobs.op_names import call_name
from tilescope.readers.program import records
from tilescope.readers.program.records import DeviceRecord, FormRecord, JournalRecord, OpRecord, ProblemRecord

_READS_BACK = ("to_torch", "to_numpy", "to_list", "tolist", "item")


@dataclass(eq=False)
class ProgramCall:
    index: int
    """Among the calls of its process."""
    form: FormRecord
    test: str | None = None
    done: OpRecord | None = None
    """None if it raised, or the process ended inside it."""
    problems: list[ProblemRecord] = field(default_factory=list)
    producers: list[ProgramCall | None] = field(default_factory=list)
    """For each input, the call that last wrote it."""
    inputs: list[Allocation] = field(default_factory=list)
    outputs: list[Allocation] = field(default_factory=list)
    process: int = 0
    position: int = 0
    """Among the calls of all processes."""
    name: str = ""
    source: str | None = None

    @property
    def short_op(self) -> str:
        return self.form.op.rpartition(".")[2]

    @property
    def is_result(self) -> bool:
        """Whether it hands values back to the program."""
        return self.done is not None and self.short_op in _READS_BACK

    @property
    def is_unknown(self) -> bool:
        return self.done is not None and (self.done.label == "unknown" or self.done.unknown_from is not None)

    @property
    def refusal(self) -> ProblemRecord | None:
        """What ttnn raised."""
        return next((each for each in self.problems if each.cause == "ttnn"), None)


@dataclass(eq=False)
class Allocation:
    """A buffer on the device. It lives during the calls from position `first` up to, but not at, `end`."""

    record: records.BufferRecord
    maker: ProgramCall | None
    first: int
    end: int
    last_use: int


@dataclass(repr=False)
class ProgramRun:
    """The part of a report that holds a TT-NN program's run."""

    calls: list[ProgramCall] = field(default_factory=list)
    allocations: list[Allocation] = field(default_factory=list)
    problems: list[tuple[ProblemRecord, ProgramCall | None]] = field(default_factory=list)
    devices: list[DeviceRecord] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    """The text of each file that made a call, by its path."""
    ttnn_versions: set[str] = field(default_factory=set)
    _short_paths: dict[str, str] = field(default_factory=dict)

    @cached_property
    def by_name(self) -> dict[str, ProgramCall]:
        return {call.name: call for call in self.calls}

    def place(self, file: str | None, line: int | None) -> str | None:
        """As `file.py:line`, with as many folders as it takes to tell the program's files apart."""
        if file is None or line is None:
            return None
        return f"{self._short_paths.get(file) or PurePosixPath(file).name}:{line}"

    def lines_around(self, call: ProgramCall, reach: int) -> list[tuple[int, str]]:
        """Numbered lines of the call's source, with `reach` more on each side."""
        form = call.form
        if form.line is None or form.file not in self.sources:
            return []
        numbered = list(enumerate(self.sources[form.file].split("\n"), 1))
        return numbered[max(form.line - 1 - reach, 0) : (form.end_line or form.line) + reach]


def assemble(journals: Iterable[Sequence[JournalRecord]]) -> ProgramRun:
    """The processes come one after another, in the order in which they started."""
    program = ProgramRun()
    for number, journal in enumerate(sorted(journals, key=_start_time)):
        _add_process(program, journal, number)
    forms = {id(call.form): call.form for call in program.calls}.values()
    files = {file for form in forms for file in (form.file, *(frame[0] for frame in form.stack)) if file}
    program._short_paths = _short_paths(files)
    seen: Counter[tuple[str, str | None]] = Counter()
    for call in program.calls:
        call.source = program.place(call.form.file, call.form.line)
        seen[call.short_op, call.source] += 1
        call.name = call_name(call.short_op, call.source, seen[call.short_op, call.source])
    return program


def _start_time(journal: Sequence[JournalRecord]) -> float:
    return journal[0].time if journal and isinstance(journal[0], records.StartRecord) else 0.0


def _add_process(program: ProgramRun, journal: Sequence[JournalRecord], number: int) -> None:
    forms: dict[int | None, FormRecord] = {}
    calls: dict[int, ProgramCall] = {}
    test = None

    def call_at(index: int, form: FormRecord) -> ProgramCall:
        return calls.setdefault(index, ProgramCall(index, form, test, process=number))

    for record in journal:
        match record:
            case records.EnterRecord():
                call_at(record.index, FormRecord(op=record.op, file=record.file, line=record.line))
            case OpRecord() if record.form in forms:
                call = call_at(record.index, forms[record.form])
                call.form, call.done = forms[record.form], record
            case ProblemRecord(index=int(index), op=str(op)):
                call = call_at(index, FormRecord(op=op, file=record.file, line=record.line))
                call.form = forms.get(record.form, call.form)
                call.problems.append(record)
                program.problems.append((record, call))
            case ProblemRecord():
                program.problems.append((record, None))
            case FormRecord():
                forms[record.form] = record
            case records.TestRecord():
                test = record.name
            case DeviceRecord():
                program.devices.append(record)
            case records.SourceRecord(text=str(text)):
                program.sources[record.file] = text
            case records.StartRecord(ttnn=str(version)):
                program.ttnn_versions.add(version)

    ordered = [calls[index] for index in sorted(calls)]
    for position, call in enumerate(ordered, len(program.calls)):
        call.position = position
    allocations = _allocations(journal, calls, len(program.calls))
    _link(ordered, allocations)
    program.calls += ordered
    program.allocations += allocations.values()


def _allocations(
    journal: Sequence[JournalRecord], calls: dict[int, ProgramCall], offset: int
) -> dict[int, Allocation]:
    indices, found = sorted(calls), {}
    for record in journal:
        if isinstance(record, records.BufferRecord):
            first = offset + bisect.bisect_left(indices, record.op or 0)
            maker = None if record.op is None else calls.get(record.op)
            found[record.buffer] = Allocation(record, maker, first, offset + len(indices), first)
        elif isinstance(record, records.FreeRecord) and record.buffer in found:
            found[record.buffer].end = offset + bisect.bisect_left(indices, record.before)
    return found


def _link(calls: Sequence[ProgramCall], allocations: dict[int, Allocation]) -> None:
    """Give each call the calls and buffers that it reads."""
    writers: dict[int | None, ProgramCall] = {}
    for call in calls:
        read: Iterable[int | None] = ()
        if call.done:
            call.producers = [writers.get(value) for value in call.done.reads]
            writers.update({value: call for value in call.done.writes if value is not None})
            call.outputs = [allocations[each] for each in call.done.buffers_out if each in allocations]
            read = call.done.buffers_in
        elif refusal := call.refusal:
            read = [each.buffer for each in refusal.live if each.input]
        call.inputs = [allocations[each] for each in read if each in allocations]
        for allocation in call.inputs:
            allocation.last_use = call.position


def _short_paths(files: Iterable[str]) -> dict[str, str]:
    alike = defaultdict(list)
    for file in files:
        alike[PurePosixPath(file).name].append(file)
    short: dict[str, str] = {}
    for group in alike.values():
        parts = [PurePosixPath(file).parts for file in group]
        lengths = range(1, max(map(len, parts)) + 1)
        kept = next((n for n in lengths if len({each[-n:] for each in parts}) == len(parts)), 1)
        short |= {file: str(PurePosixPath(*each[-kept:])) for file, each in zip(group, parts, strict=True)}
    return short
