"""A fusion's propagation steps as a graph in SVG: a box for each tensor, an arrow for each pair."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping

from markupsafe import Markup

from tilescope.reports.nvfuser.propagation import Fusion
from tilescope.reports.nvfuser.steps import Step
from tilescope.views.markup import h

CSS = """
svg { display: block; margin: auto; flex: none; font: 12px var(--ts-font); }
.tensor { cursor: pointer; }
.tensor rect { fill: var(--ts-bg); stroke: var(--ts-muted); }
.tensor:hover rect { fill: var(--ts-hover); }
.tensor.on rect { stroke: var(--ts-accent); stroke-width: 2; }
.tensor.chosen rect { fill: var(--ts-selected); }
svg text { fill: var(--ts-text); text-anchor: middle; }
svg text.sub { fill: var(--ts-muted); font-size: 10.5px; }
.arrow { color: var(--ts-muted); }
.arrow.on { color: var(--ts-accent); }
.arrow.failed { color: var(--ts-bad); }
.arrow path { fill: none; stroke: currentColor; stroke-width: 1.3; }
.arrow.on path { stroke-width: 2.4; }
.arrow.idle path { stroke-dasharray: 4 3; }
.arrow polygon { fill: currentColor; }
.arrow text { fill: currentColor; font-size: 11px;
  paint-order: stroke; stroke: var(--ts-panel); stroke-width: 4; }
"""
_WIDTH, _HEIGHT, _ACROSS, _DOWN, _MARGIN = 84, 38, 136, 62, 24
_LISTED_STEPS = 2

_Point = tuple[float, float]


def graph(fusion: Fusion, steps: Mapping[int, Step], chosen: str | None, lit: Collection[int]) -> Markup:
    """`lit` are the numbers of the steps to stress."""
    places = layout(steps)
    centres = {
        name: (_MARGIN / 2 + _WIDTH / 2 + column * _ACROSS, _MARGIN + _HEIGHT / 2 + row * _DOWN)
        for name, (column, row) in places.items()
    }
    pairs: dict[tuple[str, str], list[int]] = {}
    for number, step in steps.items():
        pairs.setdefault((step.source.name, step.target.name), []).append(number)
    on = {name for pair, numbers in pairs.items() if any(n in lit for n in numbers) for name in pair}
    arrows = (
        _arrow(fusion, numbers, centres[source], centres[target], (target, source) in pairs, lit)
        for (source, target), numbers in pairs.items()
    )
    return h(
        "svg",
        arrows,
        (_box(fusion, name, centre, name == chosen, name in on) for name, centre in centres.items()),
        width=max(x for x, _ in centres.values()) + _WIDTH / 2 + _MARGIN,
        height=max(y for _, y in centres.values()) + _HEIGHT / 2 + _MARGIN,
        role="group",
        aria_label="Propagation graph",
    )


def layout(steps: Mapping[int, Step]) -> dict[str, tuple[int, int]]:
    """Column and row. A tensor stands to the right of the one from which it was first reached."""
    places: dict[str, tuple[int, int]] = {}
    filled: Counter[int] = Counter()

    def place(name: str, column: int, row: int) -> None:
        if name not in places:
            places[name] = column, max(row, filled[column])
            filled[column] = places[name][1] + 1

    for step in steps.values():
        reached = places.get(step.target.name)
        place(step.source.name, max(reached[0] - 1, 0) if reached else 0, 0 if reached else filled[1])
        column, row = places[step.source.name]
        place(step.target.name, column + 1, row)
    return places


def _box(fusion: Fusion, name: str, centre: _Point, chosen: bool, on: bool) -> Markup:
    tensor, (x, y) = fusion.tensors[name], centre
    spread = " ".join(each.replace("deviceIdx.", "DID").removesuffix("Idx") for each in tensor.sharding)
    return h(
        f"g.tensor.{'chosen' * chosen}.{'on' * (on or chosen)}",
        h("title", tensor.text),
        h("rect", x=x - _WIDTH / 2, y=y - _HEIGHT / 2, width=_WIDTH, height=_HEIGHT, rx=6),
        h("text", name, x=x, y=y - 2, font_weight=600),
        h("text.sub", spread or "not sharded", x=x, y=y + 12),
        data_action="tensor",
        data_value=name,
    )


def _arrow(
    fusion: Fusion, numbers: list[int], start: _Point, end: _Point, two_way: bool, lit: Collection[int]
) -> Markup:
    # Points are complex numbers here, so that turning a direction is a multiplication.
    source, target = complex(*start), complex(*end)
    ahead = (target - source) / abs(target - source) if target != source else 1
    passes_others = abs(end[0] - start[0]) > _ACROSS or end[0] == start[0]
    bend = (source + target) / 2 - 1j * ahead * (70 if passes_others else 22 if two_way else 0)
    tail, tip = _on_border(source, bend), _on_border(target, bend)
    back = (bend - tip) / (abs(bend - tip) or 1)
    corners = (tip, tip + back * (8 + 4j), tip + back * (8 - 4j))
    # Arrows that change row cross others halfway, so their labels go nearer the tip.
    along = 0.5 if start[1] == end[1] else 0.78
    label = (1 - along) ** 2 * tail + 2 * along * (1 - along) * bend + along**2 * tip - 7j * ahead
    failed = any(fusion.steps[number].outcome == "no result" for number in numbers)
    state = "failed" if failed else "on" if any(number in lit for number in numbers) else ""
    idle = "" if failed or any(fusion.gifts[number] for number in numbers) else "idle"
    listed = ",".join(map(str, numbers[:_LISTED_STEPS])) + "…" * (len(numbers) > _LISTED_STEPS)
    return h(
        f"g.arrow.{state}.{idle}",
        h("title", "\n".join(f"Step {n}, {fusion.steps[n].direction}: {fusion.effect(n)}" for n in numbers)),
        h("path", d=f"M{_xy(tail)} Q{_xy(bend)} {_xy(tip + 6 * back)}"),
        h("polygon", points=" ".join(map(_xy, corners))),
        h("text", "✕ " * failed + listed, x=f"{label.real:.1f}", y=f"{label.imag + 4:.1f}"),
    )


def _on_border(centre: complex, towards: complex) -> complex:
    way = towards - centre
    return centre + way / max(abs(way.real) / (_WIDTH / 2 + 1), abs(way.imag) / (_HEIGHT / 2 + 1), 1e-9)


def _xy(point: complex) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"
