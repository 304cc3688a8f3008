"""The reader of the files that a PyBuda compile leaves."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tilescope.model.report import Reader, ReadOptions, Report
from tilescope.readers.pybuda.kinds import kind_of


def _read(paths: Sequence[Path], options: ReadOptions) -> Report:
    from tilescope.readers.pybuda.assemble import assemble

    return assemble(paths)


READER = Reader(
    "PyBuda's netlists, placement.json, op_perf.csv, balancer_score.csv, amp_settings.json, "
    "silicon perf reports and SoC descriptors",
    lambda head, path: kind_of(head, path) is not None,
    _read,
)
