"""Writes the journal's records of ops: where each was called, what it was, and what came of it."""

from __future__ import annotations

import hashlib
import itertools
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilescope.shadow import source_lines
from tilescope.shadow.evaluation import StepOutcome
from tilescope.shadow.journal import JournalWriter
from tilescope.shadow.memory import DeviceMemory
from tilescope.shadow.rehearsal import Plan, Recent
from tilescope.shadow.source_lines import Stack
from tilescope.shadow.store import Slot

_NOTHING_CHOSEN: dict[str, Any] = {
    "compute": None,
    "overridden": {},
    "rules": [],
    "can_override": [],
    "weight": None,
}


def digest(value: Any) -> bytes:
    return hashlib.blake2b(repr(value).encode(), digest_size=16).digest()


@dataclass
class Entry:
    """An op that has begun."""

    index: int
    op: str
    stack: Stack
    memory: DeviceMemory
    l1_before: int
    lowest_before: int | None
    form: int | None = None

    @property
    def where(self) -> str:
        return self.stack[0].where


class Recorder:
    def __init__(self, journal: JournalWriter, keep_tensors: Sequence[int]):
        self.journal = journal
        self.count = 0
        self._keep_tensors = set(keep_tensors)
        self._form_ids = itertools.count()
        self.forget()

    def forget(self) -> None:
        """Start as if nothing had been written, as in a forked child."""
        self._forms: defaultdict[str, Recent[int]] = defaultdict(lambda: Recent(256))
        self._sources: set[str] = set()
        self._warned: set[tuple[str, Stack]] = set()
        self._test: str | None = None

    def write_sources(self, stack: Stack) -> None:
        for line in stack:
            if line.file not in self._sources:
                self._sources.add(line.file)
                self.journal.write_source(line.file, source_lines.text_of(line.file))

    def begin(self, op: str, stack: Stack, memory: DeviceMemory) -> Entry:
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0] or None
        if test != self._test:
            self._test = test
            self.journal.write("test", name=test)
        self.write_sources(stack)
        entry = Entry(self.count, op, stack, memory, memory.allocated["L1"], memory.lowest_l1)
        self.count += 1
        self.journal.write("enter", index=entry.index, op=op, file=stack[0].file, line=stack[0].line)
        return entry

    def describe(
        self,
        entry: Entry,
        arguments: dict[str, Any],
        inputs: Sequence[tuple[str, Slot]],
        outputs: Sequence[Slot],
        plan: Plan,
        chosen: dict[str, Any] | None = None,
    ) -> None:
        """Give the entry its form, which is written unless an earlier call had the same."""
        fields = {
            "op": entry.op,
            "stack": entry.stack,
            "arguments": arguments,
            "inputs": [{"name": name, **slot.facts} for name, slot in inputs],
            "outputs": [slot.facts for slot in outputs],
            **_NOTHING_CHOSEN,
            **(chosen or {}),
            "device_ops": [each.name for each in plan.device_ops],
            "cores": plan.cores,
            "circular_buffers": plan.circular_buffers,
            "cb_bytes": plan.cb_bytes,
        }

        def write() -> int:
            form, line = next(self._form_ids), entry.stack[0]
            place = {**line._asdict(), "end_line": source_lines.end_line(line)}
            self.journal.write("form", form=form, **place, **fields)
            return form

        entry.form = self._forms[entry.op].get(digest(fields), write)

    @staticmethod
    def read(entry: Entry, inputs: Sequence[Slot]) -> list[int | None]:
        """Mark the inputs as used, and return their value ids. Call it before the op changes any."""
        for slot in inputs:
            if slot.shadow.buffer:
                slot.shadow.buffer.last_use = entry.index
        return [slot.value_id for slot in inputs]

    def finish(
        self,
        entry: Entry,
        inputs: Sequence[Slot],
        reads: Sequence[int | None],
        outcome: StepOutcome,
        l1_growth: int = 0,
        *,
        traced: bool = False,
    ) -> None:
        memory = entry.memory
        lowest = [each for each in (entry.lowest_before, memory.lowest_l1) if each is not None]
        self.journal.write(
            "op",
            index=entry.index,
            form=entry.form,
            label=outcome.label,
            note=outcome.note,
            device=memory.id,
            reads=reads,
            writes=[slot.new_value_id() for slot in outcome.written],
            buffers_in=[slot.shadow.buffer and slot.shadow.buffer.id for slot in inputs],
            buffers_out=[slot.shadow.buffer and slot.shadow.buffer.id for slot in outcome.written],
            error=outcome.error,
            alone=outcome.alone,
            unknown_from=outcome.unknown_from,
            l1=memory.allocated["L1"],
            dram=memory.allocated["DRAM"],
            l1_peak=max(entry.l1_before + l1_growth, memory.allocated["L1"]),
            l1_lowest=min(lowest, default=None),
            traced=traced,
        )
        if entry.index in self._keep_tensors and outcome.error is not None:
            self._save_tensors(entry, outcome.written or inputs)

    def _save_tensors(self, entry: Entry, slots: Sequence[Slot]) -> None:
        arrays: dict[str, Any] = {}
        for position, slot in enumerate(slots):
            content = slot.shadow.chips.get(slot.chips[0])
            if content is not None and content.device is not None:
                arrays[f"device{position}"] = slot.values(slot.chips[0])
                arrays[f"reference{position}"] = slot.values(slot.chips[0], reference=True)
        np.savez(self.journal.folder / f"{self.journal.name}-{entry.index}.npz", **arrays)

    def problem_at(
        self, op: str | None, stack: Stack, cause: str, message: str, *, stopped: bool, **fields: Any
    ) -> None:
        self.write_sources(stack)
        place = {"op": op, "file": stack[0].file, "line": stack[0].line, "stack": stack}
        self.journal.problem(cause, message, stopped=stopped, **place, **fields)

    def problem(self, entry: Entry, cause: str, message: str, *, stopped: bool, **fields: Any) -> None:
        fields.update(index=entry.index, form=entry.form)
        self.problem_at(entry.op, entry.stack, cause, message, stopped=stopped, **fields)

    def warn(self, message: str, stack: Stack, cause: str = "warning", entry: Entry | None = None) -> None:
        """Say something once for each place. Python's warnings are not used, as a test may forbid them."""
        if (message, stack) in self._warned:
            return
        self._warned.add((message, stack))
        print(f"Tilescope: {message}", file=sys.stderr)
        if entry is not None:
            self.problem(entry, cause, message, stopped=False)
        else:
            self.problem_at(None, stack, cause, message, stopped=False)
