"""accuracy.json, as the golden device writes it. Apart from its reader, so that a compile loads no pandas."""

from __future__ import annotations

import base64
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

FILE_NAME = "accuracy.json"
MARK, VERSION = "tilescope_accuracy", 1
METRICS = ("pcc", "rel_rms", "gain", "non_finite")


class Footprint(NamedTuple):
    """Where an op lies, which says what core makes each of its tiles."""

    epoch: int
    x: int
    y: int
    grid_rows: int
    grid_cols: int
    """How the output is divided. A transposed op covers as many rows of cores as it has columns here."""
    transposed: bool
    slice_rows: int
    slice_cols: int
    """T-streaming cuts the output into these slices, and the grid divides each."""
    block_rows: int
    block_cols: int
    """The tiles that one core makes of one slice, padding included."""


def plain(number: float | None) -> float | None:
    """JSON has no infinity."""
    return number if number is not None and math.isfinite(number) else None


def encode_tiles(energy: NDArray[np.float64]) -> dict[str, Any]:
    """Sums of squares by tile, of the error and then of the reference."""
    return {
        "tiles": energy.shape[1:],
        "energy": base64.b64encode(np.asarray(energy, "<f8", "C").data).decode(),
    }


def decode_tiles(row: dict[str, Any]) -> NDArray[np.float64]:
    return np.frombuffer(base64.b64decode(row["energy"]), "<f8").reshape(2, *row["tiles"])
