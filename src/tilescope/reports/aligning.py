"""Pair the ops of two reports, and say what changed in each pair."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from rapidfuzz.distance import LCSseq, Levenshtein

NUMBERS = ("limiter_cycles", "cycles", "duration_us", "l1_bytes", "rel_rms", "pcc")
SETTINGS = ("out_format", "weight_format", "fidelity", "fp32_dest", "grid")

# Above this many pairs of ops the exact alignment's table outgrows memory, and one in linear space is used.
_EXACT_CELLS = 10**9


def op_changes(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """One row for each op of either side, the largest change first.

    `state` is changed, added, removed or same. Each known number X has X_before, X_after and X_change.
    `settings` tells the formats, fidelity and grid that differ, and `note` where a fused op went.
    """
    before, after = before.reset_index(drop=True), after.reset_index(drop=True)
    left, right = _pairs(before, after)
    old, new = before.reindex(left).reset_index(drop=True), after.reindex(right).reset_index(drop=True)
    paired = (left >= 0) & (right >= 0)
    table = pd.DataFrame(
        {
            "name": new["name"].astype(object).where(right >= 0, old["name"].astype(object)),
            "name_before": old["name"].astype(object),
            "type": new["type"].astype(object).where(right >= 0, old["type"].astype(object)),
        }
    )
    moved, size = np.zeros(len(table), dtype=bool), np.zeros(len(table))
    for name in NUMBERS:
        was, now = _numbers(old, name), _numbers(new, name)
        if was.isna().all() and now.isna().all():
            continue
        table[f"{name}_before"], table[f"{name}_after"], table[f"{name}_change"] = was, now, now - was
        moved |= (was.ne(now) & was.notna() & now.notna()).to_numpy()
        if name != "pcc" and was.notna().any() and now.notna().any():
            size += _share_of_largest(was, now)
    table["settings"] = _settings(old, new, paired)
    moved |= table["settings"].notna().to_numpy()
    table.insert(3, "state", np.select([left < 0, right < 0, moved], ["added", "removed", "changed"], "same"))
    table["note"] = None
    table.loc[right < 0, "note"] = _homes(old[right < 0], after, "fused into")
    table.loc[left < 0, "note"] = _homes(new[left < 0], before, "was part of")
    order = np.lexsort((-size, table["state"].to_numpy() == "same"))
    return table.iloc[order].reset_index(drop=True)


def _pairs(before: pd.DataFrame, after: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers on each side; -1 where the op is missing there."""
    if _is_a_trace(before) and _is_a_trace(after):
        matches = _align(_signatures(before), _signatures(after), [*before["type"]], [*after["type"]])
    else:
        rows = {name: row for row, name in enumerate(before["name"])}
        matches = {row: rows[name] for row, name in enumerate(after["name"]) if name in rows}
    removed = sorted(set(range(len(before))) - set(matches.values()))
    left = [matches.get(row, -1) for row in range(len(after))] + removed
    return np.array(left, dtype=int), np.array([*range(len(after)), *[-1] * len(removed)], dtype=int)


def _is_a_trace(ops: pd.DataFrame) -> bool:
    """A trace numbers its ops by position, so one op more renames all that follow."""
    return bool(ops["epoch"].isna().all()) and ("op_id" in ops or "in_shapes" in ops)


def _signatures(ops: pd.DataFrame) -> list[Hashable]:
    shapes = ops["in_shapes"] if "in_shapes" in ops else [None] * len(ops)
    return [
        (kind, shape if isinstance(shape, tuple) else None)
        for kind, shape in zip(ops["type"], shapes, strict=True)
    ]


def _align(
    before: Sequence[Hashable],
    after: Sequence[Hashable],
    kinds_before: Sequence[str],
    kinds_after: Sequence[str],
) -> dict[int, int]:
    """Row of `after` to row of `before`: by type and shapes, then by type alone in the gaps that leaves."""
    matches, old, new = {}, 0, 0
    for next_old, next_new in [*_common(before, after), (len(before), len(after))]:
        if next_old > old and next_new > new:
            gap = _common(kinds_before[old:next_old], kinds_after[new:next_new])
            matches.update({new + j: old + i for i, j in gap})
        matches[next_new] = next_old
        old, new = next_old + 1, next_new + 1
    del matches[len(after)]
    return matches


def _common(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[tuple[int, int]]:
    codes: dict[Hashable, int] = {}
    sides = [[codes.setdefault(item, len(codes)) for item in side] for side in (before, after)]
    editor = LCSseq if len(before) * len(after) <= _EXACT_CELLS else Levenshtein
    blocks = editor.editops(*sides).as_matching_blocks()
    return [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]


def _numbers(ops: pd.DataFrame, name: str) -> pd.Series:
    return pd.to_numeric(ops[name]).astype(float) if name in ops else pd.Series(np.nan, index=ops.index)


def _share_of_largest(was: pd.Series, now: pd.Series) -> np.ndarray:
    """Each change against the column's largest value, which puts cycles, bytes and error on one scale."""
    both = np.nan_to_num(np.array([was, now]), posinf=np.inf)
    largest = both[np.isfinite(both)].max(initial=0) or 1
    capped = np.minimum(both / largest, 2)
    return np.asarray(np.abs(capped[1] - capped[0]))


def _settings(old: pd.DataFrame, new: pd.DataFrame, paired: np.ndarray) -> list[str | None]:
    changes: list[list[str]] = [[] for _ in paired]
    for name in SETTINGS:
        if name in old and name in new:
            was, now = old[name].astype("string"), new[name].astype("string")
            label = name.removesuffix("_format").replace("_", " ")
            for row in np.flatnonzero(was.ne(now).fillna(False).to_numpy(dtype=bool) & paired):
                changes[row].append(f"{label} {was[row]} → {now[row]}")
    return ["; ".join(texts) or None for texts in changes]


def _homes(strays: pd.DataFrame, others: pd.DataFrame, verb: str) -> list[str | None]:
    """For ops that one side lacks: the op there that holds them as a fused part, or covers their origin."""
    by_part = {part.split(" (")[0]: name for name, parts in _tuples(others, "fused_parts") for part in parts}
    by_origin = {node: name for name, nodes in _tuples(others, "origin") for node in nodes}
    origins, groups = dict(_tuples(strays, "origin")), dict(_tuples(strays, "fused_parts"))

    def home(name: str) -> str | None:
        if parts := groups.get(name):
            return f"a fused group of {len(parts)} ops"
        found = by_part.get(name) or next(filter(None, map(by_origin.get, origins.get(name, ()))), None)
        return found and f"{verb} {found}"

    return [home(name) for name in strays["name"]]


def _tuples(ops: pd.DataFrame, column: str) -> list[tuple[str, tuple[str, ...]]]:
    cells = zip(ops["name"], ops[column], strict=True) if column in ops else ()
    return [(name, cell) for name, cell in cells if isinstance(cell, tuple)]
