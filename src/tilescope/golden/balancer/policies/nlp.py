"""NLP, the default: derive a target from the matmuls, then give each op the slowest model that meets it."""

from __future__ import annotations

from typing import Any

from tilescope.errors import InputError
from tilescope.golden.balancer.op_models import Legal, OpModel
from tilescope.golden.balancer.policies.base import Ranked, Setting
from tilescope.golden.balancer.solver import ModelChoices, Solver
from tilescope.golden.balancer.target import count
from tilescope.golden.balancer.work import Work
from tilescope.knobs import KnobValues

LOWEST_TARGET, HIGHEST_TARGET = 45_000, 125_000
_TILE_ROWS_A_CORE = 6
_NEAR_TARGET = 0.8
_SMALLEST_USEFUL_SHARE = 4, 3
"""The rows and columns of tiles on each core, below which a matmul's speed is not counted on."""


class Nlp(Ranked):
    def __init__(self, setting: Setting):
        super().__init__(setting)
        knobs = setting.knobs
        own = _for_subgraph(knobs, "PYBUDA_NLP_MANUAL_TARGET_PER_SUBGRAPH", "id,target")
        self._target = own[0] if own else count(knobs, "PYBUDA_NLP_MANUAL_TARGET")
        if not self._target:
            self._target = derived_target(setting.whole_graph)
            setting.log.append(f"Based on NLP matmul analysis, target cycle count is set to {self._target}")
        self._largest = _for_subgraph(knobs, "PYBUDA_LIMIT_GRID_SHAPE_PER_SUBGRAPH", "id,rows,columns")
        self._skip_small_u_kt = knobs.flag("PYBUDA_SKIP_SMALL_UKT")
        self.chooses_before_placing = knobs.flag("PYBUDA_DISABLE_INTERACTIVE_PLACER")

    def key(self, legal: Legal, model: OpModel) -> Any:
        work, op, (rows, cols) = legal.work, model.op, model.grid
        too_large = bool(self._largest) and (rows > self._largest[0] or cols > self._largest[1])
        small_u_kt = self._skip_small_u_kt and work.is_dense and op.u_kt < 4 and op.m_k > 1
        has_weights = work.is_dense and work.inputs[1].is_fixed and self.setting.rules.preload_parameters
        faults = too_large, small_u_kt, has_weights and not model.preloads[1]
        if model.cycles > self._target:
            return faults, 2, model.cycles
        # Only a matmul cannot be turned on its side to give the wanted height.
        heights = (rows, cols) if cols < rows and not work.is_matmul else (rows,)
        is_near = _NEAR_TARGET * self._target < model.cycles and not self.chooses_before_placing
        return (
            faults,
            _wanted_rows(work) not in heights,
            not is_near,
            -(op.block.tiles if is_near else model.cycles),
        )


def derived_target(solver: Solver) -> int:
    """A little above what some matmul takes on the smallest grid that holds its weights."""
    matmuls = {solver.options(name) for name, task in solver.tasks.items() if task.work.is_dense}
    fastest, on_smallest_grids = zip(*map(_times, matmuls), strict=True) if matmuls else ((0,), ())
    floor = int(0.85 * max(fastest))
    cycles = min((cycles for cycles in on_smallest_grids if cycles >= floor), default=HIGHEST_TARGET)
    return min(max(int(1.2 * cycles), LOWEST_TARGET), HIGHEST_TARGET)


def _times(options: ModelChoices) -> tuple[int, int]:
    """A matmul's cycles at its fastest, or 0 if it is too small to matter, and on its smallest grid."""
    work = options.legal.work
    fewest_cores = min((model.cores for model in options.models if model.preloads[1]), default=0)
    roomy = [model for model in options.models if model.cores >= fewest_cores]
    upright = [model for model in roomy if model.grid[0] == _wanted_rows(work)]
    rows, cols = _SMALLEST_USEFUL_SHARE
    useful = (
        m for m in upright if work.shape.rows >= rows * m.grid[0] and work.shape.cols >= cols * m.grid[1]
    )
    return min((model.cycles for model in useful), default=0), min(
        upright or roomy, key=lambda m: m.cores
    ).cycles


def _wanted_rows(work: Work) -> int:
    return max(1, work.shape.rows // _TILE_ROWS_A_CORE)


def _for_subgraph(knobs: KnobValues, name: str, form: str) -> list[int]:
    """The numbers that follow id 0, the only subgraph of a golden compile."""
    items, width = [item.strip() for item in knobs.items(name)], form.count(",") + 1
    if len(items) % width or not all(item.isdecimal() for item in items):
        raise InputError(f"{name} is {','.join(items)!r}. Write whole numbers as {form}.")
    groups = [list(map(int, items[start : start + width])) for start in range(0, len(items), width)]
    return next((group[1:] for group in groups if group[0] == 0), [])
