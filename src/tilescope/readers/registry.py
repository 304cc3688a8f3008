"""The built-in readers. A toolchain plug-in may bring more, which come after these."""

from __future__ import annotations

from tilescope.readers import (
    accuracy,
    answers,
    dace,
    failures,
    golden,
    inside_ops,
    nvfuser,
    own_figures,
    profiler,
    pybuda_log,
    simulation,
    stages,
    ttnn,
    visualizer,
    watcher,
)
from tilescope.readers.program import reader as program
from tilescope.readers.pybuda import reader as pybuda

BUILT_IN = (
    golden.READER,
    accuracy.READER,
    program.READER,
    answers.READER,
    pybuda.READER,
    simulation.READER,
    stages.GOLDEN_READER,
    stages.PYBUDA_READER,
    ttnn.MLIR_READER,
    ttnn.GRAPH_READER,
    visualizer.READER,
    pybuda_log.READER,
    profiler.READER,
    inside_ops.ZONES_READER,
    inside_ops.NOC_READER,
    watcher.READER,
    dace.READER,
    nvfuser.READER,
    own_figures.READER,
    failures.READER,
)
"""Where two of them know the same thing, the earlier one's value is kept."""
