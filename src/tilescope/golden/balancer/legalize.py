"""Each op with the models it may take: padded if it had none, and narrowed by the user's overrides."""

from __future__ import annotations

from dataclasses import dataclass

from tilescope.errors import InputError, TilescopeError
from tilescope.golden.balancer import padding
from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.op_models import Legal, legal_models
from tilescope.golden.balancer.rejections import explain, grid_text
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.work import Work, producers_through_host, work_of
from tilescope.golden.ir.graph import Node, OpGraph
from tilescope.knobs import KnobValues
from tilescope.knobs.overrides import OpOverrides
from tilescope.wording import some_of


class DoesNotFit(TilescopeError):
    """The model is valid, but this chip with these knobs cannot hold it."""


@dataclass(frozen=True, eq=False)
class PlacementTask:
    name: str
    node: Node
    through_host: frozenset[str]
    """Device ops whose output reaches this one by way of host ops. They must be in earlier epochs."""
    legal: Legal
    legal_grids: list[Pair]
    """Before any override, since they are what an override may choose from."""
    starts_epoch: bool

    @property
    def work(self) -> Work:
        return self.legal.work


def legalize(graph: OpGraph, rules: Rules, knobs: KnobValues) -> list[PlacementTask]:
    overrides = OpOverrides.parse(knobs.text("TILESCOPE_OP_OVERRIDES"))
    break_all = knobs.flag("PYBUDA_SINGLE_OP_EPOCHS")
    known: dict[Work, tuple[Legal, list[Pair]]] = {}
    tasks, misfits = [], []
    through_host = producers_through_host(graph)
    for node in graph.ops:
        name, work = node.name, work_of(graph, node)
        if work not in known:
            legal = _repaired(padding.as_requested(work, knobs), rules, knobs)
            known[work] = legal, legal.grids
        legal, grids = known[work]
        if not grids:
            misfits.append((name, legal.work))
            continue
        override = overrides.for_op(name, [part.name for part in node.parts])
        if override.grid_shape:
            legal = _pinned(name, legal, override.grid_shape, rules)
        tasks.append(
            PlacementTask(
                name, node, through_host[name], legal, grids, break_all or bool(override.epoch_break)
            )
        )
    if misfits:
        (name, work), others = misfits[0], [name for name, _ in misfits[1:]]
        message = explain(name, work, rules, padding.forbidding_knob(work, knobs))
        if others:
            message += f"\nThese fit no grid either: {some_of(others, 5)}."
        raise DoesNotFit(message)
    return tasks


def _repaired(work: Work, rules: Rules, knobs: KnobValues) -> Legal:
    legal = legal_models(work, rules)
    if legal.models or padding.forbidding_knob(work, knobs):
        return legal
    padded = (legal_models(larger, rules) for larger in padding.paddings(work))
    return next((each for each in padded if each.models), legal)


def _pinned(name: str, legal: Legal, grid: Pair, rules: Rules) -> Legal:
    if grid in legal.grids:
        return legal.on_grids([grid])
    shape, device = legal.work.shape, rules.device
    if grid[0] > device.rows or grid[1] > device.cols:
        reason = f"the chip is only {grid_text((device.rows, device.cols))}"
    elif shape.rows % grid[0] or shape.cols % grid[1]:
        reason = f"that does not divide its {shape.rows} x {shape.cols} tiles"
    elif any(cores > 1 and not splits for cores, splits in zip(grid, legal.work.splits, strict=True)):
        reason = "the axis that it joins or reduces cannot be split"
    else:
        reason = "its buffers would overflow L1"
    raise InputError(
        f"TILESCOPE_OP_OVERRIDES puts {name} on grid {grid_text(grid)}, but {reason}. "
        f"Choose one of {', '.join(map(grid_text, legal.grids))}."
    )
