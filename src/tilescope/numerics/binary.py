"""Elementwise add, subtract and multiply on the matrix unit. The first operand goes to the narrow side."""

from __future__ import annotations

import math

import numpy as np

from tilescope.numerics import bits as b
from tilescope.numerics.convert import pack_lanes
from tilescope.numerics.dest import PHASE_SHIFTS, Dest, Group, accumulate, noise
from tilescope.numerics.kernels import Floats, as_stacks, in_parallel, kernel, shares
from tilescope.numerics.lanes import LANES, Code, Stack, Value, Variable

OPERATIONS = ("add", "subtract", "multiply")
PASSES_PER_THREAD = 70_000
"""Less work than this does not pay for waking a thread."""


def _sum(first: Value, second: Value, mode: Dest, counter: Value) -> Value:
    """Both operands are aligned on an 11-bit grid, even for a Float32 dest."""
    top = b.exponent(first).max(b.exponent(second))
    terms = [b.signed(b.up(b.significand(x) >> 13, top - b.exponent(x)), x) for x in (first, second)]
    return accumulate(mode, None, [Group(terms[0] + terms[1], top)], counter)


def _product(first: Value, second: Value, mode: Dest, phases: Value, counter: Value) -> Value:
    """Dest is rounded after every phase, so even HiFi4 is not correctly rounded."""
    narrow, wide = b.significand(first) >> 13, b.significand(second) >> 13
    exponent = ((narrow > 0) & (wide > 0)).where(b.exponent(first) + b.exponent(second) - 127, 0)

    def group(phase: int) -> list[Group]:
        product = ((narrow >> 1) & 31 if phase & 1 else narrow >> 6) * (
            (wide & 15) << 3 if phase & 2 else wide >> 4
        )
        return [Group(b.signed(product, first ^ second), exponent - PHASE_SHIFTS[phase])]

    dest = Variable(accumulate(mode, None, group(0), counter))
    for phase in (1, 2, 3):
        with phases.code.when(phases > phase):
            dest.value = accumulate(mode, dest.value, group(phase), counter + phase)
    return dest.value


def _operand(code: Code, stack: Stack, z: Value, row: Value, col: Value) -> Value:
    loaded = Variable(code.constant(0))
    with code.either(stack.cols > 1) as (whole_row, one_column):
        with whole_row:
            loaded.value = stack.at(z, row, col).load(stack.cols - col)
        with one_column:
            loaded.value = stack.at(z, row).splat()
    return loaded.value


def _preview_product(first: Value, second: Value, phases: Value) -> Value:
    narrow = (phases > 1).where(first, b.truncated(first, 4))
    wide = (phases > 2).where(second, b.truncated(second, 6))
    # As on the device, zero times an infinite attention mask is zero.
    return (b.exponent(first).min(b.exponent(second)) > 0).where(narrow.real * wide.real, 0)


def _elementwise(
    code: Code, in0: Stack, in1: Stack, out: Stack, *numbers: Value, multiply: bool, mode: Dest, preview: bool
) -> None:
    phases, negate, seed = numbers
    with code.loop(out.depth) as z, code.loop(out.rows) as row, code.loop(out.cols, LANES) as col:
        first = _operand(code, in0, z, row, col)
        second = _operand(code, in1, z, row, col) ^ (negate.to_lanes() << 31)
        position = ((z * out.rows + row) * out.cols + col).to_lanes() + code.lane_numbers()
        counter = noise(noise(seed.to_lanes()) + position)
        if preview:
            value = _preview_product(first, second, phases) if multiply else first.real + second.real
            result = pack_lanes(value.bits, mode.data_format)
        elif multiply:
            result = _product(first, second, mode, phases, counter)
        else:
            result = _sum(first, second, mode, counter)
        out.at(z, row, col).store(result, out.cols - col)


def combine(
    operation: str, in0: Floats, in1: Floats, mode: Dest, phases: int, *, seed: int = 0, preview: bool = False
) -> Floats:
    """The contents of dest. Operands broadcast as in NumPy. Only a multiply heeds the fidelity.

    The preview computes in float32 on the operand bits that the fidelity uses, and rounds once.
    """
    outer, first, second = as_stacks(in0, in1)
    (_, rows, cols), (_, other_rows, other_cols) = first.shape, second.shape
    rows, cols = other_rows if rows == 1 else rows, other_cols if cols == 1 else cols
    out = np.empty((math.prod(outer), rows, cols), np.float32)
    multiply = operation == "multiply"
    run = kernel(_elementwise, multiply=multiply, mode=mode, preview=preview)
    numbers = phases, operation == "subtract", seed

    def work(share: slice) -> None:
        run(
            tuple(each[:, share] if each.shape[1] == rows else each for each in (first, second, out)), numbers
        )

    # Stochastic rounding counts places from the start of the array, so it stays on one thread.
    most = 0 if preview or mode.stochastic else out.size * (phases if multiply else 1) // PASSES_PER_THREAD
    if most > 1:
        in_parallel(work, shares(rows, 1, most))
    else:
        run((first, second, out), numbers)
    return out.reshape(*outer, rows, cols)
