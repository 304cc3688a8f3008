"""The chips of a compile, and the way in which the knobs say to use them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.target import Target
from tilescope.knobs import KnobValues

HOST_CHIP = 0
"""The one chip on PCIe. Without a card, PyBuda takes it to be the first."""

_NEBULA_SIDE = 8


@dataclass(frozen=True)
class Cluster:
    target: Target
    is_pipeline: bool = False
    """Each epoch is on one chip, and the chips work on successive microbatches."""
    snakes: bool = False
    reserves_host_chip: bool = False
    """It takes only the ops that write to the host."""
    outputs_on_host: bool = True

    @property
    def has_ethernet(self) -> bool:
        """Grayskull chips have only PCIe, over which each can write to the next one's DRAM."""
        return self.target.chips > 1 and self.target.arch != "grayskull"

    @property
    def output_side(self) -> int | None:
        """The rows and columns of the host's chip, if it is smaller than the others."""
        return _NEBULA_SIDE if self.reserves_host_chip else None

    def order(self, epoch: int = 0) -> list[int]:
        """The host's chip comes last, where the outputs are."""
        chips = [*range(HOST_CHIP + 1, self.target.chips), HOST_CHIP]
        return chips[::-1] if self.snakes and epoch % 2 else chips

    def grid_of(self, chip: int) -> Pair:
        rows, cols = self.target.device.rows, self.target.device.cols
        if chip == HOST_CHIP and (side := self.output_side):
            return min(rows, side), min(cols, side)
        return rows, cols

    def accepts(self, chip: int, *, is_output: bool) -> bool:
        if is_output and self.outputs_on_host:
            return chip == HOST_CHIP
        return not (self.reserves_host_chip and chip == HOST_CHIP)

    def in_equal_runs(self, have_outputs: Sequence[bool]) -> list[int]:
        """A chip for each epoch of a pipeline. Each keeps going until it has its share of them."""
        order, share = self.order(), math.ceil(len(have_outputs) / self.target.chips)
        chips: list[int] = []
        taken = 0
        for is_output in have_outputs:
            while taken == share or not self.accepts(order[0], is_output=is_output):
                order.append(order.pop(0))
                taken = 0
            chips.append(order[0])
            taken += 1
        return chips


def read_cluster(target: Target, knobs: KnobValues) -> Cluster:
    """A knob is consulted only where it can act, so that a run can say when it did nothing."""
    if target.chips == 1:
        return Cluster(target)
    if target.arch == "grayskull":
        return Cluster(target, is_pipeline=True)
    is_pipeline = knobs.flag("PYBUDA_WORMHOLE_PIPELINED_PLACER")
    return Cluster(
        target,
        is_pipeline,
        snakes=not is_pipeline and knobs.flag("PYBUDA_PLACER_SNAKE"),
        reserves_host_chip=knobs.flag("PYBUDA_NEBULA_GALAXY_PLACER"),
        outputs_on_host=knobs.flag("PYBUDA_ENABLE_OUTPUT_QUEUES_ON_HOST"),
    )
