"""Small pieces of the sentences in a finding."""

from __future__ import annotations

from collections.abc import Sequence

from tilescope.watcher.parse.status import Core
from tilescope.wording import listing

_MOST_PIECES = 4


def code(text: object) -> str:
    """Backticks mark text from the log, which every output shows literally."""
    return "`" + str(text).replace("`", "'") + "`"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s" if seconds >= 2 else f"{seconds:.2g} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def place(core: Core, *, with_chip: bool) -> str:
    (x, y), kind = core.logical or core.noc or ("?", "?"), core.kind_prefix
    words = f"{kind}core ({x},{y})" if core.logical else f"the {kind}core at NoC {x}-{y}"
    return words + (f" of chip {core.device}" if with_chip and core.device is not None else "")


def places(cores: Sequence[Core], *, with_chip: bool) -> str:
    """Such as "(0,0)–(3,1) and (5,2) on chip 3"."""
    chips = sorted({core.device for core in cores if core.device is not None})
    pieces = _rectangles([core for core in cores if core.kind == "worker" and core.logical])
    pieces += dict.fromkeys(core.label for core in cores if core.kind != "worker" or not core.logical)
    if len(pieces) > _MOST_PIECES:
        pieces[_MOST_PIECES - 1 :] = ["more"]
    text = listing(pieces)
    if not with_chip or not chips:
        return text
    if len(chips) > 6:
        return f"{text} on {len(chips)} chips"
    return f"{text} on chip{'s' if len(chips) > 1 else ''} {listing(map(str, chips))}"


def _rectangles(cores: Sequence[Core]) -> list[str]:
    left = {core.logical for core in cores if core.logical}
    pieces = []
    for x, y in sorted(left, key=lambda at: at[::-1]):
        if (x, y) not in left:
            continue
        right, bottom = x, y
        while (right + 1, y) in left:
            right += 1
        while all((column, bottom + 1) in left for column in range(x, right + 1)):
            bottom += 1
        inside = [(column, row) for row in range(y, bottom + 1) for column in range(x, right + 1)]
        left.difference_update(inside)
        pieces += [f"({x},{y})–({right},{bottom})"] if len(inside) > 2 else [f"({a},{b})" for a, b in inside]
    return pieces
