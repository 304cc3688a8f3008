"""Questions about a TT-NN program: what each of its lines does in all, and what lies where in memory."""

from __future__ import annotations

import pandas as pd

from tilescope.errors import InputError, unknown_op
from tilescope.knobs.op_names import without_repeat
from tilescope.model.report import Report
from tilescope.readers.program import memory
from tilescope.readers.program.calls import ProgramRun

_SUMMED = ("error_share", "math_phases", "weight_bytes")
_LARGEST = ("l1_bytes", "l1_pct", "cb_bytes", "dram_bytes")


def has_calls(report: Report) -> bool:
    """Whether its ops are the calls of a TT-NN program that ran here."""
    program = report.part(ProgramRun)
    return bool(program and program.calls)


def by_source_line(report: Report) -> pd.DataFrame:
    """A row for each op of each line of the program in `report`, with the number of its `calls`.

    The row is that of the call with the largest error. Blame, math phases and weight bytes are summed over
    the calls, and the memory figures are their largest.
    """
    _program(report)
    ops = report.ops.reset_index(drop=True)
    lines = ops["name"].map(without_repeat)
    errors = ops.reindex(columns=["rel_rms", "non_finite"]).astype(float).fillna(0)
    worst = (errors["rel_rms"] + errors["non_finite"]).groupby(lines, sort=False).idxmax()
    grouped = ops.groupby(lines, sort=False)
    totals = {name: grouped[name].sum(min_count=1) for name in _SUMMED if report.fills(name)}
    totals |= {name: grouped[name].max() for name in _LARGEST if report.fills(name)}
    totals["calls"] = grouped.size()
    table = ops.loc[worst].assign(**{name: column.to_numpy() for name, column in totals.items()})
    return table.reset_index(drop=True)


def address_map(
    report: Report, op: str, core: tuple[int, int] | None = None, *, dram: bool = False
) -> pd.DataFrame:
    """What lies in L1 while one call of a TT-NN program runs, with the line that made each tensor.

    Args:
        report: Of a run on ttnn-golden.
        op: The call's name in the op table.
        core: Logical (x, y). A tensor takes its addresses on all cores; `on_core` says if it has data there.
        dram: The map of a DRAM bank instead.

    Returns:
        A row for each `address`, with its `bytes`, `holder`, `source` and `used_again` (yes, no or unknown).
        If ttnn refused the call, also `in_the_way` and the `variables` that hold the tensor.
    """
    program = _program(report)
    if op not in program.by_name:
        raise unknown_op(op, list(program.by_name))
    return memory.address_map(program, program.by_name[op], core, dram=dram)


def _program(report: Report) -> ProgramRun:
    program = report.part(ProgramRun)
    if program is None or not program.calls:
        raise InputError("This report has no calls of a TT-NN program. Run one on the toolchain ttnn-golden.")
    return program
