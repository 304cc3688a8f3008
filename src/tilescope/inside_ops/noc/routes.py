"""The path of a transfer. Each NoC is a one-way torus over all tiles, in the coordinates of NoC 0."""

from __future__ import annotations

from typing import NamedTuple

from tilescope.chips.floorplans import XY

NOCS = ("NOC_0", "NOC_1")
STEPS = {"east": (1, 0), "south": (0, 1), "north": (0, -1), "west": (-1, 0)}
_DIRECTIONS = {"NOC_0": ("east", "south"), "NOC_1": ("north", "west")}


class NocLink(NamedTuple):
    """It is named by the router that it leaves."""

    noc: str
    x: int
    y: int
    direction: str


def route(noc: str, source: XY, target: XY, size: XY) -> list[NocLink]:
    links, (x, y) = [], source
    for direction in _DIRECTIONS[noc]:
        right, down = STEPS[direction]
        hops = (target[0] - x) * right % size[0] if right else (target[1] - y) * down % size[1]
        for _ in range(hops):
            links.append(NocLink(noc, x, y, direction))
            x, y = (x + right) % size[0], (y + down) % size[1]
    return links


def multicast_route(noc: str, source: XY, first: XY, last: XY, size: XY) -> list[NocLink]:
    """To the far edge of the rectangle from `first` to `last`, with each link once, as tt-npe takes it."""
    if noc == "NOC_0":
        far_edge = [(x, last[1]) for x in range(first[0], last[0] + 1)]
    else:
        far_edge = [(first[0], y) for y in range(first[1], last[1] + 1)]
    return list(dict.fromkeys(link for target in far_edge for link in route(noc, source, target, size)))
