"""Layouts are compared at some of their indices. Whole arrays, moved by NumPy, say whether that is right."""

import math

import numpy as np
import pytest

from tilescope.golden.ir.evaluate import rearrange
from tilescope.golden.lowering.layouts import Layout, _candidates, as_matrices, find_tms, without_repeats


def shuffled(random, *, repeats):
    sizes = [*random.choice([1, 2, 3], 2), *random.choice([1, 5, 32, 32, 32], 2)]
    random.shuffle(sizes)

    def grouped(sizes):
        first, second = sorted(random.integers(len(sizes) + 1, size=2))
        return [int(math.prod(part)) for part in (sizes[:first], sizes[first:second], sizes[second:])]

    layout = Layout(tuple(grouped(sizes))).reshape(list(map(int, sizes)))
    if repeats:
        layout = layout.expand([2, *(3 if size == 1 else size for size in layout.shape)])
    layout = layout.permute(random.permutation(len(layout.shape)).tolist())
    return layout.reshape(grouped(layout.shape))


def numbered(layout):
    return np.arange(math.prod(layout.stored)).reshape(layout.stored)


@pytest.mark.parametrize("seed", range(4))
def test_tms_are_found_exactly_where_they_move_every_value_alike(seed):
    random, found = np.random.default_rng(seed), 0
    for layout in (shuffled(random, repeats=False) for _ in range(150)):
        stored = numbered(layout)
        candidates = _candidates(layout.stored, as_matrices(layout.shape))
        alike = (tms for tms in candidates if np.array_equal(rearrange(stored, tms), layout.apply(stored)))

        assert find_tms(layout) == next(alike, None), layout
        found += bool(find_tms(layout))
    assert found > 0


@pytest.mark.parametrize("seed", range(4))
def test_exactly_the_axes_that_repeat_are_cropped(seed):
    random = np.random.default_rng(seed)
    for layout in (shuffled(random, repeats=True) for _ in range(100)):
        whole = layout.apply(numbered(layout))
        expected = [1 if (whole == whole.take([0], axis)).all() else whole.shape[axis] for axis in range(3)]

        assert list(without_repeats(layout).shape) == expected, layout
