"""The differences between two sets of knobs, as changes that can be made one by one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilescope.errors import InputError
from tilescope.knobs import Catalogue, OpOverrides, Settings, combine
from tilescope.knobs.overrides import KNOB as OVERRIDES
from tilescope.knobs.overrides import lasting_key


@dataclass(frozen=True)
class Change:
    """Of a knob or a nested key; or, with `op`, of one field of a per-op override. None is unset."""

    knob: str
    good: Any
    bad: Any
    op: str | None = None
    field: str | None = None

    def __str__(self) -> str:
        name = self.knob if self.op is None else f"{self.field} of {self.op}"
        was, now = ("unset" if value is None else value or repr(value) for value in (self.good, self.bad))
        return f"{name}: {was} → {now}"


class Differences:
    """`otherwise` holds what a knob is where one side does not mention it."""

    def __init__(
        self,
        good: Settings,
        bad: Settings,
        catalogues: Sequence[Catalogue],
        otherwise: Mapping[str, str | None],
    ) -> None:
        self._good, self._bad, self._catalogues = good, bad, catalogues
        self._lasting_keys: tuple[Mapping[str, str], ...] = ({}, {})
        self.changes: list[Change] = []
        for name in dict.fromkeys([*bad, *good]):
            was, now = (side.get(name, otherwise.get(name)) for side in (good, bad))
            if was != now and not self._is_unset_by_another(name):
                parts = _override_changes(was, now) if name == OVERRIDES else None
                self.changes += parts or [Change(name, was, now)]

    def _is_unset_by_another(self, name: str) -> bool:
        """Choosing one chip unsets the other, and the two are one change."""
        groups = (group for catalogue in self._catalogues for group in catalogue.exclusive if name in group)
        others = (other for group in groups for other in group if other != name)
        return self._bad.get(name) is None and any(
            self._bad.get(other) not in (None, self._good.get(other)) for other in others
        )

    def follow_fused_ops(self, good: Mapping[str, Sequence[str]], bad: Mapping[str, Sequence[str]]) -> None:
        """Given each end's fused ops and their parts, keep an override by number on the op that it meant.

        Where the ends fuse differently, some of the changes would otherwise move it to another op.
        """
        if good != bad:
            self._lasting_keys = tuple(
                {name: lasting_key(name, parts) for name, parts in side.items()} for side in (good, bad)
            )

    def values(self, changes: Iterable[Change]) -> dict[str, str | None]:
        """What to lay over the good knobs to make these changes."""
        changes = list(changes)
        values = {change.knob: change.bad for change in changes if change.op is None}
        if parts := [change for change in changes if change.op is not None]:
            good, bad = (OpOverrides.parse(side.get(OVERRIDES)).entries for side in (self._good, self._bad))
            good_keys, bad_keys = self._lasting_keys
            chosen = {(part.op, part.field) for part in parts}
            entries: dict[str, dict[str, Any]] = {}
            # Of two globs the later may win, so the order is the bad side's, as far as that goes.
            for op in (*(op for op in good if op not in bad), *bad):
                was, now = good.get(op, {}), bad.get(op, {})
                for field in {**was, **now}:
                    if (op, field) in chosen:
                        key, value = bad_keys.get(op, op), now.get(field)
                    elif was.get(field) == now.get(field):
                        key, value = op, was[field]
                    else:
                        key, value = good_keys.get(op, op), was.get(field)
                    if value is not None:
                        entries.setdefault(key, {})[field] = value
            values[OVERRIDES] = OpOverrides(entries).text()
        return values

    def knobs(self, changes: Iterable[Change]) -> Settings:
        return combine(self._good, self.values(changes), self._catalogues)


def _override_changes(good_text: str | None, bad_text: str | None) -> list[Change]:
    """Nothing where the two cannot be taken apart."""
    try:
        good, bad = OpOverrides.parse(good_text).entries, OpOverrides.parse(bad_text).entries
    except InputError:
        return []
    changes = []
    for op in dict.fromkeys([*bad, *good]):
        was, now = good.get(op, {}), bad.get(op, {})
        fields = (field for field in dict.fromkeys([*now, *was]) if was.get(field) != now.get(field))
        changes += [Change(OVERRIDES, was.get(field), now.get(field), op, field) for field in fields]
    return changes
