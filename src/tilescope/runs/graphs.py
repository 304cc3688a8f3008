"""The graph of a run, a report or files, as tables."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilescope.analysis.graph.tables import box_table, change_table
from tilescope.model.report import Report
from tilescope.runs.opening import report_of
from tilescope.runs.run import Run

if TYPE_CHECKING:
    import pandas as pd

Subject = Run | Report | int | str | os.PathLike[str]


def graph(
    subject: Subject,
    *,
    fold_by: str | None = None,
    opened: str | Sequence[str] | None = None,
    stage: str | None = None,
) -> pd.DataFrame:
    """The boxes that the Graph tab draws.

    Args:
        subject: A run, its number or name, a report, or a path.
        fold_by: `module`, `source`, `epoch` or `order`. The first that applies if left out.
        opened: Patterns of the folds to open whole, such as `model.layers.3` or `*`.
        stage: A stage of the compile, in place of its result.

    Returns:
        A row for each op or closed fold: its `name`, `kind`, number of `ops`, the boxes that it `reads`,
        and the largest cycles, time, L1 and error among its ops.
    """
    return box_table(report_of(subject), fold_by, [opened] if isinstance(opened, str) else opened, stage)


def stage_changes(subject: Subject) -> pd.DataFrame:
    """What each stage of a compile did to the graph.

    Args:
        subject: A golden run, its number or name, a report, or the folder of PyBuda's dumps.

    Returns:
        A row for each `stage` and `op` whose `change` is `added`, `changed` or `removed`, with the `detail`
        in words, and the `related` ops that it was made from or went into.
    """
    return change_table(report_of(subject))
