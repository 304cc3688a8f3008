"""What a toolchain that can be tuned tells the search. It must also take overrides and check accuracy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tilescope import wording
from tilescope.runs.request import Request
from tilescope.runs.run import Run

if TYPE_CHECKING:
    import pandas as pd

    from tilescope.model.report import Report

Changes = Mapping[str, Any]


class HandedOverride(NamedTuple):
    op: str
    field: str
    value: Any
    real_ops: tuple[str, ...]
    why_not: str | None


@dataclass(frozen=True)
class HandOff:
    """A run's settings, as Python for the real compiler."""

    text: str
    """The snippet."""
    overrides: Sequence[HandedOverride] = ()
    """Each per-op override: its `op`, `field` and `value`, the `real_ops` that get it, and any `why_not`."""
    warnings: Sequence[str] = ()

    @property
    def unmapped(self) -> list[HandedOverride]:
        """The overrides that the snippet leaves out, or gives to only a part of their op."""
        return [row for row in self.overrides if row.why_not]

    @property
    def summary(self) -> str:
        if not self.overrides:
            return "The snippet has the knobs. There are no per-op overrides."
        applied = len(self.overrides) - len(self.unmapped)
        every = wording.count(len(self.overrides), "per-op override")
        return f"The snippet has the knobs, and {applied:,} of {every}."

    def table(self) -> pd.DataFrame:
        """The `overrides`, a row each."""
        import pandas as pd

        return pd.DataFrame(self.overrides, columns=HandedOverride._fields, dtype=object)

    def __repr__(self) -> str:
        return "\n".join([self.summary if self.overrides else self.text, *self.warnings])


@dataclass(frozen=True)
class Tunable:
    presets: Mapping[str, Changes]
    """By title, what the result is compared with. The search starts from the first."""
    reseeded: Callable[[Run, int], Request]
    """A run's request on other generated inputs, which differ for each number from 1."""
    snippet: Callable[[Run], str]
    """A run's knobs and overrides, as Python for the real compiler."""
    snippet_for: str
    """That compiler's name."""
    presets_called: str = "preset"
    careful: Mapping[str, Changes] = field(default_factory=dict)
    """Where to start if the first preset misses the floor, the cheapest first."""
    exact: Changes = field(default_factory=dict)
    """Makes sure that accuracy is checked, and with the exact arithmetic."""
    quick: Changes = field(default_factory=dict)
    """Leaves out work that changes no figure of a run."""
    speed_only: Changes = field(default_factory=dict)
    """Stops a run once its throughput is known."""
    by_source_line: bool = False
    """Its runs have no throughput. Each source line gets the fewest `math_phases` and `weight_bytes`."""
    paces: Callable[[Run], Sequence[Changes]] = lambda run: ()
    """Ways to make a run's balancer aim higher, without which it may spend cheaper kernels on fewer cores."""
    hand_off: Callable[[Run, Report | None], HandOff] | None = None
    """In place of `snippet`, where ops have other names in the real compiler. It is given a real compile."""
