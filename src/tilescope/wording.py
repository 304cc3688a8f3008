"""How numbers are written for people, the same in the terminal and in the app."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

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


def share(fraction: float) -> str:
    """A part of a whole. Only all of it reads as 100%."""
    return "100%" if fraction >= 1 else f"{min(100 * fraction, 99.9):.1f}%"


def size(byte_count: float) -> str:
    power = min(int(math.log(max(abs(byte_count), 1), 1024)), len(_BYTE_UNITS) - 1)
    scaled = byte_count / 1024**power
    return f"{scaled:,.{1 if power and abs(scaled) < 100 else 0}f} {_BYTE_UNITS[power]}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(items: Iterable[str], conjunction: str = "and") -> str:
    """`a, b and c`."""
    *most, last = list(items) or [""]
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def some_of(names: Sequence[str], shown: int = 3) -> str:
    """`a, b, c and 4 more`."""
    rest = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {rest:,} more" if rest > 0 else "")


def whole(value: float) -> str:
    """An index or an id, which takes no separators."""
    return f"{value:.0f}"


def percent_points(value: float) -> str:
    """A value that is already in percent."""
    return percent(value / 100)


def duration(value_us: float) -> str:
    scale, unit = (1e6, "s") if value_us >= 1e6 else (1e3, "ms") if value_us >= 1e5 else (1, "µs")
    return f"{number(value_us / scale)} {unit}"


def op_type(name: str) -> str:
    """Without the ending that nearly all of TT-NN's have."""
    return name.replace("DeviceOperation", "")


def shape(value: Any) -> str:
    """One shape, or several."""
    if isinstance(value, str):
        return value
    if len(value) and isinstance(value[0], tuple | list):
        return ", ".join(map(shape, value))
    return "×".join(map(str, value))


def plain(value: Any) -> str:
    """Any cell of a table."""
    if isinstance(value, tuple | list):
        return ", ".join(map(plain, value))
    if isinstance(value, bool) or getattr(value, "dtype", None) == "bool":
        return "yes" if value else ""
    return number(float(value)) if isinstance(value, Real) else str(value)


def transition(write: Callable[[float], str], before: float, after: float) -> str:
    """`before → after`, or the one value if both read the same. NaN is a side that has none."""
    was, now = ("–" if math.isnan(value) else write(value) for value in (before, after))
    return f"{was} → {now}" if was != now else now.strip("–")


def with_basis(remedy: str, basis: str) -> str:
    return f"{remedy} [Basis: {basis}]"


def remedy_and_basis(text: str) -> tuple[str, str]:
    """The inverse of `with_basis`. The basis is empty if the text has none."""
    remedy, _, basis = text.partition(" [Basis: ")
    return remedy, basis.removesuffix("]")
