"""Per-op overrides in the workbench: which are in force, and editing those of the next run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tilescope.analysis.overrides import Op, for_all_like, for_model, for_one, own_fields, value_of
from tilescope.errors import InputError
from tilescope.knobs.overrides import KNOB, OpOverrides
from tilescope.runs import trust
from tilescope.workbench import Workbench

WATCHES = ("knobs", "toolchain", "target", "shapes")
"""The workbench's parameters that decide which overrides are in force, apart from the run on show."""


def can_edit(bench: Workbench) -> bool:
    return bench.current is not None and bench.current.toolchain.takes_overrides


def is_taken_up(bench: Workbench) -> bool:
    """Whether the next run would be of the model on show, at its shapes."""
    if not can_edit(bench) or bench.toolchain != bench.current.toolchain.name:
        return False
    shown = trust.request_of(bench.current, bench.store)
    sizes = [{name: tuple(shape) for name, shape in each.items()} for each in (shown.shapes, bench.shapes)]
    return bench.has_target_of(shown) and sizes[0] == sizes[1]


def in_force(bench: Workbench) -> OpOverrides:
    """The next run's. For a run of another model, that run's own, since an edit takes it up first."""
    knobs = bench.knobs if is_taken_up(bench) or bench.current is None else bench.current.knobs
    try:
        overrides = OpOverrides.parse(knobs.get(KNOB))
    except InputError:  # The knob editor explains what is wrong with it.
        return OpOverrides()
    return for_model(overrides, bench.ops) if overrides.entries else overrides


def choose(bench: Workbench, op: str, field: str, choice: str, *, for_all_like_it: bool = False) -> None:
    """Override a field for the next run. Of the ops like this one, only those that can take it get it."""
    overrides, row, value = _to_edit(bench), _row(bench, op), value_of(field, choice)
    if for_all_like_it:
        _store(bench, for_all_like(bench.ops, overrides, row, field, value))
    else:
        _store(bench, for_one(overrides, row, field, value))


def spread(bench: Workbench, op: str) -> None:
    """Give an op's own overrides to the ops like it."""
    row = _row(bench, op)
    if own := own_fields(in_force(bench), row):
        overrides = _to_edit(bench)
        for field, value in own.items():
            overrides = for_all_like(bench.ops, overrides, row, field, value)
        _store(bench, overrides)


def set_rule(bench: Workbench, pattern: str, fields: Mapping[str, Any]) -> None:
    _store(bench, _to_edit(bench).with_fields(pattern, fields))


def remove_rule(bench: Workbench, pattern: str) -> None:
    _store(bench, _to_edit(bench).with_keys({pattern: None}))


def _to_edit(bench: Workbench) -> OpOverrides:
    if not is_taken_up(bench):
        bench.adopt_with_undo(bench.current)
    return for_model(OpOverrides.parse(bench.knobs.get(KNOB)), bench.ops)


def _store(bench: Workbench, overrides: OpOverrides) -> None:
    if overrides.entries:
        bench.set({KNOB: overrides.text()})
    else:
        bench.reset(KNOB)


def _row(bench: Workbench, op: str) -> Op:
    rows: list[Op] = bench.ops[bench.ops["name"] == op].to_dict("records")
    if not rows:
        raise InputError(f"The run on show has no op called {op}. Select one, and choose again.")
    return rows[0]
