"""Each op with the models it may take: repaired if it had none, and narrowed by the user's overrides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tilescope.errors import InputError, TilescopeError
from tilescope.golden.balancer import padding
from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.network import EdgeEnds, Network
from tilescope.golden.balancer.op_models import OVERFLOWS, Legal, Mask, legal_models
from tilescope.golden.balancer.pairs import partner_of
from tilescope.golden.balancer.rejections import explain, grid_text, why_not_on
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.work import Use, Work, work_of
from tilescope.golden.ir.graph import Node, OpGraph
from tilescope.golden.ir.kinds import KINDS
from tilescope.knobs import KnobValues
from tilescope.knobs.overrides import OpOverride, OpOverrides
from tilescope.wording import some_of

MAX_MODELS = 1024
"""PyBuda's solver never sees an op's later models."""


class DoesNotFit(TilescopeError):
    """The model is valid, but this chip with these knobs cannot hold it."""


@dataclass(frozen=True, eq=False)
class PlacementTask:
    name: str
    node: Node
    legal: Legal
    allowed: Mask
    """The models that any override leaves."""
    is_pinned: bool
    legal_grids: list[Pair]
    """What an override may choose from."""
    inputs: tuple[EdgeEnds, ...]
    readers: tuple[EdgeEnds, ...]
    """Its edges from and to other device ops."""
    through_host: frozenset[str]
    """Device ops whose output reaches this one by way of host ops. They must be in earlier epochs."""
    starts_epoch: bool
    is_buffer: bool
    partner: str
    """For a sparse matmul, the op that it is paired with, if any."""

    @property
    def work(self) -> Work:
        return self.legal.work


class Legalizer:
    """Gives each op's task, which depends on the edges that the network has around it just then."""

    def __init__(self, graph: OpGraph, rules: Rules, knobs: KnobValues, *, output_side: int | None = None):
        """`output_side` limits the rows and columns of the nops that write to the host."""
        self._rules, self._knobs, self._output_side = rules, knobs, output_side
        self._overrides = OpOverrides.parse(knobs.text("TILESCOPE_OP_OVERRIDES")).among(graph.modules)
        self._break_all = knobs.flag("PYBUDA_SINGLE_OP_EPOCHS")
        self._legal: dict[Work, Legal] = {}
        self._tasks: dict[str, tuple[Any, PlacementTask]] = {}

    def repaired(self, network: Network) -> Network:
        """With the queues that some ops cannot do without, and that the user's epoch breaks bring."""
        misfits: list[PlacementTask] = []
        cuts: list[EdgeEnds] = []
        for name in filter(network.is_op, network.nodes):
            task = self.task(network, name)
            if not task.allowed or any(task.work.padding):
                # Behind a queue, its consumers' TMs no longer keep it from streaming.
                cuts += task.readers
                task = self.task(network.with_cuts(task.readers), name)
            if not task.allowed:
                misfits.append(task)
            # Tiles can be added or dropped only as they are read from a queue.
            padded = [tm.kind == "pad" for source in task.work.inputs for tm in source.tms[-1:]]
            if any(padded) or self._override(task.node).epoch_break:
                cuts += task.inputs
        if misfits:
            first, *others = misfits
            knob = padding.forbidding_knob(first.work, self._knobs)
            message = explain(first.name, first.work, self._rules, knob)
            if others:
                message += f"\nThese fit no grid either: {some_of([task.name for task in others], 5)}."
            raise DoesNotFit(message)
        return network.with_cuts(cuts)

    def task(self, network: Network, name: str) -> PlacementTask:
        node, readers = network.nodes[name], network.readers[name]
        surroundings = id(node), readers, network.cuts.intersection(readers)
        known = self._tasks.get(name)
        if known is None or known[0] != surroundings:
            known = self._tasks[name] = surroundings, self._new_task(network, node)
        return known[1]

    def _new_task(self, network: Network, node: Node) -> PlacementTask:
        name, readers = node.name, tuple(network.links_from(node.name))
        uses = (
            Use(network.nodes[link.consumer].inputs[link.port].tms, network.orders[link.consumer][link.port])
            for link in readers
            if link not in network.cuts
        )
        work = work_of(
            node,
            network.nodes,
            network.orders[name],
            frozenset(use for use in uses if use.tms),
            to_host=name in network.leaving,
            arch=self._rules.device.arch,
        )
        through_nop = (link.consumer for link in readers if network.nodes[link.consumer].is_added_nop)
        gives_output = work.to_host or not network.leaving.isdisjoint(through_nop)
        work = padding.as_requested(work, self._knobs, gives_output=gives_output)
        if work not in self._legal:
            self._legal[work] = self._padded_if_need_be(work)
        legal, override = self._legal[work], self._override(node)
        allowed = (1 << min(len(legal.models), MAX_MODELS)) - 1
        grids = legal.grids
        if override.grid_shape and grids:
            legal, allowed = self._pinned(name, legal, override.grid_shape)
        if work.to_host and node.is_added_nop and (side := self._output_side):
            allowed &= legal.where(lambda model: max(model.grid) <= side)
        return PlacementTask(
            name,
            node,
            legal,
            allowed,
            bool(override.grid),
            grids,
            tuple(network.links_into(name)),
            readers,
            network.through_host.get(name, frozenset()),
            self._break_all or bool(override.epoch_break),
            name in network.buffers,
            partner_of(network, name),
        )

    def _override(self, node: Node) -> OpOverride:
        """The nops that the balancer adds itself take none, or a pattern for an op would catch its nops."""
        return OpOverride() if node.is_added_nop else self._overrides.for_op(node.name, node.other_names)

    def _padded_if_need_be(self, work: Work) -> Legal:
        """An op whose consumers ask things of it is first tried behind a queue, and only then padded."""
        legal = legal_models(work, self._rules)
        if legal.models or work.uses or padding.forbidding_knob(work, self._knobs):
            return legal
        padded = (legal_models(larger, self._rules) for larger in padding.paddings(work))
        found = next((each for each in padded if each.models), legal)
        if work.is_sparse and not found.models:
            rereading = legal_models(work._replace(rereads_strips=True), self._rules)
            return rereading if rereading.models else legal
        return found

    def _pinned(self, name: str, legal: Legal, grid: Pair) -> tuple[Legal, Mask]:
        """No model is allowed if it needs a queue behind it. It is asked about again once it has one."""
        work, found = legal.work, legal
        overflows = any(each.grid == grid and each.reason == OVERFLOWS for each in legal.rejections)
        if grid not in legal.grids and not overflows:
            can_split = work.parts and not any(KINDS[part.type].is_product for part in work.parts)
            forced = work._replace(is_forced=True, splits=(True, True) if can_split else work.splits)
            found = legal_models(forced, self._rules)
        if grid not in found.grids and not (
            work.uses and any(each.grid == grid for each in found.rejections)
        ):
            reason, grids = why_not_on(grid, found, self._rules), ", ".join(map(grid_text, legal.grids))
            raise InputError(
                f"TILESCOPE_OP_OVERRIDES puts {name} on grid {grid_text(grid)}, but {reason}. "
                f"Choose one of {grids}."
            )
        return found, found.where(lambda model: model.grid == grid)
