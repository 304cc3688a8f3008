"""Steps on float32 bit patterns that several kernels share.

Every format is carried as the float32 of its decoded value, and exponents are float32's biased ones, also in
the 5-bit family, whose exponent 0 is float32's 112.
"""

from __future__ import annotations

from tilescope.numerics.lanes import Operand, Value

SIGN = -(1 << 31)
MAGNITUDE = 0x7FFFFFFF
INFINITY = 0x7F800000
HALF_BIAS = 112
HALF_LARGEST = 0x47FFE000
"""131008: the device's Float16 has no infinity, so its top exponent is an ordinary one."""


def exponent(bits: Value) -> Value:
    return (bits >> 23) & 0xFF


def significand(bits: Value) -> Value:
    """24 bits with the hidden one; 0 for zeros and denormals."""
    return (exponent(bits) > 0).where((bits & 0x7FFFFF) | 0x800000, 0)


def up(value: Value, shift: Value | int) -> Value:
    """A right shift whose ties go towards +infinity, for a value under 2^30 and any shift from 0 up."""
    if isinstance(shift, int):
        return (value + (1 << shift >> 1)) >> shift
    return (((value + value) >> shift.min(31)) + 1) >> 1


def signed(magnitude: Value, bits: Value) -> Value:
    """An integer with the sign of `bits`."""
    return (bits < 0).where(0 - magnitude, magnitude)


def truncated(bits: Value, fraction_bits: int) -> Value:
    return bits & -(1 << 23 - fraction_bits)


def rounded(bits: Value, fraction_bits: int, carry: Operand | None = None) -> Value:
    """To nearest with ties away from zero, unless another `carry` is added below the last kept bit."""
    return truncated(bits + (1 << 22 - fraction_bits if carry is None else carry), fraction_bits)


def in_half_range(bits: Value) -> Value:
    """Saturate and flush as a 5-bit exponent does."""
    magnitude = (bits & MAGNITUDE).min(HALF_LARGEST | 0x1FFF)
    return (exponent(bits) > HALF_BIAS).where(magnitude | (bits & SIGN), 0)
