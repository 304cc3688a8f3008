"""Per-op overrides as the tables and the core's details offer them: only the legal choices."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tilescope.chips.formats import FIDELITY_PHASES
from tilescope.errors import InputError
from tilescope.knobs.overrides import KNOB, OpOverride, OpOverrides
from tilescope.runs.request import GOLDEN
from tilescope.views.columns import known
from tilescope.workbench import Workbench

AUTOMATIC = "auto"
FIELDS = {
    "out_format": "Output",
    "weight_format": "Weights",
    "fidelity": "Fidelity",
    "fp32_dest": "Dest",
    "grid": "Grid",
    "epoch_break": "New epoch",
}
_SWITCHES = {"fp32_dest": {False: "16-bit", True: "32-bit"}, "epoch_break": {True: "before it"}}


def can_edit(bench: Workbench) -> bool:
    return (
        bench.toolchain == GOLDEN and bench.current is not None and bench.current.request.toolchain == GOLDEN
    )


def write(field: str, value: Any) -> str:
    if field in _SWITCHES and not isinstance(value, str):
        return _SWITCHES[field].get(bool(value), "")
    return str(value)


def choices(op: Mapping[str, Any], field: str) -> list[str]:
    """What a field may be set to; nothing if it does not apply to this op."""

    def listed(column: str) -> list[str]:
        return list(op[column]) if known(op.get(column)) else []

    # Only the model's own device ops have legal grids. No override reaches a nop that the balancer added.
    if not listed("legal_grids") or (field != "epoch_break" and not known(op.get(field))):
        return []
    legal = {
        "out_format": listed("legal_formats"),
        "weight_format": listed("legal_weight_formats"),
        "fidelity": list(FIDELITY_PHASES),
        "fp32_dest": list(_SWITCHES["fp32_dest"].values()) if op.get("can_fp32_dest", True) else [],
        "grid": listed("legal_grids"),
        "epoch_break": list(_SWITCHES["epoch_break"].values()),
    }[field]
    return [AUTOMATIC, *legal] if legal else []


def chosen(bench: Workbench, op: str) -> OpOverride:
    return _current(bench).for_op(op)


def choose(bench: Workbench, op: str, field: str, choice: str) -> None:
    switch = {label: value for value, label in _SWITCHES.get(field, {}).items()}
    value = None if choice == AUTOMATIC else switch.get(choice, choice)
    text = OpOverrides.parse(bench.knobs.get(KNOB)).with_field(glob.escape(op), field, value).text()
    if text is None:
        bench.reset(KNOB)
    else:
        bench.set({KNOB: text})


def with_pending(bench: Workbench, ops: pd.DataFrame) -> pd.DataFrame:
    """The op table with each override that the next run will apply written as `old → new`."""
    overrides = _current(bench)
    if not overrides.entries or not can_edit(bench):
        return ops
    ops = ops.astype({field: object for field in FIELDS if field in ops})
    for index, name in ops["name"].items():
        for field, value in vars(overrides.for_op(name)).items():
            now = ops.at[index, field] if field in ops else None
            if value is not None and known(now) and write(field, now) != write(field, value):
                ops.at[index, field] = f"{write(field, now)} → {write(field, value)}"
    return ops


def _current(bench: Workbench) -> OpOverrides:
    try:
        return OpOverrides.parse(bench.knobs.get(KNOB))
    except InputError:  # The knob editor explains what is wrong with it.
        return OpOverrides()
