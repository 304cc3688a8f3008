"""Find the cheapest setting that holds, where costs add up exactly and errors add up roughly.

Each trial runs a whole program, so there are few: one for each level of each choice, a bisection along the
settings that are predicted to be the best for their error, and one last step down for each choice.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

Setting = tuple[int, ...]
"""A level for each choice. Level 0 is the most accurate."""
_Point = tuple[float, float, Setting]
"""A setting's predicted error and its cost."""

_MOST_POINTS = 400


def cheapest(costs: Sequence[Sequence[float]], error_of: Callable[[Setting], float | None]) -> Setting:
    """`costs` is by choice and level. `error_of` gives None for a setting that does not hold.

    The setting with every choice at level 0 must hold. `error_of` may be asked the same thing twice.
    """
    best = top = (0,) * len(costs)
    errors = [_survey(top, choice, len(levels), error_of) for choice, levels in enumerate(costs)]
    settings = _frontier(costs, errors)
    # The cheapest often holds, so it is tried first.
    low, high, trying = 0, len(settings), len(settings) - 1
    while low < high:
        if error_of(settings[trying]) is None:
            high = trying
        else:
            best, low = settings[trying], trying + 1
        trying = (low + high) // 2

    def saving(choice: int) -> float:
        levels = costs[choice][best[choice] : best[choice] + 2]
        return levels[0] - levels[-1]

    # Errors can overlap: once a weight has lost its low bits, a lower fidelity drops nothing more.
    for choice in sorted(range(len(costs)), key=saving, reverse=True):
        while best[choice] + 1 < len(errors[choice]):
            lower = _with_level(best, choice, best[choice] + 1)
            if error_of(lower) is None:
                break
            best = lower
    return best


def _survey(
    top: Setting, choice: int, levels: int, error_of: Callable[[Setting], float | None]
) -> list[float]:
    """The error that each level adds by itself, down to the last that holds."""
    base, added = error_of(top) or 0.0, [0.0]
    for level in range(1, levels):
        if (error := error_of(_with_level(top, choice, level))) is None:
            break
        added.append(error - base)
    return added


def _frontier(costs: Sequence[Sequence[float]], errors: Sequence[Sequence[float]]) -> list[Setting]:
    """The settings that no other beats on both counts, by rising error and falling cost."""
    points: list[_Point] = [(0.0, 0.0, ())]
    for own_costs, own_errors in zip(costs, errors, strict=True):
        longer = sorted(
            (error + added, cost + own_costs[level], (*setting, level))
            for error, cost, setting in points
            for level, added in enumerate(own_errors)
        )
        points = longer[:1]
        for point in longer:
            if point[1] < points[-1][1]:
                points.append(point)
        stride = 1 + len(points) // _MOST_POINTS
        points = points[::-stride][::-1]
    return [setting for _, _, setting in points]


def _with_level(setting: Setting, choice: int, level: int) -> Setting:
    return (*setting[:choice], level, *setting[choice + 1 :])
