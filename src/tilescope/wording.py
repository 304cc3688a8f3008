"""How numbers are written for people, the same in the terminal and in the app."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

_BYTE_UNITS = ("B", "KiB", "MiB", "GiB")


def number(value: float) -> str:
    """About four significant digits, with thousands separated."""
    if not math.isfinite(value):
        return str(value)
    if abs(value) >= 1000 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.4g}"


def pcc(value: float) -> str:
    """Enough decimals to see past the leading nines. A PCC below 1 never reads as 1."""
    if not math.isfinite(value) or value >= 1:
        return f"{value:.4f}"
    decimals = min(max(4, math.ceil(-math.log10(1 - value)) + 1), 8)
    return f"{min(value, 1 - 10**-decimals):.{decimals}f}"


def percent(fraction: float) -> str:
    return f"{100 * fraction:,.0f}%" if abs(fraction) >= 0.995 else f"{100 * fraction:.2g}%"


def size(byte_count: float) -> str:
    power = min(int(math.log(max(abs(byte_count), 1), 1024)), len(_BYTE_UNITS) - 1)
    scaled = byte_count / 1024**power
    return f"{scaled:,.{1 if power and abs(scaled) < 100 else 0}f} {_BYTE_UNITS[power]}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def some_of(names: Sequence[str], shown: int = 3) -> str:
    """`a, b, c and 4 more`."""
    rest = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {rest:,} more" if rest > 0 else "")


def figure(key: str, value: float, unit: str = "") -> str:
    """A headline figure, by its key in a report."""
    if key == "pcc":
        return pcc(value)
    if key == "rel_rms" and not unit:
        return percent(value)
    if unit == "%":
        return percent(value / 100)
    if unit in ("B", "bytes"):
        return size(value)
    return f"{number(value)} {unit}".strip()


def change(key: str, before: float, after: float, unit: str = "") -> str:
    """How far a headline figure moved; nothing if it reads the same."""
    if figure(key, before, unit) == figure(key, after, unit) or not math.isfinite(after - before):
        return ""
    if key in ("pcc", "gain"):
        text = f"{after - before:+.2g}" if abs(after - before) >= 1e-4 else f"{after - before:+.6f}"
    elif unit == "%" or key == "rel_rms":
        text = f"{(after - before) * (1 if unit else 100):+.2g} points"
    elif before == 0 or (before == int(before) and after == int(after) and abs(before) < 1000):
        text = f"{after - before:+,.4g}"
    elif after / before >= 100:
        text = f"×{number(after / before)}"
    else:
        text = ("+" if after > before else "") + percent((after - before) / abs(before))
    return text.replace("-", "−")


def transition(write: Callable[[float], str], before: float, after: float) -> str:
    """`before → after`, or the one value if both read the same. NaN is a side that has none."""
    was, now = ("–" if math.isnan(value) else write(value) for value in (before, after))
    return f"{was} → {now}" if was != now else now.strip("–")


# The per-op numbers that a comparison shows: column, title, and how it is written.
COMPARED: tuple[tuple[str, str, Callable[[float], str]], ...] = (
    ("limiter_cycles", "Limiter cycles", number),
    ("cycles", "Cycles", number),
    ("duration_us", "Time, µs", number),
    ("l1_bytes", "L1", size),
    ("rel_rms", "Error", percent),
)
