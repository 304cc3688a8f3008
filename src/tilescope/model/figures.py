"""How a headline figure, and a change in one, are written."""

from __future__ import annotations

import math

from tilescope import wording
from tilescope.model.schema import FIGURES

SHORT_LABELS = {"pcc": FIGURES["pcc"].title, "inputs_per_s": FIGURES["inputs_per_s"].unit}
"""What a line of text, or a list of runs, calls the two figures by which runs are weighed."""


def _is_fraction(key: str, unit: str) -> bool:
    return not unit and key in FIGURES and FIGURES[key].unit == "fraction"


def figure_text(key: str, value: float, unit: str = "") -> str:
    """A headline figure, by its key in a report."""
    if key in FIGURES and (FIGURES[key].format or _is_fraction(key, unit)):
        return FIGURES[key].write(value)
    if unit == "%":
        return wording.percent_points(value)
    return wording.size(value) if unit in ("B", "bytes") else f"{wording.number(value)} {unit}".strip()


def change_text(key: str, before: float, after: float, unit: str = "") -> str:
    """How far a headline figure moved; nothing if it reads the same."""
    change = after - before
    if figure_text(key, before, unit) == figure_text(key, after, unit) or not math.isfinite(change):
        return ""
    if key in ("pcc", "judged_pcc", "cosine", "gain"):  # These lie close to 1, so a ratio would say little.
        text = f"{change:+.2g}" if abs(change) >= 1e-4 else f"{change:+.6f}"
    elif unit == "%" or _is_fraction(key, unit):
        text = f"{change * (1 if unit else 100):+.2g} points"
    elif before == 0 or (before == int(before) and after == int(after) and abs(before) < 1000):
        text = f"{change:+,.4g}"
    elif after / before >= 100:
        text = f"×{wording.number(after / before)}"
    else:
        text = ("+" if after > before else "") + wording.percent(change / abs(before))
    return text.replace("-", "−")
