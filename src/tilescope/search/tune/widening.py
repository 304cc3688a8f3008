"""More cores for each epoch's slowest ops. Where the balancer gives them too few, no format can help."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from tilescope.knobs import OpOverrides
from tilescope.knobs.overrides import KNOB, modules_of
from tilescope.runs import Run
from tilescope.runs.op_rows import Op, override_fields, placed_ops, wider_grid
from tilescope.runs.remedies import overriding

_NEAR_SLOWEST = (0.9, 0.98)
"""An op counts as one of the slowest from this share of their time. The second needs fewer spare cores."""


def widenings(run: Run, pinned: OpOverrides) -> Iterator[Mapping[str, Any]]:
    """Changes of knobs: for the slowest epoch, for all of them at once, and then for each of the others."""
    by_epoch: dict[int, list[Op]] = defaultdict(list)
    placed = placed_ops(run)
    pinned = pinned.among(modules_of(placed))
    for op in placed:
        if op.keys() >= {"epoch", "limiter_cycles"}:  # Not every device places its ops on grids.
            by_epoch[op["epoch"]].append(op)
    ranked = sorted(by_epoch.values(), key=_cycles, reverse=True)
    bands = [[grids for ops in ranked if (grids := _wider(ops, pinned, near))] for near in _NEAR_SLOWEST]
    # The slowest epoch may have no cores to spare where the others have.
    together = [_merged(epochs[start:]) for epochs in bands for start in (0, 1)]
    tried: list[dict[str, str]] = [{}]
    for grids in (*bands[0][:1], *together, *bands[1][:1], *bands[0][1:]):
        if grids not in tried:
            tried.append(grids)
            for remedy in overriding(run, "", {name: {"grid": grid} for name, grid in grids.items()}):
                yield remedy.changes


def with_grids_of(run: Run, overrides: OpOverrides) -> OpOverrides:
    """The overrides, with the grids that the run pins."""
    entries = {key: dict(fields) for key, fields in overrides.entries.items()}
    for key, fields in OpOverrides.parse(run.knobs.get(KNOB)).entries.items():
        if "grid" in fields:
            entries.setdefault(key, {})["grid"] = fields["grid"]
    return OpOverrides(entries)


def _merged(epochs: list[dict[str, str]]) -> dict[str, str]:
    return {name: grid for grids in epochs for name, grid in grids.items()}


def _cycles(ops: list[Op]) -> float:
    return float(max(op["limiter_cycles"] for op in ops))


def _wider(ops: list[Op], pinned: OpOverrides, near: float) -> dict[str, str]:
    """Empty if the slowest op of all cannot be widened."""
    slowest, grids = _cycles(ops), {}
    for op in ops:
        if op["limiter_cycles"] >= near * slowest:
            if "grid" not in override_fields(op, pinned) and (grid := wider_grid(op)):
                grids[op["name"]] = grid
            elif op["limiter_cycles"] == slowest:
                return {}
    return grids
