"""The sensitivity map of a run: what each layer's kinds of op would cost at one format."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any

import pandas as pd

from tilescope.chips.formats import format_name
from tilescope.errors import InputError
from tilescope.runs.opening import require_run
from tilescope.runs.run import Run
from tilescope.wording import listing

FORMATS = ("Float16_b", "Bfp8_b", "Bfp4_b", "Bfp2_b", "Float16", "Bfp8", "Bfp4", "Bfp2")
TENSORS = ("weights", "outputs")
_FIGURES = ("rel_rms", "pcc", "agreement", "kl")
_COLUMNS = ("layer", "kind", "module", "op", "ops", *_FIGURES, "saved_bytes")


class SensitivityMap:
    """One map. `compute` fills it, and any thread may look at it or cancel it meanwhile."""

    def __init__(self, run: Run, data_format: str, of: str) -> None:
        self.run, self.data_format, self.of = run, format_name(data_format), of
        if self.data_format not in FORMATS:
            raise InputError(f"There is no map at {data_format}. Choose {listing(FORMATS, 'or')}.")
        if of not in TENSORS:
            raise InputError(f"A map is of {listing(TENSORS, 'or')}, not of {of}.")
        if run.toolchain.sensitivity is None:
            raise InputError(
                f"Run {run.id} is of {run.toolchain.title}, which cannot make a sensitivity map. "
                "Name a run of a model."
            )
        if run.ops.empty:
            raise InputError(f"Run {run.id} has no ops, so there is nothing to map. Use a run that compiled.")
        self._rows_of = run.toolchain.sensitivity
        self._rows: list[dict[str, Any]] = []
        self._cancelled = threading.Event()
        self.has_ended = False

    @property
    def basis(self) -> str:
        return (
            f"Each figure is the relative RMS error of the model's output when only that module's {self.of} "
            f"are rounded to {self.data_format}, and all else is float32. Simulated, on the first sample."
        )

    @property
    def counts(self) -> tuple[int, int]:
        """How many cells are done, and of how many."""
        return sum("rel_rms" in row for row in self._rows), len(self._rows)

    @property
    def table(self) -> pd.DataFrame:
        """In the order of the model. A cell that is not done has no figures."""
        return pd.DataFrame(self._rows, columns=list(_COLUMNS)).astype(dict.fromkeys(_FIGURES, float))

    def compute(self, progress: Callable[[int, int], object] | None = None) -> None:
        try:
            for rows in self._rows_of(self.run, self.data_format, self.of, self._cancelled.is_set):
                self._rows = [dict(row) for row in rows]
                if progress:
                    progress(*self.counts)
        finally:
            self.has_ended = True

    def cancel(self) -> None:
        self._cancelled.set()


def sensitivity(
    run: Run | int | str | os.PathLike[str],
    data_format: str = "Bfp4_b",
    *,
    of: str = "weights",
    progress: Callable[[int, int], object] | None = None,
) -> pd.DataFrame:
    """What each module would cost the model's output if it alone had a format, with all else in float32.

    Args:
        run: A run of the golden device, or its number, name or folder. It gives the model and the inputs.
        data_format: Such as `Bfp8_b` or `Bfp4_b`.
        of: `weights`, or the ops' `outputs`.
        progress: Called with the number of cells that are done, and the number of all.

    Returns:
        A row for each `module`, with its `layer` and `kind`, its leading `op` and number of `ops`, the
        simulated `rel_rms` and `pcc` of the model's output, and the `saved_bytes` against Float16_b.
        A language model or a classifier also has the `agreement` and `kl` of its answers.
    """
    found = SensitivityMap(require_run(run), data_format, of)
    found.compute(progress)
    return found.table
