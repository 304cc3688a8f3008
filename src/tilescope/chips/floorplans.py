"""Where each tile sits on NoC 0. Pairs are (x, y)."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

XY = tuple[int, int]
WORMHOLE_VIRTUAL_ORIGIN = 18
"""Wormhole's logical worker (x, y) has the virtual address (18 + x, 18 + y), whatever is harvested."""
FEWEST_WORKERS = 56
"""No board reports fewer, so a watcher dump with fewer is an excerpt."""


@dataclass(frozen=True)
class FloorPlan:
    arch: str
    title: str
    noc_size: XY
    worker_xs: tuple[int, ...]
    worker_ys: tuple[int, ...]
    """Physical columns and rows of the workers in logical order, with nothing harvested."""
    metal_l1_bytes: int
    dram: tuple[tuple[XY, ...], ...]
    """The tiles of each channel."""
    ethernet: tuple[XY, ...]
    """In channel order."""
    pcie: tuple[XY, ...]
    arc: XY

    @property
    def harvests_columns(self) -> bool:
        """Whether faulty workers are fused off by the column. The older chips lose rows."""
        return self.arch == "blackhole"

    @cached_property
    def tile_kinds(self) -> dict[XY, str]:
        """What each tile of the NoC is, with nothing harvested."""
        kinds = {(x, y): "router" for y in range(self.noc_size[1]) for x in range(self.noc_size[0])}
        kinds |= {(x, y): "worker" for x in self.worker_xs for y in self.worker_ys}
        kinds |= {tile: "dram" for channel in self.dram for tile in channel}
        return (
            kinds
            | dict.fromkeys(self.ethernet, "ethernet")
            | dict.fromkeys(self.pcie, "pcie")
            | {self.arc: "arc"}
        )

    def workers_left(self, harvested: Collection[int]) -> tuple[list[int], list[int]]:
        """The physical columns and rows of the workers, in logical order, without the harvested lines."""
        columns, rows = (harvested, ()) if self.harvests_columns else ((), harvested)
        return [x for x in self.worker_xs if x not in columns], [y for y in self.worker_ys if y not in rows]


_ROWS = (1, 2, 3, 4, 5, 7, 8, 9, 10, 11)

FLOOR_PLANS = {
    plan.arch: plan
    for plan in (
        FloorPlan(
            arch="grayskull",
            title="Grayskull",
            noc_size=(13, 12),
            worker_xs=tuple(range(1, 13)),
            worker_ys=_ROWS,
            metal_l1_bytes=1_048_576,
            dram=tuple(((x, y),) for x in (1, 4, 7, 10) for y in (0, 6)),
            ethernet=(),
            pcie=((0, 4),),
            arc=(0, 2),
        ),
        FloorPlan(
            arch="wormhole_b0",
            title="Wormhole B0",
            noc_size=(10, 12),
            worker_xs=(1, 2, 3, 4, 6, 7, 8, 9),
            worker_ys=_ROWS,
            metal_l1_bytes=1_499_136,
            dram=tuple(
                tuple((x, y) for y in ys)
                for x, ys in (
                    (0, (0, 1, 11)),
                    (0, (5, 6, 7)),
                    (5, (0, 1, 11)),
                    (5, (2, 9, 10)),
                    (5, (3, 4, 8)),
                    (5, (5, 6, 7)),
                )
            ),
            ethernet=tuple((x, y) for y in (0, 6) for x in (9, 1, 8, 2, 7, 3, 6, 4)),
            pcie=((0, 3),),
            arc=(0, 10),
        ),
        FloorPlan(
            arch="blackhole",
            title="Blackhole",
            noc_size=(17, 12),
            worker_xs=(*range(1, 8), *range(10, 17)),
            worker_ys=tuple(range(2, 12)),
            metal_l1_bytes=1_572_864,
            dram=tuple(
                tuple((x, y) for y in ys)
                for x in (0, 9)
                for ys in ((0, 1, 11), (2, 10, 3), (9, 4, 8), (5, 7, 6))
            ),
            ethernet=tuple((x, 1) for x in (1, 16, 2, 15, 3, 14, 4, 13, 5, 12, 6, 11, 7, 10)),
            pcie=((2, 0), (11, 0)),
            arc=(8, 0),
        ),
    )
}
