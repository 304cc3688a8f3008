"""A run's ops as plain rows, for advice and tuning."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tilescope.chips.op_types import MATMUL
from tilescope.knobs import OpOverride, OpOverrides
from tilescope.runs.run import Run

Op = Mapping[str, Any]


def op_rows(run: Run) -> list[Op]:
    """The rows of a run's op table, without their empty cells."""
    return [row.dropna().to_dict() for _, row in run.ops.iterrows()]


def placed_ops(run: Run) -> list[Op]:
    """Those that are on cores."""
    return [op for op in op_rows(run) if "limiter_cycles" in op]


def fused_parts(run: Run) -> dict[str, tuple[str, ...]]:
    return {op["name"]: tuple(op["fused_parts"]) for op in op_rows(run) if op.get("fused_parts")}


def override_fields(op: Op, overrides: OpOverrides) -> dict[str, Any]:
    """What is overridden for an op, under its own name or a sub-op's."""
    chosen = vars(overrides.for_op(op["name"], op.get("fused_parts", ())))
    return {field: value for field, value in chosen.items() if value is not None}


def wider_grid(op: Op) -> str | None:
    """The smallest with half as many cores again. Of equals the narrowest, as each column reads all rows."""
    sizes = []
    for grid in op.get("legal_grids", ()):
        rows, cols = OpOverride(grid=grid).grid_shape or (0, 0)
        if rows * cols >= 1.5 * op["cores"]:
            sizes.append((rows * cols, cols, str(grid)))
    return min(sizes)[-1] if sizes else None


def multiplies(op: Op) -> bool:
    """Whether fidelity bears on it."""
    return op.get("type") in (MATMUL, "multiply") or any(
        "multiply" in part for part in op.get("fused_parts", ())
    )
