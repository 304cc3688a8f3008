"""How far a device tensor is from its reference.

PCC alone is blind to scale, and the toolchains' versions of it give 1 to a constant or all-NaN output and
hide stray infinities. Here those score 0 or are counted, and where PCC says little the error is judged.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tilescope.chips.formats import TILE
from tilescope.numerics import bits as b
from tilescope.numerics.kernels import Floats, as_stack, kernel
from tilescope.numerics.lanes import DOUBLE, DOUBLES, FLOATS, LANES, Code, Stack, Value, Variable

Tiles = NDArray[np.float64]

MASK_LEVELS = (-9e3, -9e7, -1e30)
"""Exporters mask attention with -1e4, -65504, -1e9, the lowest float32 or -inf."""
MASK_GAP = 8
"""Values are taken for a mask only if everything else is this many times smaller."""
FEW_VALUES = 32
"""A straight line fits fewer values than this too easily, and any two exactly."""
LARGE_BLIND_ERROR = 0.1
"""A wrong scale or offset counts against the floor from here on. Low fidelity alone stays below it."""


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
    tile_energy: Tiles = field(repr=False, compare=False)
    """Sums of squares of the error, then of the reference, by tile row and column, over all outer axes."""

    count: int = field(default=FEW_VALUES, repr=False, compare=False)
    """How many values were compared."""
    blind_error: float = field(default=0.0, repr=False, compare=False)
    """The part of `rel_rms` that is a wrong scale or offset, which PCC cannot see."""

    @property
    def judged_pcc(self) -> float:
        """What is held to the floor: the PCC or, where that hides an error, the PCC of noise of that size."""
        if self.pcc is None or self.count <= 2:
            return pcc_of_noise(self.rel_rms)
        if self.count < FEW_VALUES:
            return min(self.pcc, pcc_of_noise(self.rel_rms))
        if self.blind_error > LARGE_BLIND_ERROR:
            return min(self.pcc, pcc_of_noise(self.blind_error))
        return self.pcc

    @property
    def is_judged_by_error(self) -> bool:
        return self.count <= 2 or self.judged_pcc != self.pcc

    def meets(self, min_pcc: float) -> bool:
        return self.judged_pcc >= min_pcc and not self.non_finite

    def is_near(self, min_pcc: float) -> bool:
        return self.rel_rms <= allowed_rel_rms(min_pcc) and not self.non_finite


def allowed_rel_rms(min_pcc: float) -> float:
    """The relative error that gives values about zero a PCC of `min_pcc`."""
    return math.sqrt(max(0.0, 1 - max(min_pcc, 0.0) ** 2))


def pcc_of_noise(rel_rms: float) -> float:
    """The inverse of `allowed_rel_rms`. It goes on falling, to -1, for errors larger than the values."""
    return math.sqrt(1 - rel_rms**2) if rel_rms <= 1 else max(1 - rel_rms, -1.0)


@contextlib.contextmanager
def _each_tile(code: Code, stack: Stack) -> Iterator[tuple[Value, Value, Value]]:
    with code.loop(stack.depth) as z, code.loop(stack.rows, TILE) as top, code.loop(stack.cols, TILE) as left:
        yield z, top, left


@contextlib.contextmanager
def _each_vector(
    device: Stack, reference: Stack, z: Value, top: Value, left: Value
) -> Iterator[tuple[Value, Value, Value]]:
    """The device's and the reference's values in one tile, and how many of the lanes hold one."""
    code, width = z.code, (device.cols - left).min(TILE)
    with code.loop((device.rows - top).min(TILE)) as row, code.loop(width, LANES) as col:
        # The reference is rarely in any cache. Fetch the next row of tiles in the order of memory.
        reference.at(z, top + TILE, left * TILE + row * width + col).prefetch()
        got, wanted = (
            each.at(z, top + row, left + col).load(width - col).real for each in (device, reference)
        )
        yield got, wanted, width - col


def _add_to_tile(tiles: Stack, top: Value, left: Value, totals: Sequence[Value]) -> None:
    for plane, total in enumerate(totals):
        place = tiles.at(plane, top >> 5, left >> 4)
        place.store(place.load_scalar(DOUBLE) + total)


def _plain_sums(code: Code, device: Stack, reference: Stack, tiles: Stack, out: Stack) -> None:
    """The quick pass: float32 within a tile, and nothing left out. `tiles` and `out` hold float64."""
    totals = [Variable(code.constant(0, DOUBLES)) for _ in range(5)]
    lowest = Variable(code.constant(0, FLOATS))
    with _each_tile(code, device) as (z, top, left):
        sums = [Variable(code.constant(0, FLOATS)) for _ in totals]
        with _each_vector(device, reference, z, top, left) as (got, wanted, _):
            _add_moments(sums, wanted, got - wanted)
            lowest.value = lowest.value.min(wanted)
        wide = [each.value.convert("fpext", DOUBLES) for each in sums]
        _add_to_tile(tiles, top, left, [each.total() for each in wide[:2]])
        for total, each in zip(totals, wide, strict=True):
            total.value += each
    results = [*(each.value.total() for each in totals), lowest.value.across("fmin").convert("fpext", DOUBLE)]
    for index, result in enumerate(results):
        out.at(0, 0, 2 * index).store(result)


def _add_moments(sums: Sequence[Variable], true: Value, error: Value) -> None:
    for total, (first, second) in zip(sums, ((error, error), (true, true), (true, error)), strict=False):
        total.value = first.times_plus(second, total.value)
    sums[3].value += error
    sums[4].value += true


def _careful_sums(
    code: Code, device: Stack, reference: Stack, tiles: Stack, out: Stack, level: Value
) -> None:
    """All in float64, leaving out masks and non-finite values."""
    totals = [Variable(code.constant(0, DOUBLES)) for _ in range(7)]
    lows, highs = ([Variable(code.constant(s * math.inf, FLOATS)) for _ in range(2)] for s in (1, -1))
    with _each_tile(code, device) as (z, top, left):
        sums = [Variable(code.constant(0, DOUBLES)) for _ in range(5)]
        broken, masks = Variable(code.constant(0)), Variable(code.constant(0))
        with _each_vector(device, reference, z, top, left) as (got, wanted, count):
            mask = (wanted <= level.to_lanes().real) & (got <= MASK_LEVELS[0])
            finite = (got.bits & b.MAGNITUDE).max(wanted.bits & b.MAGNITUDE) < b.INFINITY
            counted = code.first(count) & finite & ~mask
            masks.value = mask.where(masks.value + 1, masks.value)
            broken.value = (finite | mask).where(broken.value, broken.value + 1)
            for low, high, value in zip(lows, highs, (got, wanted), strict=True):
                low.value = counted.where(low.value.min(value), low.value)
                high.value = counted.where(high.value.max(value), high.value)
            got, wanted = (counted.where(each, 0).convert("fpext", DOUBLES) for each in (got, wanted))
            _add_moments(sums, wanted, got - wanted)
        wide = [each.value for each in sums] + [
            each.value.convert("sitofp", DOUBLES) for each in (broken, masks)
        ]
        faulty = broken.value.across("smax") > 0
        _add_to_tile(tiles, top, left, [faulty.where(math.inf, wide[0].total()), wide[1].total()])
        for total, each in zip(totals, wide, strict=True):
            total.value += each
    results = [each.value.total() for each in totals]
    for extremes, operation in ((lows, "fmin"), (highs, "fmax")):
        results += [each.value.across(operation).convert("fpext", DOUBLE) for each in extremes]
    for index, result in enumerate(results):
        out.at(0, 0, 2 * index).store(result)


def _spreads(moments: Sequence[float], count: float) -> tuple[float, float, float]:
    """Sums of squares about the mean, of the device's values and the reference's, and of their products."""
    error_squares, true_squares, product, error_sum, true_sum = moments
    true_spread = true_squares - true_sum * true_sum / count
    shared = product - true_sum * error_sum / count
    error_spread = error_squares - error_sum * error_sum / count
    return true_spread + 2 * shared + error_spread, true_spread, true_spread + shared


def _correlation(spread: float, true_spread: float, joint: float) -> float:
    return max(-1.0, min(1.0, joint / math.sqrt(true_spread) / math.sqrt(spread)))


def _blind_error(moments: Sequence[float], count: float) -> float:
    """The part of the error that the best straight line through the reference explains."""
    _, true_squares, _, error_sum, _ = moments
    _, true_spread, joint = _spreads(moments, count)
    of_scale = (joint - true_spread) ** 2 / true_spread if true_spread > 0 else 0.0
    return math.sqrt((of_scale + error_sum**2 / count) / true_squares)


def _sums(
    emit: Callable[..., None], stacks: tuple[Floats, Floats], *numbers: int
) -> tuple[list[float], Tiles]:
    _, rows, cols = stacks[0].shape
    tiles, out = np.zeros((2, -(-rows // TILE), -(-cols // TILE))), np.zeros((1, 1, 11))
    kernel(emit)((*stacks, tiles.view(np.float32), out.view(np.float32)), numbers)
    return out.tolist()[0][0], tiles


def measure(device: Floats, reference: Floats) -> Errors:
    """Compare two float32 arrays of one shape."""
    stacks = as_stack(device), as_stack(reference)
    sums, tiles = _sums(_plain_sums, stacks)
    error_squares, true_squares, product, _, _, lowest = sums[:6]
    spreads = _spreads(sums[:5], device.size or 1)
    # float32 will do unless squares underflow or overflow, or the spread is lost beside the mean.
    in_range = 1e-12 * device.size < true_squares and error_squares + true_squares < math.inf
    if in_range and lowest > MASK_LEVELS[0] and min(spreads[:2]) > (true_squares + error_squares) / 64:
        rel_rms, gain = math.sqrt(error_squares / true_squares), 1 + product / true_squares
        blind_error = _blind_error(sums[:5], device.size)
        return Errors(_correlation(*spreads), rel_rms, gain, 0, 0, tiles, device.size, blind_error)
    return _measure_carefully(stacks)


def _measure_carefully(stacks: tuple[Floats, Floats]) -> Errors:
    for level in (*MASK_LEVELS, math.nan):
        sums, tiles = _sums(_careful_sums, stacks, int(np.float32(level).view(np.int32)))
        broken, masks, low, true_low, high, true_high = sums[5:]
        count = stacks[0].size - broken - masks
        # With nothing to stand out from, only the very lowest values are surely a mask.
        largest = max(-true_low, true_high) if count else 1e20
        if not masks or largest * MASK_GAP < -level:
            break
    rest = int(broken), int(masks), tiles, int(count)
    if not count:
        return Errors(0.0, math.inf, None, *rest) if broken else Errors(None, 0.0, None, *rest)
    spread, true_spread, joint = _spreads(sums[:5], count)
    if true_low == true_high or true_spread <= 0:
        pcc = None
    else:
        pcc = 0.0 if low == high or spread <= 0 else _correlation(spread, true_spread, joint)
    error_squares, true_squares, product = sums[:3]
    if not true_squares:
        return Errors(pcc, math.inf if error_squares else 0.0, None, *rest)
    rel_rms, gain = math.sqrt(error_squares / true_squares), 1 + product / true_squares
    return Errors(pcc, rel_rms, gain, *rest, _blind_error(sums[:5], count))
