"""The public arithmetic: float32 arrays in and out, with every argument checked."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from tilescope.chips.formats import FORMATS
from tilescope.errors import InputError
from tilescope.numerics.arguments import (
    Name,
    broadcast,
    chip,
    choice,
    dest_mode,
    float_format,
    floats,
    phase_count,
)
from tilescope.numerics.binary import OPERATIONS, combine
from tilescope.numerics.compute import VECTOR_OPERATIONS, ComputeCore
from tilescope.numerics.convert import from_host, packed
from tilescope.numerics.dest import Dest
from tilescope.numerics.kernels import Floats
from tilescope.numerics.matrix import Blocks, exact_matmul
from tilescope.numerics.metrics import Errors, measure
from tilescope.numerics.preview import preview_matmul
from tilescope.numerics.vector import FUNCTIONS, apply_function


def _own(result: Floats, source: Floats) -> Floats:
    return result.copy() if result is source else result


def quantize(x: ArrayLike, data_format: Name) -> Floats:
    """`x` as the host converts it to `data_format`. Block floats share an exponent along the last axis."""
    array = floats("x", x)
    return _own(from_host(array, float_format(data_format)), array)


def pack(dest: ArrayLike, data_format: Name, *, fp32_dest: bool = False, precise: bool = False) -> Floats:
    """`dest`, which is 32 bits wide if `fp32_dest`, as the packer converts it to `data_format`.

    `precise` is tt-metal's `bfp8_pack_precise`.
    """
    array, data_format = floats("dest", dest), float_format(data_format)
    spec = FORMATS[data_format]
    if precise and not fp32_dest and spec.is_block_float and spec.family == "B":
        array = packed(array, "Float16_b")
    return _own(packed(array, data_format, precise=precise), array)


def _blocks(tiles: int | None, spill_format: Name | None, l1_accumulate: bool, mode: Dest) -> Blocks | None:
    if tiles is None:
        if l1_accumulate or spill_format:
            raise InputError("l1_accumulate and spill_format act between K blocks. Give block_tiles too.")
        return None
    if not isinstance(tiles, int | np.integer) or tiles < 1:
        raise InputError(f"block_tiles is {tiles!r}. Give the tiles of 32 in each K block, from 1 up.")
    data_format = float_format(spill_format or mode.data_format)
    if l1_accumulate and data_format not in ("Float16_b", "Float32"):
        raise InputError(f"The packer cannot accumulate in {data_format}. Use Float16_b or Float32.")
    return Blocks(int(tiles), data_format, l1_accumulate)


def matmul(
    in0: ArrayLike,
    in1: ArrayLike,
    fidelity: Name = "HiFi4",
    fp32_dest: bool = False,
    arch: Name = "wormhole_b0",
    *,
    bias: ArrayLike | None = None,
    float16: bool = False,
    block_tiles: int | None = None,
    spill_format: Name | None = None,
    l1_accumulate: bool = False,
    stochastic_seed: int | None = None,
    preview: bool = False,
) -> Floats:
    """The contents of dest after `in0 @ in1`, with shapes as in `numpy.matmul`.

    Args:
        in0, in1: As the source registers hold them, so `quantize` them first: ten fraction bits are read.
        fidelity, fp32_dest, arch: The math fidelity, whether dest is 32 bits wide, and the chip.
        bias: A fused bias, as in `ttnn.linear`: one value for each column of in1.
        float16: The operands are of the 5-bit-exponent family.
        block_tiles: Cuts K into blocks of this many tiles. Without it, K is one chain.
        spill_format: The format in which the sum waits between blocks. By default dest's own.
        l1_accumulate: The packer adds each block to the waiting sum.
        stochastic_seed: Rounds a 16-bit dest at random, without the hardware's bias: an idealisation.
        preview: One float32 GEMM, which shows the fidelity and nothing else.
    """
    left, right = floats("in0", in0), floats("in1", in1)
    if not left.ndim or not right.ndim:
        raise InputError("matmul takes vectors or matrices, not single numbers. Use elementwise for those.")
    shapes = f"in0 has shape {left.shape} and in1 {right.shape}"
    dropped = (-2,) * (left.ndim == 1) + (-1,) * (right.ndim == 1)
    left, right = np.atleast_2d(left), right[:, None] if right.ndim == 1 else right
    if left.shape[-1] != right.shape[-2]:
        raise InputError(f"{shapes}, but in0 needs as many columns as in1 has rows. Is one transposed?")
    broadcast(left.shape[:-2], right.shape[:-2], "outer axes")
    phases, mode = phase_count(fidelity), dest_mode(fp32_dest, arch, half=float16, seed=stochastic_seed)
    blocks = _blocks(block_tiles, spill_format, l1_accumulate, mode)
    if l1_accumulate and chip(arch) == "grayskull":
        raise InputError("Grayskull cannot accumulate in L1. Use wormhole_b0 or blackhole.")
    if preview and (blocks or stochastic_seed is not None):
        raise InputError("The preview cannot show K blocks or stochastic rounding. Leave out preview=True.")
    if float16:
        left, right = packed(left, "Float16"), packed(right, "Float16")
    if bias is not None:
        row = floats("bias", bias).reshape(1, -1)
        if row.size != right.shape[-1]:
            raise InputError(
                f"bias has {row.size} values. Give {right.shape[-1]}, one for each column of in1."
            )
        if float16 or preview or stochastic_seed is not None:
            raise InputError(
                "A bias cannot go with float16, preview or stochastic_seed. Add it with elementwise."
            )
        whole = Blocks(left.shape[-1], mode.data_format)
        dest = ComputeCore(phases, fp32_dest, arch=chip(arch)).linear(left, right, row, blocks or whole)
    elif preview:
        dest = packed(preview_matmul(left, right, phases), mode.data_format)
    else:
        dest = exact_matmul(left, right, mode, phases, blocks, seed=int(stochastic_seed or 0))
    return dest.squeeze(dropped)


def elementwise(
    operation: str,
    in0: ArrayLike,
    in1: ArrayLike,
    fidelity: Name = "HiFi4",
    fp32_dest: bool = False,
    arch: Name = "wormhole_b0",
    *,
    float16: bool = False,
    stochastic_seed: int | None = None,
    unit: str = "matrix",
) -> Floats:
    """The contents of dest after the `operation` "add", "subtract" or "multiply".

    Args:
        in0, in1, fidelity, fp32_dest, arch, float16, stochastic_seed: As for `matmul`.
        unit: "vector" computes in float32 and rounds to nearest even, as `ttnn.multiply` does on bf16.
            That unit has no fidelity, and can also "divide".
    """
    on_vector_unit = choice("a unit", unit, ("matrix", "vector")) == "vector"
    operation = choice(
        "an elementwise operation", operation, VECTOR_OPERATIONS if on_vector_unit else OPERATIONS
    )
    first, second = floats("in0", in0), floats("in1", in1)
    shape = broadcast(first.shape, second.shape, "shapes")
    mode = dest_mode(fp32_dest, arch, half=float16, seed=stochastic_seed)
    if on_vector_unit:
        if float16 or stochastic_seed is not None:
            raise InputError(
                "The vector unit is modelled without float16 or stochastic_seed. Leave them out."
            )
        return ComputeCore(fp32_dest=fp32_dest).on_vector_unit(operation, first, second).reshape(shape)
    if float16:
        first, second = packed(first, "Float16"), packed(second, "Float16")
    dest = combine(operation, first, second, mode, phase_count(fidelity), seed=int(stochastic_seed or 0))
    return dest.reshape(shape)


def vector_unit(
    function: str,
    x: ArrayLike,
    *,
    approximate: bool = False,
    fp32_dest: bool = False,
    arch: Name = "wormhole_b0",
) -> Floats:
    """A model, not bit-exact, of a `function` of `x`.

    It is exp, gelu, reciprocal, rsqrt, sigmoid, silu, sqrt or tanh.
    `approximate` chooses the unit's fast mode. `fp32_dest` and `arch` are as for `matmul`.
    """
    function, array = choice("a modelled function", function, FUNCTIONS), floats("x", x)
    dest_format = dest_mode(fp32_dest, arch).data_format
    dest = apply_function(
        function, np.atleast_1d(array), dest_format, approximate=approximate, arch=chip(arch)
    )
    return dest.reshape(array.shape)


def compare(device: ArrayLike, reference: ArrayLike) -> Errors:
    """PCC, relative RMS error, gain and non-finite count of `device` against `reference`."""
    got, wanted = floats("device", device), floats("reference", reference)
    if got.shape != wanted.shape:
        raise InputError(f"device has shape {got.shape} and reference {wanted.shape}. They must be equal.")
    return measure(got, wanted)
