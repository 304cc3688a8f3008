"""What every way of giving inputs comes to: a number of samples of one shape, made one at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from tilescope.accuracy.task import Question
from tilescope.golden.ir.graph import Array


@dataclass(frozen=True)
class Given:
    count: int
    load: Callable[[int], tuple[dict[str, Array], Question]]
    """One sample's arrays by their ONNX names, given its index."""
    notes: list[str]
    """What the inputs are."""
    warnings: list[str] = field(default_factory=list)
    """What was cut or left out."""
