"""How far a device tensor is from its reference.

PCC alone is blind to scale, and the toolchains' versions of it give 1 to a constant or all-NaN output and
hide stray infinities. Here those score 0 or are counted, and relative RMS error and gain stand beside it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tilescope.chips.formats import TILE
from tilescope.numerics import bits as b
from tilescope.numerics.kernels import Floats, as_stack, kernel
from tilescope.numerics.lanes import DOUBLES, FLOATS, LANES, Code, Stack, Value, Variable

MASK_LEVELS = (-9e3, -9e7, -1e30)
"""Exporters mask attention with -1e4, -65504, -1e9, the lowest float32 or -inf."""
MASK_GAP = 8
"""Values are taken for a mask only if everything else is this many times smaller."""


@dataclass(frozen=True)
class Errors:
    """Figures over the finite values that are not part of an attention mask."""

    pcc: float | None
    """Pearson's r. 0 for a constant or wholly non-finite output; None if the reference is constant."""
    rel_rms: float
    """RMS of the error over RMS of the reference."""
    gain: float | None
    """Slope of the device's values against the reference's. None if the reference is all zero."""
    non_finite: int
    """Places where either tensor is NaN or infinite."""
    masked: int
    """Places left out because both tensors hold an attention mask there."""
    tile_energy: NDArray[np.float64] = field(repr=False, compare=False)
    """Sums of squares of the error, then of the reference, by tile row and column, over all outer axes."""

    def meets(self, min_pcc: float) -> bool:
        """Where there is no PCC, the bound is the relative error that would give `min_pcc`."""
        if self.non_finite:
            return False
        if self.pcc is None:
            return self.rel_rms <= math.sqrt(max(0.0, 1 - max(min_pcc, 0.0) ** 2))
        return self.pcc >= min_pcc


def _sums(code: Code, device: Stack, reference: Stack, tiles: Stack, out: Stack, level: Value) -> None:
    """`tiles` and `out` hold float64, two words each."""
    threshold = level.to_lanes().real
    zero = code.constant(0, DOUBLES)
    reference_sum, error_sum, product_sum = (Variable(zero) for _ in range(3))
    left_out, masks = Variable(code.constant(0)), Variable(code.constant(0))
    lows, highs = ([Variable(code.constant(s * math.inf, FLOATS)) for _ in range(2)] for s in (1, -1))

    with (
        code.loop(device.depth) as z,
        code.loop(device.rows, TILE) as top,
        code.loop(device.cols, TILE) as at,
    ):
        error_squares, reference_squares, broken = Variable(zero), Variable(zero), Variable(code.constant(0))
        width = (device.cols - at).min(TILE)
        with code.loop((device.rows - top).min(TILE)) as row, code.loop(width, LANES) as col:
            places = [stack.at(z, top + row, at + col) for stack in (device, reference)]
            (places[1] + 2 * TILE).prefetch()
            got, wanted = (place.load(width - col).real for place in places)
            inside = code.first(width - col)
            mask = (wanted <= threshold) & (got <= MASK_LEVELS[0])
            finite = (got.bits & b.MAGNITUDE).max(wanted.bits & b.MAGNITUDE) < b.INFINITY
            counted = inside & finite & ~mask
            masks.value = mask.where(masks.value + 1, masks.value)
            broken.value = (finite | mask).where(broken.value, broken.value + 1)
            for low, high, value in zip(lows, highs, (got, wanted), strict=True):
                low.value = counted.where(low.value.min(value), low.value)
                high.value = counted.where(high.value.max(value), high.value)
            true = counted.where(wanted, 0).convert("fpext", DOUBLES)
            error = counted.where(got, 0).convert("fpext", DOUBLES) - true
            reference_sum.value += true
            error_sum.value += error
            product_sum.value = true.times_plus(error, product_sum.value)
            error_squares.value = error.times_plus(error, error_squares.value)
            reference_squares.value = true.times_plus(true, reference_squares.value)
        left_out.value += broken.value
        faults = broken.value.across("add").convert("sitofp", DOUBLES.element)
        for plane, total in enumerate((error_squares.value.total(), reference_squares.value.total(), faults)):
            place = tiles.at(plane, top >> 5, at >> 4)
            place.store(place.load_scalar(DOUBLES.element) + total)

    results = [each.value.total() for each in (reference_sum, error_sum, product_sum)]
    results += [each.value.across("add").convert("sitofp", DOUBLES.element) for each in (left_out, masks)]
    for extremes, operation in ((lows, "fmin"), (highs, "fmax")):
        results += [each.value.across(operation).convert("fpext", DOUBLES.element) for each in extremes]
    for index, result in enumerate(results):
        out.at(0, 0, 2 * index).store(result)


_LEVEL_BITS = [int(np.float32(level).view(np.int32)) for level in (*MASK_LEVELS, math.nan)]


def measure(device: Floats, reference: Floats) -> Errors:
    """Compare two float32 arrays of one shape."""
    stacks = as_stack(device), as_stack(reference)
    rows, cols = stacks[0].shape[1:]
    out = np.empty((1, 1, 9))
    for level, level_bits in zip((*MASK_LEVELS, None), _LEVEL_BITS, strict=True):
        tiles = np.zeros((3, -(-rows // TILE), -(-cols // TILE)))
        kernel(_sums)((*stacks, tiles.view(np.float32), out.view(np.float32)), (level_bits,))
        true_sum, error_sum, product, broken, masks, low, true_low, high, true_high = out.ravel().tolist()
        count = device.size - broken - masks
        # With nothing to stand out from, only the very lowest values are surely a mask.
        largest = max(-true_low, true_high) if count else 1e20
        if not masks or level is None or largest * MASK_GAP < -level:
            break
    error_squares, true_squares, _ = tiles.sum(axis=(1, 2)).tolist()
    if broken:
        tiles[0][tiles[2] > 0] = math.inf
    if not count:
        pcc, rel_rms = (0.0, math.inf) if broken else (None, 0.0)
        return Errors(pcc, rel_rms, None, int(broken), int(masks), tiles[:2])

    true_spread = true_squares - true_sum * true_sum / count
    shared = product - true_sum * error_sum / count
    spread = true_spread + 2 * shared + (error_squares - error_sum * error_sum / count)
    if true_low == true_high or true_spread <= 0:
        pcc = None
    elif low == high or spread <= 0:
        pcc = 0.0
    else:
        pcc = max(-1.0, min(1.0, (true_spread + shared) / math.sqrt(true_spread * spread)))
    if true_squares:
        rel_rms, gain = math.sqrt(error_squares / true_squares), 1 + product / true_squares
    else:
        rel_rms, gain = math.inf if error_squares else 0.0, None
    return Errors(pcc, rel_rms, gain, int(broken), int(masks), tiles[:2])
