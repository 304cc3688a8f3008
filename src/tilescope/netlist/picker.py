"""The constant of a sparse matmul: a matrix that picks one row of the activations for each row of output."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilescope.chips.formats import TILE

Indices = NDArray[np.int64]
NOTHING = -1
"""In place of a row to pick: the output row is zero."""


class Tiles(NamedTuple):
    """The tiles of a picker that hold a value, row by row."""

    rows: Indices
    cols: Indices
    contents: Indices
    """Tiles with equal values share a number. 0 is the tile of zeros."""


class Picker:
    """Equal pickers are equal keys, so that like ops share what is worked out from them."""

    def __init__(self, sources: Indices, inner: int, scales: NDArray[np.float32] | None = None) -> None:
        """`sources` has a line for each tap, and in it the row to pick, of `inner`, for each output row.

        The taps are stacked, each padded to whole tiles. `scales` multiplies each output row, instead of 1.
        """
        lines = np.atleast_2d(sources)
        padding = (0, 0), (0, -lines.shape[1] % TILE)
        self.taps = len(lines)
        self.rows = lines.shape[1] if self.taps == 1 else self.taps * (lines.shape[1] + padding[1][1])
        self.sources: Indices = np.pad(lines, padding, constant_values=NOTHING).ravel().astype(np.int64)
        self.scales = None if scales is None else np.pad(np.atleast_2d(scales), padding).ravel()
        self.row_tiles, self.inner_tiles = len(self.sources) // TILE, math.ceil(inner / TILE)
        content = self.sources.tobytes() + (b"" if self.scales is None else self.scales.tobytes())
        self._token = f"{lines.shape} of {inner}, {hashlib.blake2b(content, digest_size=12).hexdigest()}"

    def __repr__(self) -> str:
        return f"Picker({self._token})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Picker) and other._token == self._token

    def __hash__(self) -> int:
        return hash(self._token)

    @cached_property
    def tiles(self) -> Tiles:
        """If the first row of tiles is empty, PyBuda lists a tile of zeros there, and so does this."""
        rows = np.flatnonzero(self.sources != NOTHING)
        if not len(rows):
            return Tiles(*np.zeros((3, 1), np.int64))
        cols = self.sources[rows]
        places, tile_of = np.unique(rows // TILE * self.inner_tiles + cols // TILE, return_inverse=True)
        # A tile has at most one value in each row, so its contents are each row's column and scale.
        codes = cols % TILE + 1
        if self.scales is not None:
            codes += np.unique(self.scales[rows], return_inverse=True)[1] * TILE
        by_row = np.zeros((len(places), TILE), np.int32)
        by_row[tile_of, rows % TILE] = codes
        numbers: dict[bytes, int] = {}
        contents = np.array([numbers.setdefault(tile.tobytes(), len(numbers) + 1) for tile in by_row])
        if rows[0] >= TILE:
            places, contents = np.r_[cols[0] // TILE, places], np.r_[0, contents]
        return Tiles(places // self.inner_tiles, places % self.inner_tiles, contents)

    @cached_property
    def distinct_tiles(self) -> int:
        """With the tile of zeros, which is always stored."""
        return int(self.tiles.contents.max()) + 1


class WindowAxis(NamedTuple):
    """How a convolution's or a pooling's window slides along one axis of an image."""

    size: int
    out_size: int
    kernel: int
    stride: int = 1
    pad_before: int = 0
    """Negative if the first window starts inside the image."""
    dilation: int = 1
    spacing: int = 1
    """Above 1, the image is taken to have zeros between its pixels, as in a transposed convolution."""

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def reads(self) -> Indices:
        """For each tap and each output position, the input position, or `NOTHING` in the padding."""
        taps, outputs = np.ogrid[: self.kernel, : self.out_size]
        positions, between = np.divmod(
            outputs * self.stride + taps * self.dilation - self.pad_before, self.spacing
        )
        return np.where((positions >= 0) & (positions < self.size) & (between == 0), positions, NOTHING)


def window_sources(reads: Sequence[Indices], sizes: Sequence[int]) -> Indices:
    """From each axis's `reads`, the pixel that each tap of the whole window reads for each output pixel."""
    sources = np.zeros((1, 1), np.int64)
    for along_axis, size in zip(reads, sizes, strict=True):
        outer, inner = sources[:, None, :, None], along_axis[None, :, None, :]
        combined = np.where((outer == NOTHING) | (inner == NOTHING), NOTHING, outer * size + inner)
        sources = combined.reshape(len(sources) * len(along_axis), -1)
    return sources


def window_picker(axes: Sequence[WindowAxis]) -> Picker:
    return _window_picker(tuple(axes))


@lru_cache(maxsize=128)
def _window_picker(axes: tuple[WindowAxis, ...]) -> Picker:
    sizes = [axis.size for axis in axes]
    return Picker(window_sources([axis.reads() for axis in axes], sizes), math.prod(sizes))
