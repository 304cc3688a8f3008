"""Conversions between formats: the host's, the packer's and the unpacker's. They round differently."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tilescope.chips.formats import FORMATS
from tilescope.numerics import bits as b
from tilescope.numerics.kernels import Floats, as_stack, kernel
from tilescope.numerics.lanes import LANES, Code, Stack, Value

FLOAT_FORMATS = ("Float32", "Float16_b", "Bfp8_b", "Bfp4_b", "Bfp2_b", "Float16", "Bfp8", "Bfp4", "Bfp2")


def _decoded(magnitude: Value, shared: Value, source: Value, data_format: str) -> Value:
    """A block-float value as the unpacker renormalises it. A zero loses its sign."""
    spec = FORMATS[data_format]
    bits = magnitude.to_float().bits + ((shared - (127 + spec.bits - 2)) << 23)
    smallest = (b.HALF_BIAS + 1 if spec.family == "A" else 1) << 23
    return ((magnitude > 0) & (bits >= smallest)).where(bits | (source & b.SIGN), 0)


def _host(bits: Value, data_format: str) -> Value:
    spec = FORMATS[data_format]
    if data_format == "Float16_b":
        nearest = b.rounded(bits, 7, 0x7FFF + ((bits >> 16) & 1))
        return ((bits & b.MAGNITUDE) > b.INFINITY).where(0x7FC00000, nearest)
    if spec.family == "A":
        bits = b.in_half_range(bits)
    if data_format == "Float16":
        return b.truncated(bits, 10)
    width, own = spec.bits - 1, b.exponent(bits)
    shared = own.across("smax")
    # What the alignment shifts out is lost before rounding, so it cannot break a tie.
    aligned, dropped = b.significand(bits) >> (shared - own).min(31), 24 - width
    nearest = (aligned + ((1 << dropped - 1) - 1) + ((aligned >> dropped) & 1)) >> dropped
    return _decoded(nearest.min((1 << width) - 1), shared, bits, data_format)


def _packer_rounded(bits: Value, fraction_bits: int) -> Value:
    magnitude = b.rounded((bits & b.MAGNITUDE).min(b.INFINITY), fraction_bits)
    return (magnitude >= 1 << 23).where(magnitude | (bits & b.SIGN), 0)


def pack_lanes(bits: Value, data_format: str, *, precise: bool = False) -> Value:
    spec = FORMATS[data_format]
    if data_format == "Float32":
        return bits
    if data_format == "Float16_b":
        return _packer_rounded(bits, 7)
    if data_format == "Float16":
        return b.truncated(b.in_half_range(bits), 10)
    bits = bits if precise else _packer_rounded(bits, 6)
    if spec.family == "A":
        bits = b.in_half_range(bits)
    own = b.exponent(bits)
    shared = own.across("smax")
    magnitude = b.up(b.significand(bits) >> 16, shared - own + 1).min(127)
    return _decoded(magnitude >> 8 - spec.bits, shared, bits, data_format)


_ROUTES: dict[str, Callable[[Value, str], Value]] = {
    "host": _host,
    "packer": pack_lanes,
    "precise": lambda bits, data_format: pack_lanes(bits, data_format, precise=True),
}


def _convert(code: Code, source: Stack, out: Stack, *, route: str, data_format: str) -> None:
    with code.loop(out.depth) as z, code.loop(out.rows) as row, code.loop(out.cols, LANES) as col:
        left = out.cols - col
        out.at(z, row, col).store(_ROUTES[route](source.at(z, row, col).load(left), data_format), left)


def _converted(x: Floats, route: str, data_format: str, *, in_place: bool = False) -> Floats:
    if data_format == "Float32":
        return x
    source = as_stack(x)
    out = source if in_place else np.empty(source.shape, np.float32)
    kernel(_convert, route=route, data_format=data_format)((source, out))
    return out.reshape(x.shape)


def from_host(x: Floats, data_format: str) -> Floats:
    """tt-metal's conversion of weights and inputs. It has no Float16, which is truncated as in Buda."""
    return _converted(x, "host", data_format)


def packed(dest: Floats, data_format: str, *, precise: bool = False, in_place: bool = False) -> Floats:
    """The packer's conversion of an op's result. `precise` is tt-metal's `bfp8_pack_precise`."""
    route = "precise" if precise and FORMATS[data_format].is_block_float else "packer"
    return _converted(dest, route, data_format, in_place=in_place)


def masked(x: Floats, fraction_bits: int) -> Floats:
    """Each value cut to its leading `fraction_bits`."""
    return np.asarray(x.view(np.int32) & np.int32(-(1 << 23 - fraction_bits))).view(np.float32)


def unpacked(x: Floats, data_format: str, dest_format: str) -> Floats:
    """An operand as the 19-bit source registers hold it: what does not fit is truncated."""
    family = FORMATS[data_format].family
    if dest_format == "Float16":
        return x if family == "A" else packed(x, "Float16")
    if dest_format == "Float32":
        return masked(x, 10) if data_format == "Float32" else x
    return masked(x, 7) if data_format == "Float32" or family == "A" else x


def l1_sum(old: Value, new: Value, data_format: str) -> Value:
    """What the packer leaves in a Float16_b or Float32 buffer when it adds to it."""

    def flushed(bits: Value) -> Value:
        return (b.exponent(bits) > 0).where(bits, 0)

    if data_format == "Float32":
        return (old.real + new.real).bits
    return flushed(_host((flushed(old).real + flushed(new).real).bits, data_format))


def _l1_add(code: Code, buffer: Stack, dest: Stack, *, data_format: str) -> None:
    with code.loop(dest.depth) as z, code.loop(dest.rows) as row, code.loop(dest.cols, LANES) as col:
        left, place = dest.cols - col, buffer.at(z, row, col)
        place.store(l1_sum(place.load(left), dest.at(z, row, col).load(left), data_format), left)


def add_in_l1(buffer: Floats, addend: Floats, data_format: str) -> None:
    """The packer's accumulation into a Float16_b or Float32 buffer. Both are stacks of that format."""
    kernel(_l1_add, data_format=data_format)((buffer, addend))
