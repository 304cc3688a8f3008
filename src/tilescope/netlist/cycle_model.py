"""Which of PyBuda's formulas estimate cycles. It keeps its older ones behind knobs."""

from __future__ import annotations

from typing import Literal, NamedTuple

SparseCounts = Literal["mean", "total", "slowest"]


class CycleModel(NamedTuple):
    """The defaults are PyBuda's."""

    first_sparse_formula: bool = False
    sparse_counts: SparseCounts = "mean"
    """The non-zeros that a core is charged: those of the mean row of cores, of all, or of the slowest."""
    sparse_waiting: bool = False
    """Add the time that rows of cores spend waiting for each other's strips."""
    unary_by_tile: bool = False
    """A unary op takes its weight for each tile, and nothing for micro blocks."""
    fused_by_tile: int = 0
    """If not 0, a fused op takes a fixed time for each tile of each part, times this."""
    pcie_as_dram: bool = False
    """The cores of an epoch share the host's queues as they do DRAM."""
    preloads_as_noc: bool = False
    """What is preloaded or repeated counts as if it all came over the NoC, for every input."""


DEFAULT_MODEL = CycleModel()
