"""A colour for each role that a holder of L1 can have."""

from __future__ import annotations

from collections.abc import Iterable

from tilescope.views.kit import theme

ROLE_COLOURS = {
    "circular buffers": theme.ORANGE,
    "input": theme.SKY,
    "preloaded": theme.BLUE,
    "intermediate": theme.PURPLE,
    "output": theme.GREEN,
    "temporary": theme.PURPLE,
    "other tensor": theme.BLUE,
}


def role_colours(roles: Iterable[str]) -> dict[str, str]:
    present = list(dict.fromkeys(roles))
    fixed = {role: colour for role, colour in ROLE_COLOURS.items() if role in present}
    spare = (colour for colour in theme.CATEGORIES if colour not in fixed.values())
    return fixed | {role: next(spare, theme.UNKNOWN) for role in present if role not in fixed}
