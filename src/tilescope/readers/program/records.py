"""The lines of a journal, which each process of a TT-NN program writes as it goes."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tilescope.errors import InputError
from tilescope.io.stored import NewerFormatError
from tilescope.io.text import TextSource

START = '{"kind":"start","format":"tilescope-ttnn"'
VERSION = 1

Ranges = tuple[tuple[int, int, int, int], ...]
"""Rectangles of cores, each as x0, y0, x1, y1 with both ends included."""


class StatedMemory(msgspec.Struct, frozen=True):
    buffer: str = "DRAM"
    layout: str = "INTERLEAVED"
    shard_shape: tuple[int, ...] | None = None
    orientation: str | None = None
    cores: Ranges | None = None

    def __str__(self) -> str:
        return f"{self.buffer}_{self.layout}"


class StatedTensor(msgspec.Struct, frozen=True):
    shape: tuple[int, ...] = ()
    padded_shape: tuple[int, ...] = ()
    name: str | None = None
    dtype: str = ""
    layout: str = ""
    memory: StatedMemory | None = None
    """None on the host."""


class StatedCompute(msgspec.Struct, frozen=True):
    fidelity: str | None = None
    fp32_dest: bool | None = None
    l1_accumulate: bool | None = None
    approximate: bool | None = None
    origin: str = "default"
    why: str | None = None


class StatedWeight(msgspec.Struct, frozen=True):
    input: int
    dtype: str
    elements: int
    file: str | None = None
    line: int | None = None


class StatedCircularBuffer(msgspec.Struct, frozen=True):
    size: int
    cores: Ranges = ()


class StatedScores(msgspec.Struct, frozen=True):
    """A figure that is not finite is None."""

    pcc: float | None = None
    rel_rms: float | None = None
    gain: float | None = None
    non_finite: int = 0
    judged_pcc: float | None = None
    """What is held to the floor, where the PCC is not informative."""

    @property
    def standing(self) -> float:
        held = self.pcc if self.judged_pcc is None else self.judged_pcc
        return 1.0 if held is None else held


class HoldingVariable(msgspec.Struct, frozen=True):
    name: str


class LiveBuffer(msgspec.Struct, frozen=True):
    buffer: int
    in_the_way: bool = False
    input: bool = False
    holders: tuple[HoldingVariable, ...] = ()
    used_again: str = "unknown"


class JournalRecord(msgspec.Struct, tag_field="kind", tag=lambda name: name.removesuffix("Record").lower()):
    pass


class StartRecord(JournalRecord):
    version: int
    time: float = 0.0
    ttnn: str | None = None


class DeviceRecord(JournalRecord):
    arch: str
    grid: tuple[int, int]
    mesh: tuple[int, ...] = (1, 1)
    l1_bytes: int = 0
    l1_base: int = 0
    l1_bank_bytes: int = 0
    dram_banks: int = 0
    dram_bank_bytes: int = 0


class SourceRecord(JournalRecord):
    file: str
    text: str | None = None


class TestRecord(JournalRecord):
    name: str | None = None


class FormRecord(JournalRecord):
    """What the repeated calls of a line share."""

    form: int = -1
    op: str = ""
    file: str | None = None
    line: int | None = None
    end_line: int | None = None
    function: str | None = None
    stack: tuple[tuple[str, int, str], ...] = ()
    arguments: dict[str, Any] = {}
    inputs: tuple[StatedTensor, ...] = ()
    outputs: tuple[StatedTensor, ...] = ()
    compute: StatedCompute | None = None
    overridden: dict[str, dict[str, Any]] = {}
    rules: tuple[int, ...] = ()
    can_override: tuple[str, ...] = ()
    weight: StatedWeight | None = None
    cores: Ranges | None = None
    circular_buffers: tuple[StatedCircularBuffer, ...] | None = None
    cb_bytes: int | None = None


class EnterRecord(JournalRecord):
    index: int
    op: str
    file: str | None = None
    line: int | None = None


class OpRecord(JournalRecord):
    index: int
    form: int
    label: str | None = None
    note: str | None = None
    reads: tuple[int | None, ...] = ()
    writes: tuple[int | None, ...] = ()
    buffers_in: tuple[int | None, ...] = ()
    buffers_out: tuple[int | None, ...] = ()
    error: StatedScores | None = None
    alone: StatedScores | None = None
    unknown_from: int | None = None
    dram: int | None = None
    l1_peak: int | None = None


class BufferRecord(JournalRecord):
    buffer: int
    type: str
    address: int
    bank_bytes: int
    op: int | None = None
    cores: Ranges | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None


class FreeRecord(JournalRecord):
    buffer: int
    before: int


class ProblemRecord(JournalRecord):
    cause: str
    message: str
    stopped: bool = False
    index: int | None = None
    op: str | None = None
    file: str | None = None
    line: int | None = None
    form: int | None = None
    text: str = ""
    memory: str | None = None
    cb_end: int | None = None
    needed_bytes: int | None = None
    buffer_type: str | None = None
    live: tuple[LiveBuffer, ...] = ()


class _Kind(msgspec.Struct):
    kind: str


_KNOWN = (
    StartRecord
    | DeviceRecord
    | SourceRecord
    | TestRecord
    | FormRecord
    | EnterRecord
    | OpRecord
    | BufferRecord
    | FreeRecord
    | ProblemRecord
)
_KINDS = {each.__struct_config__.tag for each in JournalRecord.__subclasses__()}
_DECODER, _KIND_DECODER = msgspec.json.Decoder(_KNOWN), msgspec.json.Decoder(_Kind)


def read_records(path: Path, warnings: list[str]) -> Iterator[JournalRecord]:
    """A last line with no end is still being written, or its process was killed. It is left out."""
    number, rest, damaged = 0, "", []
    for piece in TextSource(path).pieces():
        *lines, rest = (rest + piece).split("\n")
        for line in lines:
            number += 1
            try:
                record = _decode(line)
            except (msgspec.DecodeError, RecursionError) as error:
                damaged.append(f"line {number}: {error}")
                continue
            if isinstance(record, StartRecord) and record.version > VERSION:
                raise _newer(path, record.version)
            if record is not None:
                yield record
    if damaged:
        warnings.append(
            f"{path.name} is damaged, and {len(damaged):,} of its lines are left out ({damaged[0]})."
        )


def _decode(line: str) -> JournalRecord | None:
    """None for a blank line, or a kind of record that nothing here needs."""
    if not line.strip():
        return None
    try:
        record: JournalRecord = _DECODER.decode(line)
    except msgspec.ValidationError:
        if _KIND_DECODER.decode(line).kind in _KINDS:
            raise
        return None
    return record


def _newer(path: Path, version: int) -> InputError:
    return NewerFormatError(
        f"was written by a newer Tilescope (format {version}; this one reads up to {VERSION}). "
        "Upgrade Tilescope to open it.",
        path=path,
    )
