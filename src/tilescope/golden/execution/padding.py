"""Which rows and columns of a tensor belong to padding.

Nothing in a lowered graph says which axis runs over tokens, and a size may equal their number by chance.
So the float32 graph is run again with other values in the padding, and what changes is padding.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tilescope.accuracy.scores import Real
from tilescope.golden.ir.graph import Array
from tilescope.numerics.metrics import MASK_LEVELS


class Padding(NamedTuple):
    other_inputs: Mapping[str, Array]
    """The graph's inputs, with other values in the padding."""
    real_places: Sequence[Array]
    """For each padded input, by text and place: False for padding."""


def real_part(reference: Array, repadded: Array, real_places: Sequence[Array]) -> Real | None:
    """None if all of the tensor is to be scored."""
    same = reference == repadded
    if same.all():
        return None
    depth, rows, cols = same.shape
    every_row, every_col = np.ones((depth, rows), bool), np.ones((depth, cols), bool)

    def is_like_an_input(kept: Array) -> bool:
        return any(int(kept.sum()) * real.size == int(real.sum()) * kept.size for real in real_places)

    if is_like_an_input(clean_rows := same.all(axis=2)):
        return Real(clean_rows, _unmasked_columns(reference, clean_rows, real_places, every_col))
    if is_like_an_input(clean_cols := same.all(axis=1)):
        return Real(every_row, clean_cols)
    # Attention scores have tokens along both axes. A value of padding may also stay the same by chance.
    counts = [same.sum(axis=axis) for axis in (2, 1)]
    real_rows, real_cols = (2 * each > each.max(axis=1, keepdims=True) for each in counts)
    if is_like_an_input(real_rows) and is_like_an_input(real_cols):
        return Real(real_rows, real_cols)
    # The model lets padding reach its real tokens, as one without a mask does. Only the shape can tell.
    by_shape = _along(every_row, real_places)
    return None if by_shape is None else Real(by_shape, every_col)


def _along(axis: Array, real_places: Sequence[Array]) -> Array | None:
    """An input's real places for each matrix, if the axis has their length."""
    depth, length = axis.shape
    fitting = (real for real in real_places if real.shape[1] == length and depth % len(real) == 0)
    return next((np.repeat(real, depth // len(real), axis=0) for real in fitting), None)


def _unmasked_columns(reference: Array, rows: Array, real_places: Sequence[Array], every_col: Array) -> Array:
    """Once attention is masked, the columns of padding no longer change: they hold the mask, or then zero."""
    if (cols := _along(every_col, real_places)) is None:
        return every_col
    values = reference[rows[:, :, None] & ~cols[:, None, :]]
    return cols if not values.any() or values.max() <= MASK_LEVELS[0] else every_col
