"""From a program's journals to its report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tilescope.model.report import Chip, Reader, ReadOptions, Report
from tilescope.model.status import Basis
from tilescope.readers.l1 import L1Timeline
from tilescope.readers.op_calls import OpCalls
from tilescope.readers.program import blame, findings, records, rows, summary
from tilescope.readers.program.calls import ProgramCall, ProgramRun, assemble
from tilescope.readers.program.memory import l1_maps
from tilescope.readers.program.summary import ProgramSummary

_ACCURACY = [name + suffix for name in rows.METRICS for suffix in ("", "_alone")]
_MEMORY = ("l1_bytes", "l1_pct", "cb_bytes", "dram_bytes")
_BASES = {
    **dict.fromkeys((*_ACCURACY, *_MEMORY), Basis.SIMULATED),
    **dict.fromkeys(("error_share", "math_phases", "weight_bytes"), Basis.ESTIMATED),
}


def _recognises(head: str, path: Path) -> bool:
    return head.startswith((records.START, '{"kind":"source"')) or f'"{summary.VERSION_KEY}"' in head[:40]


def _read(paths: Sequence[Path], _: ReadOptions) -> Report:
    report, told, journals = Report(), ProgramSummary(), []
    for path in paths:
        if path.suffix == ".json":
            told = summary.FORMAT.read(path)
        else:
            journals.append(list(records.read_records(path, report.warnings)))
    program = assemble(journals)
    report.parts += [program, told]
    report.warnings += told.warnings
    result = blame.worst_result(program.calls)
    if program.calls:
        _add_calls(report, program, result)
        _add_figures(report, program, result)
        report.notes += _notes(program)
    findings.judge(report, program, told, result)
    return report


def _add_calls(report: Report, program: ProgramRun, result: ProgramCall | None) -> None:
    calls, maps = program.calls, list(l1_maps(program))
    shares = blame.error_shares(calls, result) if result else {}
    report.ops = rows.op_table(program, maps, shares)
    report.cores, report.edges = rows.core_table(calls), rows.edge_table(calls)
    report.basis = dict(_BASES)
    report.parts.append(L1Timeline({call.name: l1 for call, l1 in zip(calls, maps, strict=True)}))
    report.parts.append(OpCalls(rows.op_calls(calls)))
    if result and (guilty := blame.blame(program, shares, result)):
        report.parts.append(guilty)
    for device in program.devices[:1]:
        cols, chip_rows = device.grid
        report.chip = Chip(device.arch, chip_rows, cols, device.l1_bank_bytes or None)


def _add_figures(report: Report, program: ProgramRun, result: ProgramCall | None) -> None:
    # With one result unknown, the worst of the others would say too much.
    if result and not any(call.is_result and call.is_unknown for call in program.calls):
        for key in ("pcc", "judged_pcc", "rel_rms", "gain"):
            if (value := getattr(blame.scores(result), key)) is not None:
                report.add_figure(key, value, Basis.SIMULATED)
    for key, column in (("peak_l1_pct", "l1_pct"), ("peak_dram_bytes", "dram_bytes")):
        if report.fills(column):
            report.add_figure(key, float(report.ops[column].max()), Basis.SIMULATED)
    for key in ("math_phases", "weight_bytes"):
        if report.fills(key):
            report.add_figure(key, float(report.ops[key].sum()), Basis.ESTIMATED)


def _notes(program: ProgramRun) -> list[str]:
    labels = Counter(
        "unknown" if call.is_unknown else call.done.label
        for call in program.calls
        if call.done and call.done.label
    )
    version = ", ".join(sorted(program.ttnn_versions))
    notes = [
        f"ttnn {version} chose layouts, defaults and addresses on a mock "
        "device, and Tilescope computed the values. Nothing ran on a card, so there is no device time.",
        "The headline is of the worst result that the program read back, against float32.",
        f"Calls by their arithmetic: {', '.join(f'{count:,} {label}' for label, count in labels.items())}.",
    ]
    if any(max(device.mesh, default=1) > 1 for device in program.devices):
        notes.append("On a mesh, shapes and memory are those of one chip.")
    return notes if labels else notes[:1]


READER = Reader("the journal of a TT-NN program", _recognises, _read)
