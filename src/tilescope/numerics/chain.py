"""The matmul kernel: one chain of K tiles added to dest, in the order of the makers' kernel.

For each output: K tiles, then fidelity phases, then the two halves of a tile. Each pass aligns two groups of
eight products to their largest exponent and adds both to dest.

The float form lets the CPU's adder do the aligning. A sum that starts at 1.5 * 2^23 units is rounded to a
whole unit by every addition, so a product costs one multiply-add. It is wrong near underflow and overflow,
and says which rows came near. The integer form is right everywhere, and about ten times slower.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tilescope.chips.formats import TILE
from tilescope.numerics import bits as b
from tilescope.numerics.convert import l1_sum
from tilescope.numerics.dest import Dest, Group, accumulate, noise
from tilescope.numerics.kernels import Floats, kernel
from tilescope.numerics.lanes import INT, LANES, SHORT_PAIRS, Code, Pointer, Stack, Value, Variable
from tilescope.numerics.machine_code import HAS_AVX512

# A block of in0 (160 KiB once sliced) stays in the L2 cache, and a panel of in1 (20 KiB) in L1.
BLOCK_ROWS, BLOCK_K = 128, 128
IN0_PLANE, IN1_PLANE = BLOCK_ROWS * BLOCK_K, BLOCK_K * LANES
ROWS_AT_ONCE = 4 if HAS_AVX512 else 2
"""Enough independent sums to hide the latency of a multiply-add, and few enough to stay in registers."""

ZERO_EXPONENT = -1000
EMPTY_GROUP = 32
"""In the float form, the exponent of a group of zeros: below any other, but clear of denormals."""
LEAST_GROUP, MOST_PRODUCT = EMPTY_GROUP + 24, 200
"""Exponents between which no step of the float form comes near the ends of float32."""
TINY, LARGE, HUGE = 16, 150, 240
"""An operand below TINY counts as zero, which is right unless it meets one above LARGE."""
START = 1.5 * 2**23
TIES_AWAY = 1 + 2**-14
"""Too small to move a 12-bit product to another unit, but it breaks a tie outwards."""


class _Operand:
    """Splits values into the slices that the multiplier takes, and notes the exponents it meets."""

    def __init__(self, code: Code, words: int, *, is_in0: bool, integer: bool):
        self.slices, self.exponents = code.scratch(2 * words), code.scratch(words // 2)
        self.words, self.is_in0, self.integer = words, is_in0, integer
        self.least, self.most = Variable(code.constant(255)), Variable(code.constant(0))

    def put(self, first: Value, second: Value, at: Value, apart: int, exponents_at: Value) -> None:
        """Take values 16 apart along K. Their exponents share a word, which halves the search for maxima."""
        low, high = self._slice(first, self.slices + at), self._slice(second, self.slices + at + apart)
        (self.exponents + exponents_at).store((low & 0xFFFF) | (high << 16))

    def _slice(self, bits: Value, place: Pointer) -> Value:
        exponent = b.exponent(bits)
        present = exponent > 0
        self.least.value = self.least.value.min(present.where(exponent, 255))
        self.most.value = self.most.value.max(exponent)
        if self.integer:
            s = b.significand(bits) >> 13
            parts = (s >> 4, (s & 15) << 3) if self.is_in0 else (s >> 6, (s >> 1) & 31)
            high, low = (b.signed(part, bits) for part in parts)
        else:
            bits = (exponent >= TINY).where(bits, 0)
            high_bits, all_bits = (6, 10) if self.is_in0 else (4, 9)
            high = b.truncated(bits, high_bits).real
            # Scaled up to the size of the high slice, so that all phases share one starting value.
            low = (b.truncated(bits, all_bits).real - high) * 2 ** (high_bits + 1)
            if self.is_in0:
                high, low = high * TIES_AWAY, low * TIES_AWAY
        place.store(high)
        (place + self.words).store(low)
        return present.where(exponent - 127 if self.is_in0 else exponent, ZERO_EXPONENT)


def _out_of_range(in0: _Operand, in1: _Operand) -> Value:
    tiny0, tiny1 = (each.least.value.across("smin") < TINY for each in (in0, in1))
    most0, most1 = (each.most.value.across("smax") for each in (in0, in1))
    overflows = (most0.max(most1) > HUGE) | (most0 + most1 - 127 > MOST_PRODUCT)
    return overflows | (tiny0 & (most1 >= LARGE)) | (tiny1 & (most0 >= LARGE))


def _half(pair: Value, half: int) -> Value:
    return (pair.bits if half else pair.bits << 16) >> 16


def _add_to_bf16(dest: Value, sums: list[Value], starts: list[Value], scale: Value, unscale: Value) -> Value:
    """`accumulate` for a bf16 dest, again by adding to a large starting value."""
    start = (starts[0].bits.max(starts[1].bits).real * scale).max((dest & b.INFINITY).real * (START / 2**10))
    total = dest.real.times_plus(TIES_AWAY, start)
    for group_sum, group_start in zip(sums, starts, strict=True):
        # A quarter of the group's unit sends ties upwards; 2^-14 of the total's is the double rounding.
        term = group_start.times_plus(0.25 / START, group_sum - group_start)
        term = start.times_plus(unscale * (2**-14 / START), term)
        total = term.times_plus(scale, total)
    return b.rounded((total - start).bits, 7)


class _Tile:
    """Emits the passes of one K tile for a few rows and sixteen columns."""

    def __init__(self, in0: _Operand, in1: _Operand, row: Value, k: Value, rows: int, mode: Dest):
        self.code, self.mode, self.integer, self.rows = k.code, mode, in0.integer, range(rows)
        self.left, self.right = in0.slices + (row * BLOCK_K + k), in1.slices + k * LANES
        self.left_exponents = in0.exponents + (row * (BLOCK_K // 2) + (k >> 1))
        self.right_exponents = in1.exponents + k * (LANES // 2)
        self.largest: list[tuple[Value, ...]] = list(zip(*map(self._largest, (0, 1)), strict=True))

    def _exponents(self, row: int, k: Value | int) -> Value:
        left = (self.left_exponents + (row * BLOCK_K // 2 + k)).splat()
        return left.view(SHORT_PAIRS) + (self.right_exponents + k * LANES).load().view(SHORT_PAIRS)

    def _largest(self, group: int) -> list[Value]:
        """For each row, the largest product exponent of a group, in both halves of the tile."""
        # A zero Float16 operand counts as exponent 0 of its family, which a Float32 dest can tell from none.
        least = self.code.constant(97 if self.mode.half_operands else 2 * ZERO_EXPONENT, SHORT_PAIRS)
        largest = [Variable(least) for _ in self.rows]
        with self.code.loop(8) as k:
            for row, so_far in enumerate(largest):
                so_far.value = so_far.value.max(self._exponents(row, k + 8 * group))
        return [each.value for each in largest]

    def faintest(self, so_far: Value) -> Value:
        """The least exponent of any group, plus 500. That of an empty group wraps round to a large number."""
        for pairs in self.largest:
            for pair in pairs:
                so_far = so_far.call("umin", pair + 500)
        return so_far

    def _start(self, row: int, group: int, half: int) -> Value:
        pair = ((self.largest[row][group].max(EMPTY_GROUP) << 7) + (13 << 7 | 0x40)).bits
        return (pair & -0x10000 if half else pair << 16).real

    def _sums(self, phase: Value, half: int, starts: list[list[Value]]) -> list[list[Value]]:
        left, right = self.left + (phase >> 1) * IN0_PLANE, self.right + (phase & 1) * IN1_PLANE
        sums = [list(pair) for pair in starts]
        for step in range(16):
            group = step % 2
            k = 8 * group + step // 2
            weights = (right + (16 * half + k) * LANES).load()
            for row in self.rows:
                value = (left + (row * BLOCK_K + 16 * half + k)).splat()
                if self.integer:
                    product = value * weights
                    shift = _half(self.largest[row][group] - self._exponents(row, k), half)
                    sums[row][group] += b.signed(b.up(abs(product), shift), product)
                else:
                    sums[row][group] = value.real.times_plus(weights.real, sums[row][group])
        return sums

    def add(self, dests: list[Variable], phase: Value, half: int, counters: list[Value]) -> None:
        shift = ((phase & 1) * 5 + (phase >> 1) * 7).to_lanes()
        starts = [
            [self.code.constant(0) if self.integer else self._start(row, group, half) for group in (0, 1)]
            for row in self.rows
        ]
        for row, sums in enumerate(self._sums(phase, half, starts)):
            dest = dests[row]
            if not self.integer and self.mode == Dest("Float16_b"):
                scale, unscale = ((127 - shift) << 23).real, ((127 + shift) << 23).real
                dest.value = _add_to_bf16(dest.value, sums, starts[row], scale, unscale)
                continue
            groups = [
                Group(total.bits - start.bits, _half(largest, half) - shift)
                for total, start, largest in zip(sums, starts[row], self.largest[row], strict=True)
            ]
            dest.value = accumulate(self.mode, dest.value, groups, counters[row])


@contextlib.contextmanager
def _block(dests: list[Variable], is_added_in_l1: Value, mode: Dest) -> Iterator[None]:
    """A block that is added in L1 starts from an empty dest, and the packer adds it to the sum so far."""
    earlier = [dest.value for dest in dests]
    for dest in dests:
        dest.value = is_added_in_l1.where(0, dest.value)
    yield
    with is_added_in_l1.code.when(is_added_in_l1):
        for dest, so_far in zip(dests, earlier, strict=True):
            dest.value = l1_sum(so_far, dest.value, mode.data_format)


def _chain(
    code: Code, in0: Stack, in1: Stack, out: Stack, doubts: Stack, *numbers: Value, mode: Dest, integer: bool
) -> None:
    phases, resume, seed, first_z, first_col, first_k, block_k, l1_until = numbers
    rows = 1 if integer else ROWS_AT_ONCE
    left = _Operand(code, IN0_PLANE, is_in0=True, integer=integer)
    right = _Operand(code, IN1_PLANE, is_in0=False, integer=integer)
    # No block of the device's may straddle two of this kernel's.
    k_step = BLOCK_K // block_k * block_k
    with (
        code.loop(out.depth) as z,
        code.loop(out.rows, BLOCK_ROWS) as top,
        code.loop(in0.cols, k_step) as k0,
    ):
        height, length = (out.rows - top).min(BLOCK_ROWS), (in0.cols - k0).min(k_step)

        def real_row(row: Value) -> Value:
            """Rows past the end repeat the last one, and so store the same result again."""
            return top + row.min(height - 1)

        with code.loop((height + (rows - 1)) & -rows) as row, code.loop(length, TILE) as k:
            source = in0.at(z, real_row(row), k0 + k)
            halves = source.load(length - k), (source + LANES).load(length - k - LANES)
            left.put(*halves, row * BLOCK_K + k, LANES, (row * BLOCK_K + k) >> 1)

        with code.loop(out.cols, LANES) as col:
            width = out.cols - col
            with code.loop(length, TILE) as k, code.loop(16) as j:
                first, second = (
                    in1.at(z, k0 + at, col).load((at < length).where(width, 0)) for at in (k + j, k + j + 16)
                )
                right.put(first, second, (k + j) * LANES, 16 * LANES, ((k >> 1) + j) * LANES)

            with code.loop(height, rows) as row:
                places = [out.at(z, real_row(row + i), col) for i in range(rows)]
                for i in range(rows):  # The CPU does not foresee a walk down a column of the weights.
                    in1.at(z, k0 + row + i, col + 2 * LANES - 1).prefetch()
                dests = [Variable(code.constant(0)) for _ in places]
                with code.when((k0 + resume) > 0):
                    for dest, place in zip(dests, places, strict=True):
                        dest.value = place.load(width)
                columns = noise(noise((seed + first_z + z).to_lanes()) + (first_col + col).to_lanes())
                streams = [
                    noise(noise(columns + code.lane_numbers()) + real_row(row + i).to_lanes())
                    for i in range(rows)
                ]
                faintest = Variable(code.constant(-1, SHORT_PAIRS))
                with code.loop(length, block_k) as block:
                    is_added_in_l1 = (k0 + block > 0) & (k0 + block < l1_until)
                    with (
                        _block(dests, is_added_in_l1, mode),
                        code.loop((length - block).min(block_k), TILE) as k,
                    ):
                        tile = _Tile(left, right, row, block + k, rows, mode)
                        faintest.value = tile.faintest(faintest.value)
                        with code.loop(phases) as phase:
                            for half in (0, 1):
                                step = (first_k + k0 + block + k + 2 * phase + half).to_lanes()
                                tile.add(dests, phase, half, [stream + step for stream in streams])
                for dest, place in zip(dests, places, strict=True):
                    place.store(dest.value, width)
                if not integer:
                    with code.when(faintest.value.across("umin").convert("zext", INT) < LEAST_GROUP + 500):
                        for i in range(rows):
                            doubts.at(z, real_row(row + i)).store(code.constant(1, INT))
    if not integer:
        with code.when(_out_of_range(left, right)), code.loop(out.depth) as z, code.loop(out.rows) as row:
            doubts.at(z, row).store(code.constant(1, INT))


def run_chain(
    stacks: tuple[Floats, Floats, Floats],
    doubts: NDArray[np.int32],
    mode: Dest,
    numbers: tuple[int, ...],
    *,
    integer: bool,
    block_k: int = BLOCK_K,
    l1_until: int = 0,
) -> None:
    """Add in0 @ in1 to dest. `doubts` has a word for each row of dest, set if the row may be wrong.

    `numbers` are the phases, whether dest is to be continued, the seed, and the z, column and k at which
    these stacks begin in the whole matmul. K is cut into blocks of `block_k`, which is at most BLOCK_K.
    Those after the first that begin before `l1_until` are added in L1, in dest's format.
    """
    kernel(_chain, mode=mode, integer=integer)((*stacks, doubts), (*numbers, block_k, l1_until))
