"""What the two readers share: reading files, choosing a chip, and making one report of several."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from tilescope.chips.floorplans import FLOOR_PLANS
from tilescope.errors import InputError
from tilescope.io.text import read_text
from tilescope.model.report import Chip, ReadOptions, Report
from tilescope.model.status import Basis
from tilescope.readers.l1 import METAL_CHIPS, Cores, SequencedOp, sequence_report
from tilescope.readers.op_calls import OpCall, OpCalls

MAX_BYTES = 2**30


@dataclass
class OpSequence:
    chip: Chip
    basis: Basis
    ops: list[SequencedOp] = field(default_factory=list)
    calls: list[OpCall] = field(default_factory=list)
    """One for each op."""
    findings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def assumed_chip(used: Iterable[Cores]) -> tuple[Chip, str]:
    """The smaller chip on which these cores exist, and a note that says it is a guess."""
    chip = METAL_CHIPS["wormhole_b0"]
    if any(x >= chip.cols or y >= chip.rows for cores in set(used) for x, y in cores):
        chip = METAL_CHIPS["blackhole"]
    title = FLOOR_PLANS[chip.arch].title
    return (
        chip,
        f"The file describes no chip. {title} is assumed, with {chip.usable_l1_bytes:,} usable bytes.",
    )


def read_sequences(parse: Callable[[str, Path], OpSequence], paths: Sequence[Path], _: ReadOptions) -> Report:
    found: dict[Path, OpSequence] = {}
    errors: list[InputError] = []
    for path in paths:
        try:
            found[path] = parse(read_text(path, max_bytes=MAX_BYTES), path)
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    chip = next(iter(found.values())).chip
    alone = len(paths) == 1
    names = [path.name for path in found]
    labels = names if len(set(names)) == len(names) else list(map(str, found))
    ops = [
        op if alone else _within(label, op)
        for label, sequence in zip(labels, found.values(), strict=True)
        for op in sequence.ops
    ]
    bases = [sequence.basis for sequence in found.values()]
    report = sequence_report(ops, chip, Basis.LOWER_BOUND if Basis.LOWER_BOUND in bases else bases[0])
    calls = [call for sequence in found.values() for call in sequence.calls]
    report.parts.append(OpCalls(pd.Series(calls, index=[op.name for op in ops], dtype=object)))
    report.warnings += map(str, errors)
    for label, sequence in zip(labels, found.values(), strict=True):
        prefix = "" if alone else f"{label}: "
        report.findings += [prefix + text for text in sequence.findings]
        report.warnings += [prefix + text for text in sequence.warnings]
        report.notes += sequence.notes
        if sequence.chip != chip:
            report.warnings.append(f"{label} is for another chip than {labels[0]}. Open it alone.")
    return report


def _within(label: str, op: SequencedOp) -> SequencedOp:
    producers = [name and f"{label}: {name}" for name in op.producers]
    return dataclasses.replace(op, name=f"{label}: {op.name}", producers=producers)
