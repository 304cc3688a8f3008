"""A chip's floor plan as SVG, with coloured tiles and loaded links that can be clicked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from tilescope.chips.floorplans import XY, FloorPlan
from tilescope.inside_ops.noc.routes import STEPS, NocLink
from tilescope.views.kit import theme
from tilescope.views.kit.markup import h

_CELL = 40
_LANE = 5
"""How far each NoC's links lie to one side of the tiles' centres."""
_KINDS = {"dram": "D", "ethernet": "E", "pcie": "P", "arc": "A"}
KEY = "D DRAM, E Ethernet, P PCIe, A ARC"


class TileLook(NamedTuple):
    colour: str
    tip: str
    label: str = ""


class LinkLook(NamedTuple):
    link: NocLink
    load: float
    """From 0 to 1."""
    tip: str


def floor(
    plan: FloorPlan | None,
    tiles: Mapping[XY, TileLook],
    links: Iterable[LinkLook] | None = None,
    selected: XY | NocLink | None = None,
) -> Markup:
    """A click sends `tile` with "x y", or `link` with its four fields. Tiles off the plan get a bare grid."""
    kinds = plan.tile_kinds if plan and all(tile in plan.tile_kinds for tile in tiles) else {}
    xs, ys = (sorted({tile[axis] for tile in kinds or tiles}) for axis in (0, 1))
    side = _CELL - (2 if links is None else 18)
    shapes = [_axis(xs, is_across=True), _axis(ys, is_across=False)]
    for tile in kinds or tiles:
        kind = kinds.get(tile, "worker")
        look = tiles.get(tile) or TileLook("none" if kind == "router" else theme.VACANT, "")
        x, y = (_CELL * (axis.index(at) + 0.5) for axis, at in zip((xs, ys), tile, strict=True))
        square = h("rect", x=x - side / 2, y=y - side / 2, width=side, height=side, rx=3, fill=look.colour)
        label = look.label or _KINDS.get(kind)
        name = f"{tile[0]}-{tile[1]}"
        shapes.append(
            h(
                "g.tile.selected" if tile == selected else "g.tile",
                h("title", "\n".join(filter(None, [f"{name}, {kind}", look.tip]))),
                square,
                label and h("text", label, x=x, y=y, fill=theme.ink_on(look.colour)),
                data_action="tile",
                data_value=f"{tile[0]} {tile[1]}",
            )
        )
    shapes += [_link(look, side, look.link == selected) for look in links or ()]
    margin = 0 if links is None else _CELL // 4
    box = f"-24 -20 {_CELL * len(xs) + 24 + margin} {_CELL * len(ys) + 20 + margin}"
    return h("svg.floor", shapes, viewBox=box, role="img", aria_label="The chip's floor plan")


def _axis(numbers: Sequence[int], *, is_across: bool) -> Markup:
    places = ((_CELL * (index + 0.5), number) for index, number in enumerate(numbers))
    labels = (
        h("text", number, x=at if is_across else -16, y=-13 if is_across else at) for at, number in places
    )
    return h("g.axis", labels)


def _link(look: LinkLook, side: int, is_selected: bool) -> Markup:
    """An arrow towards the next tile. One that leaves the edge comes back in at the opposite edge."""
    link, (right, down) = look.link, STEPS[look.link.direction]
    lane = _LANE if link.noc == "NOC_1" else -_LANE
    x, y = _CELL * (link.x + 0.5) + lane * abs(down), _CELL * (link.y + 0.5) + lane * abs(right)
    tail, tip, half = side / 2, _CELL - side / 2, 1.2 + 3 * look.load
    outline = [(tail, -half), (tip - 5, -half), (tip, 0), (tip - 5, half), (tail, half)]

    def polygon(points: Iterable[tuple[float, float]], fill: str) -> Markup:
        turned = (
            (x + along * right + across * abs(down), y + along * down + across * abs(right))
            for along, across in points
        )
        return h("polygon", points=" ".join(f"{px:.1f},{py:.1f}" for px, py in turned), fill=fill)

    return h(
        "g.arrow.selected" if is_selected else "g.arrow",
        h("title", look.tip),
        polygon([(tail, -_LANE), (tip, -_LANE), (tip, _LANE), (tail, _LANE)], "transparent"),
        polygon(outline, theme.shade(theme.ERROR_RAMP, 0.25 + 0.75 * look.load)),
        data_action="link",
        data_value=" ".join(map(str, link)),
    )
