"""How well the golden device agrees with PyBuda's own compiles, as `benchmarks/agreement.py` measured it."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import msgspec

from tilescope.io.stored import StoredFormat

PATH = Path(__file__).with_name("agreement.json")


class Agreement(msgspec.Struct, tag_field="format", tag=1):
    cases: int
    """The recorded inference compiles that PyBuda completed."""
    models: int
    within_15_pct: int
    within_2_pct: int
    """Cases, by their cycles for each input."""
    worst_pct: float
    same_epochs: int
    dense_matmuls: int
    dense_matmuls_on_same_grid: int
    ops: int
    ops_placed_alike: int
    """PyBuda's ops that we match in type, blocks, cores and epoch."""
    knob_pairs: int
    """Pairs of cases of one model whose cycles differ by over 10% in PyBuda."""
    knob_pairs_moved_alike: int

    @property
    def phrase(self) -> str:
        return f"within 2% of PyBuda in {self.within_2_pct} of {self.cases} cases"

    @property
    def sentence(self) -> str:
        return (
            f"In {self.within_2_pct} of {self.cases} compiles recorded from PyBuda itself, this device's "
            f"throughput is within 2% of PyBuda's own estimate, and in {self.within_15_pct} within 15%. "
            "Its rules were written with those recordings at hand, so another model may agree less well."
        )


FORMAT = StoredFormat(Agreement, "a record of agreement", "Install Tilescope again.")


@cache
def measured_agreement() -> Agreement:
    return FORMAT.read(PATH)
