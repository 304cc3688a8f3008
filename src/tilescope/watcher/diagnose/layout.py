"""Which chip a log came from, and where each of its cores sits on it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tilescope.chips.floorplans import FEWEST_WORKERS, FLOOR_PLANS, WORMHOLE_VIRTUAL_ORIGIN, XY, FloorPlan
from tilescope.watcher.parse.status import Core

_BLACKHOLE_VIRTUAL_ETHERNET_Y = 25
_LARGEST_GRID = 40
"""Coordinates beyond this come from a damaged line, and would stretch the picture out of all use."""


@dataclass(frozen=True)
class Tile:
    x: int
    y: int
    """Where to draw it, in the coordinates that were asked for."""
    kind: str
    """worker, ethernet, dram, dispatch, pcie, arc, router or harvested."""
    core: Core | None = None
    """None where the log has no line for it."""


@dataclass(frozen=True)
class ChipLayout:
    cores: tuple[Core, ...]
    plan: FloorPlan | None
    """None if the log does not settle which chip it is."""
    harvested: tuple[int, ...] = ()
    """Physical rows, or columns on Blackhole."""
    assumed: bool = False
    """Whether the log shows only how many are harvested, and not which."""

    @property
    def title(self) -> str:
        if self.plan is None:
            return "Unknown chip: the log does not settle which"
        if not self.harvested:
            return self.plan.title
        lines = ("column" if self.plan.harvests_columns else "row") + ("s" if len(self.harvested) > 1 else "")
        which = ", ".join(map(str, self.harvested))
        if self.assumed:
            return (
                f"{self.plan.title}, {len(self.harvested)} {lines} harvested (drawn as {which}; the log "
                "does not say)"
            )
        return f"{self.plan.title}, {lines} {which} harvested"

    @cached_property
    def _axes(self) -> tuple[list[int], list[int]]:
        """The physical columns and rows of the workers that are left, in logical order."""
        if self.plan is None:
            places = [core.physical for core in self.cores if core.physical and core.kind == "worker"]
            return sorted({x for x, _ in places}), sorted({y for _, y in places})
        return self.plan.workers_left(self.harvested)

    def physical(self, core: Core) -> XY | None:
        if core.physical or self.plan is None or core.logical is None:
            return core.physical or (core.virtual if self.plan is None else None)
        (xs, ys), (x, y) = self._axes, core.logical
        if core.kind == "worker":
            return (xs[x], ys[y]) if x < len(xs) and y < len(ys) else None
        if core.kind == "ethernet":
            return self.plan.ethernet[y] if y < len(self.plan.ethernet) else None
        if core.kind == "dram" and x < len(self.plan.dram) and y < len(self.plan.dram[x]):
            return self.plan.dram[x][y]
        return None

    def logical(self, core: Core) -> XY | None:
        if core.logical or core.noc is None:
            return core.logical
        (xs, ys), (x, y) = self._axes, core.noc
        if core.kind == "worker":
            return (xs.index(x), ys.index(y)) if x in xs and y in ys else None
        if self.plan and core.noc in self.plan.ethernet:
            return 0, self.plan.ethernet.index(core.noc)
        return None

    def tiles(self, coordinates: str = "logical") -> list[Tile]:
        """Every tile to draw. Cores with no place in those coordinates are set in rows below the rest."""
        if coordinates == "logical":
            places = {core: self.logical(core) if core.kind == "worker" else None for core in self.cores}
            xs, ys = self._axes if self.plan else ((), ())
            tiles = {(x, y): Tile(x, y, "worker") for y in range(len(ys)) for x in range(len(xs))}
        else:
            places = {core: self.physical(core) for core in self.cores}
            tiles = self._bare_chip()
        spare = []
        for core, at in places.items():
            if at and max(at) < _LARGEST_GRID and not (at in tiles and tiles[at].core):
                tiles[at] = Tile(*at, core.kind, core)
            else:
                spare.append(core)
        width = max((x for x, _ in tiles), default=7) + 1
        below = max((y for _, y in tiles), default=-1) + 1
        if self.plan is None:
            left, top = (
                min(axis) if coordinates != "logical" else 0 for axis in zip(*tiles or [(0, 0)], strict=True)
            )
            tiles = {
                (x, y): Tile(x, y, "worker") for y in range(top, below) for x in range(left, width)
            } | tiles
        spare.sort(key=lambda core: (core.kind, self.logical(core) or core.noc or (0, 0)))
        width = max(width, 8)
        return [
            *tiles.values(),
            *(Tile(n % width, below + n // width, c.kind, c) for n, c in enumerate(spare)),
        ]

    def _bare_chip(self) -> dict[XY, Tile]:
        plan = self.plan
        if plan is None:
            return {}
        xs, ys = self._axes
        kinds = plan.tile_kinds | {(x, y): "harvested" for x in plan.worker_xs for y in plan.worker_ys}
        kinds |= {(x, y): "worker" for x in xs for y in ys}
        return {at: Tile(*at, kind) for at, kind in kinds.items()}


def infer_arch(cores: Iterable[Core]) -> str | None:
    """The one chip on which all these cores can exist, or None if there are several or none."""
    distinct = {(core.kind, core.logical, core.virtual, core.physical): core for core in cores}.values()
    fitting = [arch for arch, plan in FLOOR_PLANS.items() if all(_fits(core, plan) for core in distinct)]
    if len(fitting) > 1:
        # A row of a dump that steps over a column shows that the chip has no workers there.
        columns = {core.physical[0] for core in distinct if core.physical and core.kind == "worker"}
        skipped = {x + 1 for x in columns if x + 1 not in columns and {x - 1, x + 2} <= columns}
        fitting = [arch for arch in fitting if skipped.isdisjoint(FLOOR_PLANS[arch].worker_xs)]
    return fitting[0] if len(fitting) == 1 else None


def _fits(core: Core, plan: FloorPlan) -> bool:
    if core.virtual:
        x, y = core.virtual
        wormhole = x >= WORMHOLE_VIRTUAL_ORIGIN and (
            core.kind == "worker" or y != _BLACKHOLE_VIRTUAL_ETHERNET_Y
        )
        if core.kind == "dram":
            return plan.arch == "blackhole"
        if wormhole or y == _BLACKHOLE_VIRTUAL_ETHERNET_Y:
            return plan.arch == ("wormhole_b0" if wormhole else "blackhole")
    # Where nothing is translated, as on Grayskull, the virtual pair is the physical one.
    at = core.physical or core.virtual
    if at is None:
        return True
    if core.kind != "worker":
        return core.kind == "ethernet" and at in plan.ethernet
    if at[0] not in plan.worker_xs or at[1] not in plan.worker_ys:
        return False
    if core.logical is None:
        return True
    dx, dy = plan.worker_xs.index(at[0]) - core.logical[0], plan.worker_ys.index(at[1]) - core.logical[1]
    if not core.physical:
        return (dx, dy) == (0, 0) or (plan.arch == "grayskull" and dx == 0 and 1 < dy <= 2)
    moved, fixed = (dx, dy) if plan.harvests_columns else (dy, dx)
    return fixed == 0 and 0 <= moved <= 2


def infer_layout(
    cores: Sequence[Core], arch: str | None, harvested: Sequence[int] | None = None
) -> ChipLayout:
    """The layout of one chip's cores. Harvesting differs from chip to chip, so it is learnt from them."""
    plan = FLOOR_PLANS.get(arch or "")
    if plan is None or harvested is not None:
        return ChipLayout(tuple(cores), plan, tuple(sorted(harvested or ())) if plan else ())
    axis = 0 if plan.harvests_columns else 1
    lines = plan.worker_xs if plan.harvests_columns else plan.worker_ys
    workers = [core for core in cores if core.kind == "worker"]
    seen = {core.physical[axis] for core in workers if core.physical}
    whole = len(workers) >= FEWEST_WORKERS and _is_rectangle(workers, plan)
    if whole and seen:
        return ChipLayout(tuple(cores), plan, tuple(line for line in lines if line not in seen))
    if whole:
        left = max(core.logical[axis] for core in workers if core.logical) + 1
        return ChipLayout(tuple(cores), plan, lines[left:], assumed=left < len(lines))
    # In an excerpt, a core's two pairs tell how many lines before it are missing.
    gone: list[int] = []
    assumed = False
    after = 0
    for line, place in sorted(
        {(c.physical[axis], c.logical[axis]) for c in workers if c.physical and c.logical}
    ):
        if line in lines:
            missing, between = lines.index(line) - place - len(gone), lines[after : lines.index(line)]
            gone += between[: max(0, missing)]
            assumed |= 0 < missing < len(between)
            after = lines.index(line) + 1
    return ChipLayout(tuple(cores), plan, tuple(gone), assumed)


def _is_rectangle(workers: Sequence[Core], plan: FloorPlan) -> bool:
    """Whether the workers look like all of a chip: at most two lines gone, and no row cut short."""
    places = {at for core in workers if (at := core.logical or core.physical)}
    xs, ys = {x for x, _ in places}, {y for _, y in places}
    gone = len(plan.worker_xs) - len(xs), len(plan.worker_ys) - len(ys)
    fixed, harvested = gone[::-1] if plan.harvests_columns else gone
    storage = len(plan.worker_xs) if plan.arch == "grayskull" else 0  # Such cores are never printed.
    return fixed == 0 and 0 <= harvested <= 2 and len(places) >= len(xs) * len(ys) - storage
