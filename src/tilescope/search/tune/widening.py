"""More cores for each epoch's slowest ops. Where the balancer gives them too few, no format can help."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from tilescope.knobs import OpOverrides
from tilescope.knobs.overrides import modules_of
from tilescope.runs import Run
from tilescope.runs.op_rows import Op, override_fields, placed_ops, wider_grid
from tilescope.runs.remedies import overriding

_NEAR_SLOWEST = 0.9


def widenings(run: Run, pinned: OpOverrides) -> Iterator[Mapping[str, Any]]:
    """Changes of knobs: for the slowest epoch, for all of them at once, and then for each of the others."""
    by_epoch: dict[int, list[Op]] = defaultdict(list)
    placed = placed_ops(run)
    pinned = pinned.among(modules_of(placed))
    for op in placed:
        if op.keys() >= {"epoch", "limiter_cycles"}:  # Not every device places its ops on grids.
            by_epoch[op["epoch"]].append(op)
    epochs = [
        grids
        for ops in sorted(by_epoch.values(), key=_cycles, reverse=True)
        if (grids := _wider(ops, pinned))
    ]
    together = [{name: grid for grids in epochs for name, grid in grids.items()}] if epochs[1:] else []
    for grids in (*epochs[:1], *together, *epochs[1:]):
        for remedy in overriding(run, "", {name: {"grid": grid} for name, grid in grids.items()}):
            yield remedy.changes


def _cycles(ops: list[Op]) -> float:
    return float(max(op["limiter_cycles"] for op in ops))


def _wider(ops: list[Op], pinned: OpOverrides) -> dict[str, str]:
    """Empty if the slowest op of all cannot be widened."""
    slowest, grids = _cycles(ops), {}
    for op in ops:
        if op["limiter_cycles"] >= _NEAR_SLOWEST * slowest:
            if "grid" not in override_fields(op, pinned) and (grid := wider_grid(op)):
                grids[op["name"]] = grid
            elif op["limiter_cycles"] == slowest:
                return {}
    return grids
