"""From databases to a report. The copies of the user's source files in them are never read."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tilescope.chips.floorplans import FLOOR_PLANS
from tilescope.errors import InputError
from tilescope.io.database import Database, has_tables, open_database
from tilescope.model.report import Chip, Reader, ReadOptions, Report
from tilescope.model.status import Basis, ProblemKind, Verdict
from tilescope.readers.l1 import L1Timeline, sequence_report
from tilescope.readers.op_calls import OpCalls
from tilescope.readers.ttnn.sequence import assumed_chip
from tilescope.readers.visualizer.ops import HostOps, read_ops
from tilescope.readers.visualizer.tables import Host, hosts

_NEWEST_MAJOR = 3
_ARCH_OF_L1_BYTES = {plan.metal_l1_bytes: plan.arch for plan in FLOOR_PLANS.values()}
_DEVICE = "worker_l1_size num_y_compute_cores num_x_compute_cores l1_bank_size address_at_first_l1_cb_buffer"
_NOTES = (
    "L1 is what the allocator held after each op, with the op's circular buffers where the database has "
    "them. Temporaries, L1_SMALL and the buffers of many ops are missing, so it is a lower bound.",
    "The database has no device times. Host time includes compiling.",
)


def _recognises(head: str, path: Path) -> bool:
    return has_tables(head, path, "operations", "tensors", "buffers")


def _read(paths: Sequence[Path], _: ReadOptions) -> Report:
    found: list[HostOps] = []
    chips: list[Chip] = []
    warnings: list[str] = []
    is_named_apart = len({path.name for path in paths}) == len(paths)
    for path in paths:
        label = "" if len(paths) == 1 else f"{path.name if is_named_apart else path.parent.name}: "
        with open_database(path) as database:
            warnings += _version_warnings(database, path)
            try:
                for host in hosts(database):
                    chip, first_buffer_address = _chip(host)
                    chips += [chip] if chip else []
                    prefix = label + (f"rank {host.rank}: " if host.rank else "")
                    found.append(read_ops(host, prefix, first_buffer_address))
            except (TypeError, ValueError, ArithmeticError) as error:
                problem = f"has a cell of the wrong kind ({error}). Write the report again, unedited."
                raise InputError(problem, path=path) from None
    if not any(each.ops for each in found):
        empty = f"{paths[0].name} is a database of ttnn-visualizer, but records no op."
        return Report(warnings=[*warnings, empty])
    if len(set(chips)) > 1:
        warnings.append("The chips differ, and shares of L1 are those of the first. Open each file alone.")
    report = _report(found, next(iter(chips), None))
    report.warnings += warnings
    return report


def _report(found: Sequence[HostOps], chip: Chip | None) -> Report:
    ops = [op for each in found for op in each.ops]
    assumed, guess = assumed_chip(op.cores for op in ops)
    report = sequence_report(ops, chip or assumed, Basis.LOWER_BOUND)
    if not report.fills("l1_bytes"):
        report.figures.clear()
        report.parts = [part for part in report.parts if not isinstance(part, L1Timeline)]
    measured = ("host_us", "l1_tensor_bytes", "l1_lowest_address", "pcc", "pcc_alone")
    report.basis |= {name: Basis.MEASURED for name in measured if name in report.ops}
    report.notes += [*_NOTES, *([] if chip else [guess])]
    calls = [call for each in found for call in each.calls]
    report.parts.append(OpCalls(pd.Series(calls, index=[op.name for op in ops], dtype=object)))
    if comparisons := [row for each in found for row in each.comparisons]:
        report.tables["Comparisons with the CPU"] = pd.DataFrame(comparisons)
        report.notes.append("Comparison mode adds ops of its own, and gives a constant a PCC of 1 or 0.")
    for each in found:
        report.notes += each.notes
        report.warnings += each.warnings
        for kind, message, op in each.problems:
            report.add_problem(kind, message, op=op)
    if kinds := {kind for each in found for kind, *_ in each.problems}:
        report.verdict = Verdict.MISMATCH if kinds == {ProblemKind.PCC} else Verdict.FAILED
    return report


def _chip(host: Host) -> tuple[Chip | None, int | None]:
    """The chip, which only its size of L1 gives away, and the address at which circular buffers start."""
    for l1_bytes, rows, columns, bank_bytes, first_buffer_address in host.select("devices", _DEVICE):
        if rows and columns and bank_bytes:
            arch = _ARCH_OF_L1_BYTES.get(l1_bytes, "unknown")
            return Chip(arch, int(rows), int(columns), int(bank_bytes)), first_buffer_address
    return None, None


def _version_warnings(database: Database, path: Path) -> list[str]:
    metadata = {row.get("key"): str(row.get("value")) for row in database.rows("report_metadata")}
    version = metadata.get("schema_version", "")
    major = version.partition(".")[0]
    if major.isdecimal() and int(major) > _NEWEST_MAJOR:
        return [
            f"{path.name} has schema {version}, which is newer than Tilescope knows. Check what it shows."
        ]
    return []


READER = Reader("ttnn-visualizer's db.sqlite", _recognises, _read)
