"""One dump on the floor plan of one chip, and all the chips in small."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from tilescope.views.kit import markup
from tilescope.views.kit.markup import h
from tilescope.views.tabs.watcher.colours import STATES, Colours, pip
from tilescope.views.tabs.watcher.heatmap import HOLLOW, HeatmapCell
from tilescope.watcher.diagnose.classify import JudgedCore
from tilescope.watcher.diagnose.layout import Tile
from tilescope.watcher.diagnose.picture import GLYPHS
from tilescope.watcher.parse.status import Core

_FIXTURES = {
    "dram": ("DRAM", "DRAM"),
    "pcie": ("PCIe", "PCIe"),
    "arc": ("ARC", "ARC, the management core"),
    "router": ("", "Only routes NoC traffic"),
    "harvested": ("×", "Harvested: fused off on this chip"),
}
_NARROW_FROM = 12
"""With this many columns a cell has room for a waypoint or a glyph, not both."""
_TIGHT_FROM = 14
"""With this many, a small window may leave no room for four letters. A glyph always fits."""


def title(core: Core) -> str:
    kind = (
        "Core"
        if core.kind == "worker"
        else f"{'DRAM' if core.kind == 'dram' else core.kind.capitalize()} core"
    )
    places = [f"({core.logical[0]},{core.logical[1]})"] if core.logical else []
    places += [
        f"{name} {at[0]}-{at[1]}" for name, at in (("NoC", core.physical), ("virtual", core.virtual)) if at
    ]
    return f"{kind} {' · '.join(places)}"


def axes(tiles: Sequence[Tile], *, logical: bool) -> tuple[list[object], list[object]]:
    """In logical coordinates, the rows below the workers are named for what they hold."""
    width, height = (max((getattr(tile, axis) for tile in tiles), default=0) + 1 for axis in "xy")
    rows: list[object] = list(range(height))
    for tile in reversed(tiles) if logical else ():
        if tile.kind != "worker":
            rows[tile.y] = {"ethernet": "eth"}.get(tile.kind, tile.kind)
    return list(range(width)), rows


def cells(
    tiles: Sequence[Tile], states: Mapping[Core, str], readings: Mapping[Core, JudgedCore], colours: Colours
) -> list[HeatmapCell]:
    columns = max((tile.x for tile in tiles), default=0) + 1
    drawn = []
    for tile in tiles:
        core = tile.core
        if core is None:
            label, tip = _FIXTURES.get(
                tile.kind, ("eth" if tile.kind == "ethernet" else "?", "Not in the log")
            )
            label = "D" if tile.kind == "dram" and columns >= _TIGHT_FROM else label
            drawn.append(
                HeatmapCell(tile.x, tile.y, tile.kind if tile.kind in _FIXTURES else "not in log", label, tip)
            )
            continue
        processors = readings[core].processors if core in readings else ()
        label = colours.labels[core] or ("" if core.kind == "worker" else _short(core))
        lines = [title(core), states[core].capitalize()]
        stacks = readings[core].stacks if core in readings else ()
        lines += [
            f"{str(s.processor).upper()}  {s.wait}  {s.kernel_line or s.kernel or ''}" for s in stacks
        ] or [
            f"{p.name.upper()}  {p.waypoint or ''}  {p.kernel_label or ''}" for p in processors if p.enabled
        ]
        pips = tuple(map(pip, processors)) if core.kind == "worker" or states[core] != "never used" else ()
        if columns >= _TIGHT_FROM and states[core] in ("fault", "suspect"):
            label = GLYPHS[states[core]]
        elif columns >= _NARROW_FROM:
            label = label.lstrip("".join(GLYPHS.values())).strip() or label
        drawn.append(HeatmapCell(tile.x, tile.y, colours.keys[core], label, "\n".join(lines), pips))
    return drawn


def _short(core: Core) -> str:
    return f"E{core.logical[1]}" if core.kind == "ethernet" and core.logical else core.kind[:4]


def overview_columns(chips: int) -> int:
    return 1 if chips <= 4 else 2 if chips <= 12 else 4


def overview(
    chips: Mapping[int | None, Sequence[Tile]], states: Mapping[Core, str], shown: int | None
) -> Markup:
    """A button for each chip, with its cores in small and the glyph of its worst state."""
    buttons = []
    for chip, tiles in chips.items():
        squares: dict[str, list[str]] = {}
        for tile in tiles:
            if tile.core and STATES[states[tile.core]] != HOLLOW:
                squares.setdefault(states[tile.core], []).append(f"M{tile.x} {tile.y}h1v1h-1z")
        worst = next((state for state in GLYPHS if state in squares and state != "dispatch"), "not in log")
        paths = (
            h("path", d="".join(squares[state]), fill=STATES[state], opacity=state == "finished" and 0.35)
            for state in squares
        )
        width, height = map(len, axes(tiles, logical=False))
        small = h(
            "svg", paths, viewBox=f"0 0 {width} {height}", preserveAspectRatio="none", style="aspect-ratio: 1"
        )
        name = "?" if chip is None else chip
        alarm = worst in ("fault", "suspect")
        label = h("b.bad" if alarm else "span", f"{name} {GLYPHS[worst]}")
        about = {"title": f"Chip {name}: {worst}", "aria_label": f"Chip {name}"}
        about |= {"kind": "alarm", "style": f"--tone: {STATES['suspect']}"} if alarm else {}
        buttons.append(
            markup.button([label, small], "chip", name, aria_pressed=str(chip == shown).lower(), **about)
        )
    return h(
        "div.chips", buttons, style=f"grid-template-columns: repeat({overview_columns(len(chips))}, 1fr)"
    )
