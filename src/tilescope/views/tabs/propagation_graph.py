"""A fusion's propagation steps as a graph in SVG: a box for each tensor, an arrow for each pair."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping

from markupsafe import Markup

from tilescope.readers.nvfuser.propagation import Fusion
from tilescope.readers.nvfuser.steps import ScheduleStep
from tilescope.views.kit.markup import h

_WIDTH, _HEIGHT, _ACROSS, _DOWN, _MARGIN = 80, 38, 128, 60, 24
_LISTED_STEPS = 2

_Point = tuple[float, float]
_Pair = tuple[str, str]


def graph(
    fusion: Fusion, steps: Mapping[int, ScheduleStep], chosen: str | None, lit: Collection[int]
) -> Markup:
    """`lit` are the numbers of the steps to stress."""
    places = layout(steps)
    centres = {
        name: (_MARGIN / 2 + _WIDTH / 2 + column * _ACROSS, _MARGIN + _HEIGHT / 2 + row * _DOWN)
        for name, (column, row) in places.items()
    }
    pairs = _drawn_pairs(fusion, steps, lit)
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


def layout(steps: Mapping[int, ScheduleStep]) -> dict[str, tuple[int, int]]:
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


def short_types(text: str) -> str:
    """Parallel types as nvFuser's own source calls them: DIDx for deviceIdx.x."""
    return text.replace("deviceIdx.", "DID").replace("streamIdx", "Stream")


def _box(fusion: Fusion, name: str, centre: _Point, chosen: bool, on: bool) -> Markup:
    tensor, (x, y) = fusion.tensors[name], centre
    types = (*tensor.sharding, *(f"r{each}" for each in tensor.reduced))
    spread = short_types(" ".join([*types, *(f"{each}?" for each in fusion.unconfirmed(name))]))
    return h(
        f"g.tensor.{'chosen' * chosen}.{'on' * (on or chosen)}",
        h("title", tensor.text),
        h("rect", x=x - _WIDTH / 2, y=y - _HEIGHT / 2, width=_WIDTH, height=_HEIGHT, rx=6),
        h("text", name, x=x, y=y - 2, font_weight=600),
        h("text.sub", spread or "not sharded", x=x, y=y + 12),
        data_action="tensor",
        data_value=name,
        data_reveal=name if chosen else None,
    )


def _drawn_pairs(
    fusion: Fusion, steps: Mapping[int, ScheduleStep], lit: Collection[int]
) -> dict[_Pair, list[int]]:
    """nvFuser sweeps forward and then back, so most pairs have an idle twin. Its steps join the other's."""
    pairs: dict[_Pair, list[int]] = {}
    for number in sorted(steps, key=lambda number: _is_idle(fusion, number, lit)):
        pair = steps[number].source.name, steps[number].target.name
        if _is_idle(fusion, number, lit) and pair not in pairs and pair[::-1] in pairs:
            pair = pair[1], pair[0]
        pairs.setdefault(pair, []).append(number)

    def height(pair: _Pair) -> int:
        return max((number in lit) + (not _is_idle(fusion, number, lit)) for number in pairs[pair])

    return {pair: pairs[pair] for pair in sorted(pairs, key=height)}  # Later ones are drawn on top.


def _is_idle(fusion: Fusion, number: int, lit: Collection[int]) -> bool:
    return not (fusion.passed_on[number] or number in lit or fusion.steps[number].outcome == "no result")


def _arrow(
    fusion: Fusion, numbers: list[int], start: _Point, end: _Point, two_way: bool, lit: Collection[int]
) -> Markup:
    # It leaves and arrives by the sides of the boxes, and keeps to the gaps between them.
    leaves = 1 if end[0] >= start[0] else -1
    arrives = 1 if end[0] > start[0] else -1
    shift = (-7 if start < end else 7) * two_way
    tail = start[0] + leaves * _WIDTH / 2, start[1] + shift
    x, y = end[0] - arrives * _WIDTH / 2, end[1] + shift
    gap = _ACROSS - _WIDTH
    if end[0] == start[0]:
        path = f"C{x + gap / 2},{tail[1]} {x + gap / 2},{y} {x + 6},{y}"
    elif abs(end[0] - start[0]) > _ACROSS:
        lane = y + (_DOWN / 2 - 3) * (1 if start[1] > end[1] else -1) - shift / 2
        enters, quits = (tail[0] + leaves * gap, lane), (x - arrives * gap, lane)
        path = f"{_curve(tail, enters)} H{quits[0]} {_curve(quits, (x - arrives * 6, y))}"
    else:
        path = _curve(tail, (x - arrives * 6, y))
    active = [number for number in numbers if not _is_idle(fusion, number, lit)]
    failed = any(fusion.steps[number].outcome == "no result" for number in numbers)
    state = "failed" if failed else "on" if any(number in lit for number in numbers) else ""
    idle = "" if failed or any(fusion.passed_on[number] for number in numbers) else "idle"
    listed = ",".join(map(str, active[:_LISTED_STEPS])) + "…" * (len(active) > _LISTED_STEPS)
    told = (f"Step {n}, {fusion.steps[n].direction}: {fusion.effect(n)}" for n in sorted(numbers))
    return h(
        f"g.arrow.{state}.{idle}",
        h("title", "\n".join(told)),
        h("path", d=f"M{tail[0]},{tail[1]} {path}"),
        h("polygon", points=f"{x},{y} {x - arrives * 8},{y - 4} {x - arrives * 8},{y + 4}"),
        h("text", "⚠ " * failed + listed, x=x - arrives * 20, y=y + (15 if shift > 0 else -6)),
    )


def _curve(start: _Point, end: _Point) -> str:
    middle = (start[0] + end[0]) / 2
    return f"C{middle},{start[1]} {middle},{end[1]} {end[0]},{end[1]}"
