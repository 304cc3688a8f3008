"""The free cores of one epoch over all its chips. Once a chip has been left, no later op goes back to it."""

from __future__ import annotations

from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.free_cores import FreeCores, Position
from tilescope.golden.balancer.multichip.cluster import HOST_CHIP, Cluster


class FreeChips:
    def __init__(self, cluster: Cluster, epoch: int, *, auto_transpose: bool):
        self._cluster, self._auto_transpose = cluster, auto_transpose
        self._waiting = cluster.order(epoch)[:1] if cluster.is_pipeline else cluster.order(epoch)
        self._is_empty = True
        self.for_output = False
        """Whether the next grids are of an op that writes to the host."""
        self._open(self._waiting[0])

    def take(self, grid: Pair) -> Position | None:
        while True:
            if self._is_suitable() and (position := self._free.take(grid)):
                self._is_empty = False
                return position._replace(chip=self._chip)
            if not self.next_chip():
                return None

    def next_chip(self) -> bool:
        """False if none is left. An output goes straight to the host's chip."""
        if not self._waiting:
            return False
        if self.for_output and self._cluster.outputs_on_host and HOST_CHIP in self._waiting:
            if self._is_empty:
                self._waiting.insert(0, self._chip)
            self._open(HOST_CHIP)
        else:
            self._open(self._waiting[0])
        return True

    def _is_suitable(self) -> bool:
        """A pipeline's epochs are given their chips later."""
        return self._cluster.is_pipeline or self._cluster.accepts(self._chip, is_output=self.for_output)

    def _open(self, chip: int) -> None:
        self._waiting.remove(chip)
        self._chip = chip
        self._free = FreeCores(*self._cluster.grid_of(chip), auto_transpose=self._auto_transpose)
