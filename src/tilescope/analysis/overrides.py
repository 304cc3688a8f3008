"""Which overrides each op can take, which of them are made, and how one is given to all ops like it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tilescope.chips.formats import FIDELITY_PHASES, format_name
from tilescope.knobs.op_names import call_type
from tilescope.knobs.overrides import OpOverrides, is_glob, modules_of, own_keys
from tilescope.model.schema import OPS

Op = Mapping[str, Any]

AUTOMATIC = "auto"
_COLUMNS = ("out_format", "weight_format", "fidelity", "fp32_dest", "l1_accumulate", "approximate", "grid")
FIELDS = {name: OPS[name].title for name in _COLUMNS} | {"epoch_break": "New epoch"}
"""What can be overridden, with its title."""

_FLAGS = ("fp32_dest", "l1_accumulate", "approximate")
_SWITCHES = {
    **{name: {is_on: OPS[name].write(is_on) for is_on in (False, True)} for name in _FLAGS},
    "epoch_break": {True: "before it"},
}
# Ops that play the same part in different layers differ only in this number, as in softmax_17.dc.exp.2.
_LAYER_NUMBER = re.compile(r"(?<=_)\d+")


def legal_overrides(ops: pd.DataFrame) -> pd.DataFrame:
    """A row for each `op`, `field` and `choice` that an override may set."""
    rows = [
        (op["name"], field, choice)
        for op in ops.to_dict("records")
        for field in FIELDS
        for choice in choices(op, field)[1:]
    ]
    return pd.DataFrame(rows, columns=["op", "field", "choice"])


def for_model(overrides: OpOverrides, ops: pd.DataFrame) -> OpOverrides:
    """The same overrides, with their patterns of modules applied to these ops."""
    return overrides.among(modules_of(_overridable(ops)))


def reached_by(pattern: str, ops: pd.DataFrame) -> list[str]:
    """The names of the ops that an override with this key would reach."""
    rows = _overridable(ops)
    alone = OpOverrides({pattern: {"fidelity": None}}, modules_of(rows))
    return [op["name"] for op in rows if alone.deciding_keys(op["name"], _parts(op))]


def other_meaning(pattern: str, ops: pd.DataFrame) -> str:
    """A caution if this key is taken by the names of these ops, though it matches their modules too."""
    return for_model(OpOverrides({pattern: {"fidelity": None}}), ops).other_meaning(pattern)


def _overridable(ops: pd.DataFrame) -> list[Op]:
    """Without the ops on the host, and those that the balancer added."""
    able = ops[ops["legal_formats"].notna()] if "legal_formats" in ops else ops
    rows: list[Op] = able.filter(["name", "module", "part_names", "fused_parts", "part_modules"]).to_dict(
        "records"
    )
    return rows


def write(field: str, value: Any) -> str:
    if field in _SWITCHES and not isinstance(value, str):
        return _SWITCHES[field].get(bool(value), "")
    return str(value)


def choices(op: Op, field: str) -> list[str]:
    """What a field may be set to; nothing if it does not apply to this op."""
    # An op that has a grid but no choice of grids is one that the balancer added. No override reaches it.
    was_added = pd.notna(op.get("grid")) and not _listed(op, "legal_grids")
    if isinstance(op.get("overridable"), tuple):
        if field not in op["overridable"]:
            return []
    elif was_added or pd.isna(op.get("grid" if field == "epoch_break" else field)):
        return []
    legal = {
        "out_format": _listed(op, "legal_formats"),
        "weight_format": _listed(op, "legal_weight_formats"),
        "fidelity": list(FIDELITY_PHASES),
        "fp32_dest": list(_SWITCHES["fp32_dest"].values()) if op.get("can_fp32_dest", True) else [],
        "l1_accumulate": list(_SWITCHES["l1_accumulate"].values()),
        "approximate": list(_SWITCHES["approximate"].values()),
        "grid": _listed(op, "legal_grids"),
        "epoch_break": list(_SWITCHES["epoch_break"].values()),
    }[field]
    return [AUTOMATIC, *legal] if legal else []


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
    own = own_fields(overrides, op)
    made = _spelt(field, own[field]) if field in own else AUTOMATIC
    return {**labels, made: labels.get(made, made)}, made


def ops_like(ops: pd.DataFrame, op: Op) -> list[Op]:
    """The ops that play this op's part in any layer, itself included. For a matmul, all matmuls."""
    same_type = ops[ops["type"] == op["type"]].to_dict("records")
    able = [each for each in same_type if any(choices(each, field) for field in FIELDS)]
    return [each for each in able if _patterns(each) == _patterns(op)]


def value_of(field: str, choice: str) -> Any:
    """What an override holds for one of the `choices`."""
    switch = {label: value for value, label in _SWITCHES.get(field, {}).items()}
    return None if choice == AUTOMATIC else switch.get(choice, choice)


def pending(ops: pd.DataFrame, overrides: OpOverrides) -> dict[str, dict[int, str]]:
    """By field and row number, each change that the overrides would make, written as `old → new`."""
    found: dict[str, dict[int, str]] = {field: {} for field in FIELDS}
    for number, op in enumerate(ops.to_dict("records") if overrides.entries else ()):
        for field, value in vars(overrides.for_op(op["name"], _parts(op))).items():
            now = op.get(field)
            is_set = value is not None and pd.notna(now) and choices(op, field)
            if is_set and format_name(write(field, now)) != write(field, value):
                spelt = (each for each in choices(op, field) if format_name(each) == value)
                found[field][number] = f"{write(field, now)} → {next(spelt, write(field, value))}"
    return found


def for_one(overrides: OpOverrides, op: Op, field: str, value: Any) -> OpOverrides:
    return overrides.with_choice(op["name"], _parts(op), field, value)


def for_all_like(ops: pd.DataFrame, overrides: OpOverrides, op: Op, field: str, value: Any) -> OpOverrides:
    """Set a field of the like ops that can take it: by a glob if one reaches just them, else singly."""
    able = [
        each for each in ops_like(ops, op) if value is None or write(field, value) in choices(each, field)
    ]
    for each in able:
        overrides = for_one(overrides, each, field, None)
    pattern, *more = _patterns(op)
    if call_type(op["name"]):
        return overrides.with_field(pattern, field, value)
    if not more and is_glob(pattern):
        globbed = overrides.with_field(pattern, field, value)
        reached = [
            each["name"]
            for each in ops.to_dict("records")
            if globbed.deciding_keys(each["name"], _parts(each)).get(field) == pattern
        ]
        if value is None or reached == [each["name"] for each in able]:
            return globbed
    for each in able:
        overrides = for_one(overrides, each, field, value)
    return overrides


def own_fields(overrides: OpOverrides, op: Op) -> dict[str, Any]:
    layers = (overrides.entries.get(key, {}) for key in own_keys(op["name"], _parts(op)))
    return {field: value for layer in layers for field, value in layer.items()}


def _spelt(field: str, value: Any) -> str:
    return write(field, value) or "no"


def _listed(op: Op, column: str) -> list[str]:
    return list(op[column]) if isinstance(op.get(column), tuple | list) else []


def _parts(op: Op) -> list[str]:
    return _listed(op, "part_names")


def _patterns(op: Op) -> list[str]:
    if kind := call_type(op["name"]):
        return [kind]
    return [_LAYER_NUMBER.sub("*", name, count=1) for name in _parts(op) or [op["name"]]]
