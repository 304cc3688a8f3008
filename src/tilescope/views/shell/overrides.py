"""Per-op overrides as the tables and the core's details offer them: only the legal choices."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from tilescope.chips.formats import FIDELITY_PHASES
from tilescope.errors import InputError
from tilescope.knobs.overrides import KNOB, OpOverride, OpOverrides, is_glob, own_keys
from tilescope.runs import trust
from tilescope.views.kit.columns import known
from tilescope.workbench import Workbench

Op = Mapping[str, Any]

AUTOMATIC = "auto"
FIELDS = {
    "out_format": "Output",
    "weight_format": "Weights",
    "fidelity": "Fidelity",
    "fp32_dest": "Dest",
    "grid": "Grid",
    "epoch_break": "New epoch",
}
WATCHES = ("knobs", "toolchain", "target", "shapes")
"""The workbench's parameters that decide which overrides are in force, apart from the run on show."""

_SWITCHES = {"fp32_dest": {False: "16-bit", True: "32-bit"}, "epoch_break": {True: "before it"}}
# Ops that play the same part in different layers differ only in this number, as in softmax_17.dc.exp.2.
_LAYER_NUMBER = re.compile(r"(?<=_)\d+")


def can_edit(bench: Workbench) -> bool:
    return bench.current is not None and bench.current.toolchain.takes_overrides


def is_taken_up(bench: Workbench) -> bool:
    """Whether the next run would be of the model on show, at its shapes."""
    if not can_edit(bench) or bench.toolchain != bench.current.toolchain.name:
        return False
    shown = trust.request_of(bench.current, bench.store)
    sizes = [{name: tuple(shape) for name, shape in each.items()} for each in (shown.shapes, bench.shapes)]
    return bench.has_target_of(shown) and sizes[0] == sizes[1]


def write(field: str, value: Any) -> str:
    if field in _SWITCHES and not isinstance(value, str):
        return _SWITCHES[field].get(bool(value), "")
    return str(value)


def choices(op: Op, field: str) -> list[str]:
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


def in_force(bench: Workbench) -> OpOverrides:
    """The next run's. For a run of another model, that run's own, since an edit takes it up first."""
    knobs = bench.knobs if is_taken_up(bench) or bench.current is None else bench.current.knobs
    try:
        return OpOverrides.parse(knobs.get(KNOB))
    except InputError:  # The knob editor explains what is wrong with it.
        return OpOverrides()


def chosen(bench: Workbench, op: str) -> OpOverride:
    return in_force(bench).for_op(op, _parts(_row(bench, op)))


def options(overrides: OpOverrides, op: Op, field: str) -> tuple[dict[str, str], str]:
    """Each choice with its label, and the choice that is made.

    Without an override of its own an op may still fall under a wider rule. The first label then names that.
    """
    name, parts = op["name"], _parts(op)
    labels = {choice: choice for choice in choices(op, field)}
    if not labels:
        return {}, AUTOMATIC
    wider = overrides.with_keys(dict.fromkeys(own_keys(name, parts)))
    if key := wider.deciding_keys(name, parts).get(field):
        labels[AUTOMATIC] = f"{_spelt(field, wider.entries[key][field])} (from {key})"
    own = _own_fields(overrides, op)
    made = _spelt(field, own[field]) if field in own else AUTOMATIC
    return {**labels, made: labels.get(made, made)}, made


def ops_like(bench: Workbench, op: str) -> list[Op]:
    """The ops that play this op's part in any layer, itself included. For a matmul, all matmuls."""
    row = _row(bench, op)
    same_type = bench.ops[bench.ops["type"] == row["type"]].to_dict("records")
    return [each for each in same_type if _patterns(each) == _patterns(row) and choices(each, "grid")]


def choose(bench: Workbench, op: str, field: str, choice: str, *, for_all_like_it: bool = False) -> None:
    """Override a field for the next run. Of the ops like this one, only those that can take it get it."""
    switch = {label: value for value, label in _SWITCHES.get(field, {}).items()}
    value = None if choice == AUTOMATIC else switch.get(choice, choice)
    overrides, row = _to_edit(bench), _row(bench, op)
    if for_all_like_it:
        _store(bench, _for_all_like(bench, overrides, row, field, value))
    else:
        _store(bench, overrides.with_choice(op, _parts(row), field, value))


def spread(bench: Workbench, op: str) -> None:
    """Give an op's own overrides to the ops like it."""
    row = _row(bench, op)
    if own := _own_fields(in_force(bench), row):
        overrides = _to_edit(bench)
        for field, value in own.items():
            overrides = _for_all_like(bench, overrides, row, field, value)
        _store(bench, overrides)


def pending(bench: Workbench, ops: pd.DataFrame) -> dict[str, dict[int, str]]:
    """By field and row number, each override that the next run will apply, written as `old → new`."""
    found: dict[str, dict[int, str]] = {field: {} for field in FIELDS}
    if not is_taken_up(bench) or not (overrides := in_force(bench)).entries:
        return found
    for number, op in enumerate(ops.to_dict("records")):
        for field, value in vars(overrides.for_op(op["name"], _parts(op))).items():
            now = op.get(field)
            is_set = value is not None and known(now) and choices(op, field)
            if is_set and write(field, now) != write(field, value):
                found[field][number] = f"{write(field, now)} → {write(field, value)}"
    return found


def _for_all_like(bench: Workbench, overrides: OpOverrides, op: Op, field: str, value: Any) -> OpOverrides:
    """One glob if that reaches just the right ops, and otherwise a key for each."""
    alike = ops_like(bench, op["name"])
    able = [each for each in alike if value is None or write(field, value) in choices(each, field)]
    pattern, *more = _patterns(op)
    is_usable = not more and is_glob(pattern)
    for each in able:
        overrides = overrides.with_choice(each["name"], _parts(each), field, None)
    if is_usable and value is None:
        return overrides.with_field(pattern, field, None)
    if is_usable:
        globbed = overrides.with_field(pattern, field, value)
        reached = [
            each["name"]
            for each in bench.ops.to_dict("records")
            if globbed.deciding_keys(each["name"], _parts(each)).get(field) == pattern
        ]
        if reached == [each["name"] for each in able]:
            return globbed
    for each in able:
        overrides = overrides.with_choice(each["name"], _parts(each), field, value)
    return overrides


def _to_edit(bench: Workbench) -> OpOverrides:
    if not is_taken_up(bench):
        bench.adopt(bench.current)
    return OpOverrides.parse(bench.knobs.get(KNOB))


def _store(bench: Workbench, overrides: OpOverrides) -> None:
    if overrides.entries:
        bench.set({KNOB: overrides.text()})
    else:
        bench.reset(KNOB)


def _own_fields(overrides: OpOverrides, op: Op) -> dict[str, Any]:
    layers = (overrides.entries.get(key, {}) for key in own_keys(op["name"], _parts(op)))
    return {field: value for layer in layers for field, value in layer.items()}


def _spelt(field: str, value: Any) -> str:
    return write(field, value) or "no"


def _row(bench: Workbench, op: str) -> Op:
    rows: list[Op] = bench.ops[bench.ops["name"] == op].to_dict("records")
    if not rows:
        raise InputError(f"The run on show has no op called {op}. Select one, and choose again.")
    return rows[0]


def _parts(op: Op) -> Sequence[str]:
    return op["fused_parts"] if known(op.get("fused_parts")) else ()


def _patterns(op: Op) -> list[str]:
    return [_LAYER_NUMBER.sub("*", name, count=1) for name in _parts(op) or [op["name"]]]
