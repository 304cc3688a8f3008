"""The matrix unit's adder: two groups of products and dest go in, and dest comes out, rounded."""

from __future__ import annotations

from typing import NamedTuple

from tilescope.numerics import bits as b
from tilescope.numerics.lanes import Value

FRACTION_BITS = {"Float16_b": 7, "Float16": 10, "Float32": 23}
PHASE_SHIFTS = (0, 5, 7, 12)
"""How many bits below the product of the high slices each fidelity phase lies."""


class Dest(NamedTuple):
    """How the accumulator is set up. Each distinct one is a kernel of its own."""

    data_format: str = "Float16_b"
    half_operands: bool = False
    """Operands of the 5-bit family, with a Float32 dest."""
    wormhole_fault: bool = False
    """Wormhole normalises a Float32 total of -1 wrongly, to 2^27 times its size."""
    stochastic: bool = False

    @classmethod
    def of(
        cls, data_format: str, *, arch: str, half_operands: bool = False, stochastic: bool = False
    ) -> Dest:
        wide = data_format == "Float32"
        return cls(data_format, wide and half_operands, wide and arch != "blackhole", stochastic and not wide)

    @property
    def floor(self) -> int:
        """Exponents at or below this one are zero."""
        return b.HALF_BIAS if self.data_format == "Float16" else 0

    def __str__(self) -> str:
        return f"{self.data_format}{self.half_operands:d}{self.wormhole_fault:d}{self.stochastic:d}"


class Group(NamedTuple):
    """Worth `total * 2^(exponent - 137)`."""

    total: Value
    exponent: Value


def noise(counter: Value) -> Value:
    """Random bits that depend on the counter alone, and so not on threads or order (Wellons's lowbias32)."""
    mixed = (counter ^ ((counter >> 16) & 0xFFFF)) * 0x7FEB352D
    mixed = (mixed ^ ((mixed >> 15) & 0x1FFFF)) * (0x846CA68B - (1 << 32))
    return mixed ^ ((mixed >> 16) & 0xFFFF)


def accumulate(mode: Dest, dest: Value | None, groups: list[Group], counter: Value) -> Value:
    """The integer form, right for every input. `dest` is None where it is known to be zero."""
    wide = mode.data_format == "Float32"
    top = groups[0].exponent.max(mode.floor)
    for group in groups[1:]:
        top = top.max(group.exponent)
    if dest is not None:
        top = top.max(b.exponent(dest))

    def aligned(value: Value, exponent: Value) -> Value:
        # A 16-bit dest rounds each term a second time, to a grid 13 bits coarser.
        term = b.up(value, top - exponent)
        return term if wide else b.up(term, 13)

    terms = [aligned((exponent > mode.floor).where(total << 13, 0), exponent) for total, exponent in groups]
    if dest is not None:
        terms.append(b.signed(aligned(b.significand(dest), b.exponent(dest)), dest))
    total = sum(terms[1:], terms[0])
    magnitude = abs(total)
    if wide:
        if mode.wormhole_fault:
            magnitude = total.equals(-1).where(1 << 27, magnitude)
        # An extra low bit turns the conversion's ties-to-even into ties away from zero.
        doubled = magnitude + magnitude
        bits, scale = (magnitude >= 1 << 24).where(doubled + 1, doubled).to_float().bits, top - 151
    else:
        kept = FRACTION_BITS[mode.data_format]
        carry = noise(counter) & (1 << 23 - kept) - 1 if mode.stochastic else None
        bits, scale = b.rounded(magnitude.to_float().bits, kept, carry), top - 137
    exponent = (bits >> 23) + scale
    ceiling, largest = (b.HALF_BIAS + 31, b.HALF_LARGEST) if mode.floor else (254, b.INFINITY)
    bits = (exponent > ceiling).where(largest, bits + (scale << 23)) | (total & b.SIGN)
    return ((magnitude > 0) & (exponent > mode.floor)).where(bits, 0)
