"""Pair the ops of two reports, and say what changed in each pair."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from rapidfuzz.distance import LCSseq, Levenshtein

from tilescope.analysis.fused_ops import FusedOps, earlier_names, tuple_cells
from tilescope.analysis.mapping.ops import OpMapping
from tilescope.analysis.mapping.reports import mapping_between, note_on
from tilescope.model.report import Report
from tilescope.model.schema import COMPARED, NORMALISED

NUMBERS = (*(field.name for field in COMPARED), "pcc")
SETTINGS = ("out_format", "weight_format", "fidelity", "fp32_dest", "l1_accumulate", "approximate", "grid")

# Above this many pairs of ops the exact alignment's table outgrows memory, and one in linear space is used.
_EXACT_CELLS = 10**9


def op_changes(before: pd.DataFrame, after: pd.DataFrame, mapping: OpMapping | None = None) -> pd.DataFrame:
    """One row for each op of either side, the largest change first.

    `state` is changed, added, removed or same. Each known number X has X_before, X_after and X_change.
    `settings` tells the formats, fidelity and grid that differ, and `note` how fusing changed.
    There is a `module` if any op has one.
    A `mapping` from the later netlist to the earlier pairs the ops in place of their names.
    """
    before, after = before.reset_index(drop=True), after.reset_index(drop=True)
    left, right = _pairs(before, after, mapping)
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
    modules = [side.get("module", pd.Series(index=side.index)).astype(object) for side in (new, old)]
    if (module := modules[0].where(right >= 0, modules[1])).notna().any():
        table["module"] = module
    table["note"] = None
    if mapping is not None:
        table["note"] = [
            _mapped_note(mapping, *names) for names in zip(old["name"], new["name"], strict=True)
        ]
    elif not _are_traces(before, after):
        renamed = paired & (table["name"] != table["name_before"]).to_numpy()
        table.loc[renamed, "note"] = [f"was {name}" for name in table.loc[renamed, "name_before"]]
        gone, added = old["name"][right < 0], new["name"][left < 0]
        table.loc[right < 0, "note"] = _notes(gone, before, after, "fused into", "split into")
        table.loc[left < 0, "note"] = _notes(added, after, before, "was part of", "joins")
    order = np.lexsort((-size, table["state"].to_numpy() == "same"))
    return table.iloc[order].reset_index(drop=True)


def same_op(name: str, source: Report, target: Report) -> str | None:
    """What `target` calls the op that `source` calls `name`; None if it has no such op.

    Where fusing has changed, it is the op that now gives that op's output, or holds it as a part.
    """
    if source is target:
        return name if (target.ops["name"] == name).any() else None
    before, after = source.ops.reset_index(drop=True), target.ops.reset_index(drop=True)
    rows = np.flatnonzero((before["name"] == name).to_numpy(dtype=bool, na_value=False))
    if not len(rows):
        return None
    if mapping := mapping_between(source, target):
        return mapping.ours.pairs.get(name) or next(reversed(mapping.ours.counterparts(name)), None)
    left, right = _pairs(before, after)
    if (row := right[left == rows[0]][0]) >= 0:
        return str(after.at[row, "name"])
    last_part = FusedOps(before).own_parts.get(name, (name,))[-1]
    return None if _are_traces(before, after) else _holders(after).get(last_part)


def _mapped_note(mapping: OpMapping, earlier: object, later: object) -> str | None:
    if not isinstance(later, str):
        return note_on(str(earlier), mapping.theirs, mapping.ours)
    notes = [
        isinstance(earlier, str) and earlier != later and f"was {earlier}",
        note_on(later, mapping.ours, mapping.theirs),
    ]
    return ", ".join(note for note in notes if note) or None


def _pairs(
    before: pd.DataFrame, after: pd.DataFrame, mapping: OpMapping | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers on each side; -1 where the op is missing there."""
    if _are_traces(before, after):
        matches = _align(_signatures(before), _signatures(after), [*before["type"]], [*after["type"]])
    else:
        rows = {name: row for row, name in enumerate(before["name"])}
        earlier = earlier_names(before, after) if mapping is None else mapping.ours.pairs
        matches = {row: rows[earlier[name]] for row, name in enumerate(after["name"]) if name in earlier}
    removed = sorted(set(range(len(before))) - set(matches.values()))
    left = [matches.get(row, -1) for row in range(len(after))] + removed
    return np.array(left, dtype=int), np.array([*range(len(after)), *[-1] * len(removed)], dtype=int)


def _are_traces(*tables: pd.DataFrame) -> bool:
    """A trace numbers its ops by position, so one op more renames all that follow."""
    return all(
        ops["epoch"].isna().all() and ("op_id" in ops or "in_shapes" in ops) and "fused_parts" not in ops
        for ops in tables
    )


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
            differs = was.ne(now)
            if (normalised := NORMALISED.get(name)) in old and normalised in new:
                differs &= old[normalised].astype("string").ne(new[normalised].astype("string"))
            label = name.removesuffix("_format").replace("_", " ")
            for row in np.flatnonzero(differs.fillna(False).to_numpy(dtype=bool) & paired):
                changes[row].append(f"{label} {was[row]} → {now[row]}")
    return ["; ".join(texts) or None for texts in changes]


def _holders(ops: pd.DataFrame) -> dict[str, str]:
    """By the name that an op has before fusing, the op that it is or is part of."""
    fused = FusedOps(ops)
    alone = {name: name for name in ops["name"] if name not in fused.parts}
    return alone | {part: name for name, parts in fused.own_parts.items() for part in parts}


def _notes(
    names: pd.Series, own: pd.DataFrame, others: pd.DataFrame, in_one: str, in_several: str
) -> list[str | None]:
    """For ops that the other side lacks: the ops there that hold their parts, or cover their origin."""
    if names.empty:
        return []
    holders, fused = _holders(others), FusedOps(own)
    by_origin = {node: name for name, nodes in tuple_cells(others, "origin") for node in nodes}
    origins = dict(tuple_cells(own, "origin"))

    def note(name: str) -> str | None:
        parts = fused.own_parts.get(name, (name,))
        found = list(dict.fromkeys(holders[part] for part in parts if part in holders))
        if name in fused.parts and not (found and all(part in holders for part in parts)):
            return f"a fused group of {len(fused.parts[name])} ops"
        found = found or [by_origin[node] for node in origins.get(name, ()) if node in by_origin][:1]
        return f"{in_several if found[1:] else in_one} {', '.join(found)}" if found else None

    return [note(name) for name in names]
