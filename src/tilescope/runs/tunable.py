"""What a toolchain that can be tuned tells the search. It must also take overrides and check accuracy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tilescope.runs.request import Request
from tilescope.runs.run import Run

Changes = Mapping[str, Any]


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
