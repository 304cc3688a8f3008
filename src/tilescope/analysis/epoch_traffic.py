"""The NoC traffic of one input through one epoch of a netlist, estimated from its placement."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from tilescope.chips.floorplans import FLOOR_PLANS, XY
from tilescope.chips.op_types import DEPTHWISE, MATMUL
from tilescope.errors import InputError
from tilescope.inside_ops.noc.routes import NOCS, route
from tilescope.inside_ops.noc.traffic import NocTraffic, Transfer
from tilescope.model.report import Report
from tilescope.model.status import Basis
from tilescope.netlist.feeds import tiles_read
from tilescope.netlist.memory import TILE_BYTES
from tilescope.netlist.types import Graph, Netlist, Op, Operand, Pair, Queue
from tilescope.wording import listing

_METHOD = (
    "Estimated for one input, from the netlist alone. Each transfer is given the NoC and the DRAM tile "
    "with the fewest hops, which the back end may not choose. A matmul's operands are fetched by its first "
    "row or column and multicast. Data that a TM reshuffles is spread evenly. Preloaded weights are left out."
)


class _Part(NamedTuple):
    """A rectangle of a tensor, in fractions of its height and width."""

    top: float
    bottom: float
    left: float
    right: float

    @classmethod
    def of_cell(cls, cell: Pair, grid: Pair) -> _Part:
        return cls(cell[0] / grid[0], (cell[0] + 1) / grid[0], cell[1] / grid[1], (cell[1] + 1) / grid[1])

    def share_in(self, other: _Part) -> float:
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        width = min(self.right, other.right) - max(self.left, other.left)
        return max(height, 0) * max(width, 0) / (self.bottom - self.top) / (self.right - self.left)


_WHOLE = _Part(0, 1, 0, 1)


def epoch_traffic(
    report: Report, epoch: int | None = None, device: int | None = None, *, only_that_chip: bool = False
) -> NocTraffic:
    """An epoch that is not on `device` is shown on its first chip, unless `only_that_chip` is set."""
    netlist = report.part(Netlist)
    if netlist is None:
        raise InputError("There is no NoC trace here, and no netlist to estimate the traffic from.")
    epochs = netlist.epochs()
    epoch = next(iter(epochs), None) if epoch is None else epoch
    if epoch not in epochs:
        raise InputError(
            f"There is no epoch {epoch}. The netlist has: {', '.join(map(str, epochs)) or 'none'}."
        )
    chips = sorted({chip for each in epochs[epoch] for chip in each.devices})
    if only_that_chip and device not in (None, *chips):
        raise InputError(f"Epoch {epoch} is not on chip {device}, only on {listing(map(str, chips))}.")
    graph = next((each for each in epochs[epoch] if device in each.devices), epochs[epoch][0])
    estimate = _EpochEstimate(report, netlist, graph)
    transfers = pd.DataFrame(list(estimate.transfers()), columns=Transfer._fields)
    ops = report.ops[report.ops["name"].isin([op.name for op in graph.ops])]
    slowest = ops["limiter_cycles"].max() if "limiter_cycles" in ops else math.nan
    warnings = []
    if estimate.unplaced:
        warnings.append(f"Operands that come from another chip are not routed: {estimate.unplaced}.")
    on_tiles = {tile: op.name for op in graph.ops for tile in estimate.tiles_of(op).values()}
    title = f"Epoch {epoch}" + (f", chip {graph.devices[0]}" if len(epochs[epoch]) > 1 else "")
    span = None if pd.isna(slowest) else float(slowest)
    return NocTraffic(
        title,
        estimate.plan,
        transfers,
        Basis.ESTIMATED,
        span,
        ops=on_tiles,
        notes=[_METHOD],
        warnings=warnings,
    )


class _EpochEstimate:
    def __init__(self, report: Report, netlist: Netlist, graph: Graph) -> None:
        self.plan, self.netlist, self.graph = FLOOR_PLANS[netlist.arch], netlist, graph
        self.ops = {op.name: op for op in graph.ops if op.loc is not None}
        self.xs = (report.chip and report.chip.noc_xs) or self.plan.worker_xs
        self.ys = (report.chip and report.chip.noc_ys) or self.plan.worker_ys
        self.unplaced = 0

    def tiles_of(self, op: Op) -> dict[Pair, XY]:
        """The tile of each row and column of an op's own grid."""
        tiles = [
            (self.xs[col], self.ys[row]) for row, col in op.cores if col < len(self.xs) and row < len(self.ys)
        ]
        if len(tiles) < len(op.cores) or not all(tile in self.plan.tile_kinds for tile in tiles):
            raise InputError(f"{op.name} lies outside the workers of {self.plan.title}, so it has no routes.")
        return dict(zip(_cells(op.grid), tiles, strict=False))

    def transfers(self) -> Iterator[Transfer]:
        for op in self.ops.values():
            for index, operand in enumerate(op.inputs):
                if operand.source not in self.graph.preloaded and not operand.kernel_broadcast_tiles:
                    yield from self._reads(op, index, operand)
        for queue in self.netlist.queues.values():
            if queue.source in self.ops:
                yield from self._writes(self.ops[queue.source], queue)

    def _holders(self, holder: Op | Queue) -> list[tuple[_Part, Sequence[XY]]]:
        """Each part of a tensor, with the tiles through which it can be reached."""
        cells = _cells(holder.grid)
        if isinstance(holder, Op):
            places: Sequence[Sequence[XY]] = [[tile] for tile in self.tiles_of(holder).values()]
        elif holder.loc == "host":
            places = [self.plan.pcie] * len(cells)
        else:
            channels = itertools.cycle([channel for channel, _ in holder.addresses] or [0])
            places = [self.plan.dram[next(channels) % len(self.plan.dram)] for _ in cells]
        return [(_Part.of_cell(cell, holder.grid), tiles) for cell, tiles in zip(cells, places, strict=True)]

    def _reads(self, op: Op, index: int, operand: Operand) -> Iterator[Transfer]:
        source = self.ops.get(operand.source) or self.netlist.queues.get(operand.source)
        if source is None:
            self.unplaced += 1
            return
        holders, tiles = self._holders(source), self.tiles_of(op)
        size = tiles_read(op, index, source.shape) * TILE_BYTES[operand.df]
        what = f"in{index} from {operand.source}"
        for (row, col), tile in tiles.items():
            part, sharing = _Part.of_cell((row, col), op.grid), [tile]
            if op.type in (MATMUL, DEPTHWISE):
                along_row = index == 0 or (op.is_sparse and index == 2)
                is_first = (col if along_row else row) == 0
                if not is_first:  # It hears the first one's multicast.
                    continue
                part = part._replace(left=0, right=1) if along_row else part._replace(top=0, bottom=1)
                sharing = [
                    each
                    for (its_row, its_col), each in tiles.items()
                    if (its_row == row if along_row else its_col == col)
                ]
            part = _before_tms(part, operand)
            for held, places in holders:
                if (share := part.share_in(held)) > 1e-9:
                    yield self._shortest(places, [tile], size * share, op.name, what)
            if sharing[1:]:
                # The others lie east or south of the first, which is NoC 0's way.
                yield Transfer(
                    NOCS[0], *tile, *sharing[1], *sharing[-1], size, op.name, f"in{index} multicast"
                )

    def _writes(self, op: Op, queue: Queue) -> Iterator[Transfer]:
        size = op.block.t * op.block.tiles * TILE_BYTES[op.out_df]
        for (made, tiles), (held, places) in itertools.product(self._holders(op), self._holders(queue)):
            if (share := made.share_in(held)) > 1e-9:
                yield self._shortest(tiles, places, size * share, op.name, f"output to {queue.name}")

    def _shortest(
        self, sources: Sequence[XY], targets: Sequence[XY], size: float, op: str, what: str
    ) -> Transfer:
        ways = itertools.product(NOCS, sources, targets)
        noc, source, target = min(ways, key=lambda way: _hops(way, self.plan.noc_size))
        return Transfer(noc, *source, *target, *target, size, op, what)


@functools.cache
def _hops(way: tuple[str, XY, XY], size: XY) -> int:
    return len(route(way[0], way[1], way[2], size))


def _cells(grid: Pair) -> list[Pair]:
    return [(row, col) for row in range(grid[0]) for col in range(grid[1])]


def _before_tms(part: _Part, operand: Operand) -> _Part:
    """The part of the producer's tensor that becomes this part of the consumer's."""
    for tm in reversed(operand.tms):
        if tm.kind == "transpose":
            part = _Part(part.left, part.right, part.top, part.bottom)
        elif tm.kind in ("hslice", "hstack") or (tm.kind == "broadcast" and tm.axis == "c"):
            part = part._replace(left=_WHOLE.left, right=_WHOLE.right)
        elif tm.kind in ("vslice", "vstack") or (tm.kind == "broadcast" and tm.axis == "r"):
            part = part._replace(top=_WHOLE.top, bottom=_WHOLE.bottom)
    return part
