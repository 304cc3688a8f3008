"""Transfers on one chip, and what they ask of its links, cores and DRAM."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from tilescope import wording
from tilescope.chips.floorplans import XY, FloorPlan
from tilescope.inside_ops.noc.routes import NocLink, multicast_route, route
from tilescope.model.status import Basis


class Transfer(NamedTuple):
    noc: str
    from_x: int
    from_y: int
    to_x: int
    to_y: int
    last_x: int
    last_y: int
    """A multicast reaches the workers from `to` up to `last`. For any other transfer the two are the same."""
    bytes: float
    user: str
    """The core and processor that issued it, or the op that it serves."""
    type: str
    cycle: int = 0
    """When it was issued, from the start of the trace."""


class BarrierWait(NamedTuple):
    x: int
    y: int
    processor: str
    barrier: str
    cycle: int
    cycles: int


class _Rates(NamedTuple):
    """Bytes in a cycle, as tt-npe has them."""

    link: float
    dram_sends: float
    dram_receives: float


# A Wormhole controller has two channels, each of tt-npe's rate. A real trace outruns one channel by a third.
_RATES = {"wormhole_b0": _Rates(30.0, 2 * 23.2, 2 * 24.0), "blackhole": _Rates(60.9, 40.0, 40.0)}
_PATH = list(Transfer._fields[:7])
_LINK = list(NocLink._fields)


@dataclass(frozen=True, eq=False)
class NocTraffic:
    title: str
    plan: FloorPlan
    transfers: pd.DataFrame
    """With the columns of `Transfer`."""
    basis: Basis
    span_cycles: float | None
    """How long it all took: a trace's first to last event, or the slowest op of an epoch."""
    waits: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=BarrierWait._fields))
    ops: dict[XY, str] = field(default_factory=dict)
    """For an epoch, the op on each tile."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def between(self, first_cycle: float, last_cycle: float) -> NocTraffic:
        """What was issued from the first cycle on, and before the last."""
        transfers, waits = (
            table[table["cycle"].between(first_cycle, last_cycle, "left")]
            for table in (self.transfers, self.waits)
        )
        return replace(self, transfers=transfers, waits=waits)

    @cached_property
    def _hops(self) -> pd.DataFrame:
        """A row for each link of each distinct path."""
        size, rows = self.plan.noc_size, []
        for path in self.transfers[_PATH].drop_duplicates().itertuples(index=False):
            source, first, last = path[1:3], path[3:5], path[5:7]
            if first == last:
                links = route(path.noc, source, first, size)
            else:
                links = multicast_route(path.noc, source, first, last, size)
            rows += [(*path, *link[1:]) for link in links]
        return pd.DataFrame(rows, columns=[*_PATH, *_LINK[1:]]).astype(self.transfers[_PATH].dtypes)

    @cached_property
    def links(self) -> pd.DataFrame:
        """Each link that carries anything, the busiest first, with the cycles that its bytes need."""
        paths = self.transfers.groupby(_PATH, as_index=False).agg(
            bytes=("bytes", "sum"), transfers=("bytes", "size")
        )
        table = self._hops.merge(paths).groupby(_LINK, as_index=False)[["bytes", "transfers"]].sum()
        rates = _RATES.get(self.plan.arch)
        table["busy_cycles"] = table["bytes"] / rates.link if rates else float("nan")
        return _heaviest_first(table)

    @property
    def listing(self) -> pd.DataFrame:
        """Each transfer, with its ends as text."""
        when = ["cycle"] if self.basis == Basis.MEASURED else []
        return _with_ends(self.transfers)[[*when, "user", "type", "noc", "source", "target", "bytes"]]

    def users(self, link: NocLink) -> pd.DataFrame:
        paths = self._hops[self._hops[_LINK].eq(list(link)).all(axis="columns")]
        return _flows(self.transfers.merge(paths[_PATH]))

    def flows(self, tile: XY) -> pd.DataFrame:
        """What a tile sends and receives."""
        return _flows(self.transfers[self._sends(tile) | self._receives(tile)])

    @cached_property
    def tiles(self) -> pd.DataFrame:
        """Each tile that sends, receives or waits: its bytes, and its processors' waits at barriers."""
        paths = replace(self, transfers=self.transfers.groupby(_PATH, as_index=False)["bytes"].sum())
        sizes, rows = paths.transfers["bytes"], []
        waited = self.waits.groupby(["x", "y", "barrier"])["cycles"].sum().to_dict()
        for tile, kind in self.plan.tile_kinds.items():
            moved = (round(sizes[chosen].sum()) for chosen in (paths._sends(tile), paths._receives(tile)))
            figures = (*moved, *(waited.get((*tile, barrier), 0) for barrier in ("read", "write")))
            if any(figures):
                rows.append((*tile, kind, *figures))
        columns = ["x", "y", "kind", "sent_bytes", "received_bytes", "read_wait_cycles", "write_wait_cycles"]
        table = pd.DataFrame(rows, columns=columns)
        return table if self.basis == Basis.MEASURED else table.drop(columns=columns[-2:])

    @cached_property
    def tile_figures(self) -> dict[XY, dict[str, int]]:
        return dict(self.tiles.set_index(["x", "y"]).to_dict("index"))

    @cached_property
    def floors(self) -> pd.DataFrame:
        """The least time that the busiest link and the busiest DRAM controller need. Both are estimates."""
        rates, rows = _RATES.get(self.plan.arch), []
        if rates and len(self.links):
            link = self.links.iloc[0]
            rows.append(("link", link_title(NocLink(*link[_LINK])), link["bytes"], link["busy_cycles"]))
        moved, controllers = self.tiles.set_index(["x", "y"]), []
        for number, tiles in enumerate(self.plan.dram):
            sent, received = moved.loc[moved.index.isin(tiles), ["sent_bytes", "received_bytes"]].sum()
            if rates and sent + received:
                controllers.append((sent / rates.dram_sends, sent, f"controller {number}, read"))
                controllers.append(
                    (received / rates.dram_receives, received, f"controller {number}, written")
                )
        if controllers:
            cycles, size, name = max(controllers)
            rows.append(("DRAM", name, size, cycles))
        return pd.DataFrame(rows, columns=["limit", "where", "bytes", "floor_cycles"])

    def conclusions(self) -> list[str]:
        sentences = [
            f"The busiest {limit} ({where}) moves {wording.size(size)}, which needs at least "
            f"{cycles:,.0f} cycles (estimated)."
            for limit, where, size, cycles in self.floors.itertuples(index=False)
        ]
        if self.span_cycles:
            what = "The trace spans" if self.basis == Basis.MEASURED else "The epoch's slowest op takes"
            share = self.floors["floor_cycles"].max() / self.span_cycles
            floor = f", and the floor is {wording.percent(share)} of that" if sentences else ""
            sentences.append(f"{what} {self.span_cycles:,.0f} cycles ({self.basis}){floor}.")
        return sentences

    def _sends(self, tile: XY) -> pd.Series:
        return (self.transfers["from_x"] == tile[0]) & (self.transfers["from_y"] == tile[1])

    def _receives(self, tile: XY) -> pd.Series:
        rows, (x, y) = self.transfers, tile
        within = (rows["to_x"] <= x) & (x <= rows["last_x"]) & (rows["to_y"] <= y) & (y <= rows["last_y"])
        is_multicast = (rows["to_x"] != rows["last_x"]) | (rows["to_y"] != rows["last_y"])
        hears_multicast = ~self._sends(tile) & (self.plan.tile_kinds.get(tile) == "worker")
        return within & (~is_multicast | hears_multicast)


def link_title(link: NocLink) -> str:
    return f"NoC {link.noc[-1]}, {link.direction} from {link.x}-{link.y}"


def _with_ends(table: pd.DataFrame) -> pd.DataFrame:
    source, first, last = (
        table[f"{end}_x"].astype(str) + "-" + table[f"{end}_y"].astype(str) for end in ("from", "to", "last")
    )
    return table.assign(source=source, target=first.where(first == last, first + " to " + last))


def _flows(transfers: pd.DataFrame) -> pd.DataFrame:
    table = transfers.groupby(["user", "type", *_PATH], as_index=False).agg(
        bytes=("bytes", "sum"), transfers=("bytes", "size")
    )
    return _heaviest_first(
        _with_ends(table)[["user", "bytes", "source", "target", "type", "noc", "transfers"]]
    )


def _heaviest_first(table: pd.DataFrame) -> pd.DataFrame:
    table = table.assign(bytes=table["bytes"].astype(float).round().astype(int))
    return table.sort_values("bytes", ascending=False, kind="stable", ignore_index=True)
