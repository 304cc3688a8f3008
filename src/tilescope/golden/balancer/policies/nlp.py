"""NLP, the default: derive a target from the matmuls, then give each op the slowest model that meets it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tilescope.errors import InputError
from tilescope.golden.balancer.op_models import Legal, OpModel
from tilescope.golden.balancer.policies.base import Policy, Setting, greedy, ranked_by, with_leads
from tilescope.golden.balancer.target import count
from tilescope.knobs import KnobValues

LOWEST_TARGET, HIGHEST_TARGET = 45_000, 125_000
_TILE_ROWS_A_CORE = 6


def nlp(setting: Setting) -> Policy:
    knobs = setting.knobs
    own = _for_subgraph(knobs, "PYBUDA_NLP_MANUAL_TARGET_PER_SUBGRAPH", "id,target")
    target = own[0] if own else count(knobs, "PYBUDA_NLP_MANUAL_TARGET")
    if not target:
        target = derived_target({task.legal for task in setting.tasks})
        setting.log.append(f"Based on NLP matmul analysis, target cycle count is set to {target}")
    largest = _for_subgraph(knobs, "PYBUDA_LIMIT_GRID_SHAPE_PER_SUBGRAPH", "id,rows,columns")
    skip_small_u_kt = knobs.flag("PYBUDA_SKIP_SMALL_UKT")

    def key(legal: Legal, model: OpModel, lead: OpModel) -> Any:
        too_large = bool(largest) and (model.grid[0] > largest[0] or model.grid[1] > largest[1])
        small_u_kt = skip_small_u_kt and model.has_small_u_kt
        if model.cycles > target:
            return too_large, small_u_kt, model.spills_weights, 2, model.cycles
        other_rows = model.grid[0] != _wanted_rows(legal)
        return too_large, small_u_kt, model.spills_weights, other_rows, -lead.cycles

    return greedy(setting, ranked_by(key, prune=setting.prune))


def derived_target(ops: Iterable[Legal]) -> int:
    """A little above what some matmul takes on the smallest grid that holds its weights."""
    best_times, holding_times = [], []
    for legal in ops:
        if not legal.work.is_product:
            continue
        leads = [model for model, lead in with_leads(legal, True) if model is lead]
        best_times.append(min(model.cycles for model in _nearest_wanted_rows(legal, leads)))
        holding = [model for model in leads if not model.spills_weights]
        if holding and legal.work.inputs[1].kind == "parameter":
            smallest = min(_nearest_wanted_rows(legal, holding), key=lambda model: model.cores)
            holding_times.append(smallest.cycles)
    floor = 0.85 * max(best_times, default=0)
    cycles = min((time for time in holding_times if time >= floor), default=floor)
    return min(max(int(1.2 * cycles), LOWEST_TARGET), HIGHEST_TARGET)


def _wanted_rows(legal: Legal) -> int:
    return max(1, legal.work.shape.rows // _TILE_ROWS_A_CORE)


def _nearest_wanted_rows(legal: Legal, models: Sequence[OpModel]) -> list[OpModel]:
    rows = min(sorted({model.grid[0] for model in models}), key=lambda rows: abs(rows - _wanted_rows(legal)))
    return [model for model in models if model.grid[0] == rows]


def _for_subgraph(knobs: KnobValues, name: str, form: str) -> list[int]:
    """The numbers that follow id 0, the only subgraph of a golden compile."""
    items, width = [item.strip() for item in knobs.items(name)], form.count(",") + 1
    if len(items) % width or not all(item.isdecimal() for item in items):
        raise InputError(f"{name} is {','.join(items)!r}. Write whole numbers as {form}.")
    groups = [list(map(int, items[start : start + width])) for start in range(0, len(items), width)]
    return next((group[1:] for group in groups if group[0] == 0), [])
