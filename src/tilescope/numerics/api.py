"""The public arithmetic: float32 arrays in and out, with every argument checked."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from tilescope.chips.devices import DEVICES
from tilescope.chips.formats import FIDELITY_PHASES, FORMATS
from tilescope.errors import InputError
from tilescope.numerics.binary import OPERATIONS, combine
from tilescope.numerics.convert import FLOAT_FORMATS, from_host, packed
from tilescope.numerics.dest import Dest
from tilescope.numerics.kernels import Floats
from tilescope.numerics.matrix import Blocks, exact_matmul
from tilescope.numerics.metrics import Errors, measure
from tilescope.numerics.preview import preview_matmul
from tilescope.numerics.vector import FUNCTIONS, apply_function


def _floats(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers ({error}).") from None
    if array.dtype.kind == "c" or not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise InputError(f"{name} holds {array.dtype} values. Give real numbers, ideally float32.")
    with np.errstate(over="ignore"):
        return np.require(array, np.float32, "A")


def _choice(what: str, value: str, choices: Collection[str]) -> str:
    for choice in choices:
        if str(value).lower() == choice.lower():
            return choice
    raise InputError(f"{value!r} is not {what}. Choose one of {', '.join(choices)}.")


def _format(value: str) -> str:
    return _choice("a floating-point data format", value, FLOAT_FORMATS)


def _phases(fidelity: str) -> int:
    return FIDELITY_PHASES[_choice("a math fidelity", fidelity, FIDELITY_PHASES)]


def _arch(arch: str) -> str:
    return _choice("a known chip", arch, DEVICES)


def _dest(fp32_dest: bool, arch: str, *, half: bool = False, seed: int | None = None) -> Dest:
    if _arch(arch) == "grayskull" and (fp32_dest or seed is not None):
        raise InputError(
            "Grayskull has no Float32 dest or stochastic rounding. Use wormhole_b0 or blackhole."
        )
    if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise InputError(f"stochastic_seed is {seed!r}. Give a whole number from 0 to 2**32 - 1.")
    data_format = "Float32" if fp32_dest else "Float16" if half else "Float16_b"
    return Dest.of(data_format, arch=_arch(arch), half_operands=half, stochastic=seed is not None)


def _broadcast(first: tuple[int, ...], second: tuple[int, ...], what: str) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        raise InputError(f"The {what} {first} and {second} do not broadcast against each other.") from None


def _own(result: Floats, source: Floats) -> Floats:
    return result.copy() if result is source else result


def quantize(x: ArrayLike, data_format: str) -> Floats:
    """`x` as the host converts it to `data_format`. Block floats share an exponent along the last axis."""
    array = _floats("x", x)
    return _own(from_host(array, _format(data_format)), array)


def pack(dest: ArrayLike, data_format: str, *, fp32_dest: bool = False, precise: bool = False) -> Floats:
    """`dest`, which is 32 bits wide if `fp32_dest`, as the packer converts it to `data_format`.

    `precise` is tt-metal's `bfp8_pack_precise`.
    """
    array, data_format = _floats("dest", dest), _format(data_format)
    spec = FORMATS[data_format]
    if precise and not fp32_dest and spec.is_block_float and spec.family == "B":
        array = packed(array, "Float16_b")
    return _own(packed(array, data_format, precise=precise), array)


def _blocks(tiles: int | None, spill_format: str | None, l1_accumulate: bool, mode: Dest) -> Blocks | None:
    if tiles is None:
        if l1_accumulate or spill_format:
            raise InputError("l1_accumulate and spill_format act between K blocks. Give block_tiles too.")
        return None
    if not isinstance(tiles, int | np.integer) or tiles < 1:
        raise InputError(f"block_tiles is {tiles!r}. Give the tiles of 32 in each K block, from 1 up.")
    data_format = _format(spill_format or mode.data_format)
    if l1_accumulate and data_format not in ("Float16_b", "Float32"):
        raise InputError(f"The packer cannot accumulate in {data_format}. Use Float16_b or Float32.")
    return Blocks(int(tiles), data_format, l1_accumulate)


def matmul(
    in0: ArrayLike,
    in1: ArrayLike,
    fidelity: str = "HiFi4",
    fp32_dest: bool = False,
    arch: str = "wormhole_b0",
    *,
    float16: bool = False,
    block_tiles: int | None = None,
    spill_format: str | None = None,
    l1_accumulate: bool = False,
    stochastic_seed: int | None = None,
    preview: bool = False,
) -> Floats:
    """The contents of dest after `in0 @ in1`, with shapes as in `numpy.matmul`.

    Args:
        in0, in1: As the source registers hold them, so `quantize` them first: ten fraction bits are read.
        fidelity, fp32_dest, arch: The math fidelity, whether dest is 32 bits wide, and the chip.
        float16: The operands are of the 5-bit-exponent family.
        block_tiles: Cuts K into blocks of this many tiles. Without it, K is one chain.
        spill_format: The format in which the sum waits between blocks. By default dest's own.
        l1_accumulate: The packer adds each block to the waiting sum.
        stochastic_seed: Rounds a 16-bit dest at random, without the hardware's bias: an idealisation.
        preview: One float32 GEMM, which shows the fidelity and nothing else.
    """
    left, right = _floats("in0", in0), _floats("in1", in1)
    if not left.ndim or not right.ndim:
        raise InputError("matmul takes vectors or matrices, not single numbers. Use elementwise for those.")
    shapes = f"in0 has shape {left.shape} and in1 {right.shape}"
    dropped = (-2,) * (left.ndim == 1) + (-1,) * (right.ndim == 1)
    left, right = np.atleast_2d(left), right[:, None] if right.ndim == 1 else right
    if left.shape[-1] != right.shape[-2]:
        raise InputError(f"{shapes}, but in0 needs as many columns as in1 has rows. Is one transposed?")
    _broadcast(left.shape[:-2], right.shape[:-2], "outer axes")
    phases, mode = _phases(fidelity), _dest(fp32_dest, arch, half=float16, seed=stochastic_seed)
    blocks = _blocks(block_tiles, spill_format, l1_accumulate, mode)
    if l1_accumulate and _arch(arch) == "grayskull":
        raise InputError("Grayskull cannot accumulate in L1. Use wormhole_b0 or blackhole.")
    if preview and (blocks or stochastic_seed is not None):
        raise InputError("The preview cannot show K blocks or stochastic rounding. Leave out preview=True.")
    if float16:
        left, right = packed(left, "Float16"), packed(right, "Float16")
    if preview:
        dest = packed(preview_matmul(left, right, phases), mode.data_format)
    else:
        dest = exact_matmul(left, right, mode, phases, blocks, seed=int(stochastic_seed or 0))
    return dest.squeeze(dropped)


def elementwise(
    operation: str,
    in0: ArrayLike,
    in1: ArrayLike,
    fidelity: str = "HiFi4",
    fp32_dest: bool = False,
    arch: str = "wormhole_b0",
    *,
    float16: bool = False,
    stochastic_seed: int | None = None,
) -> Floats:
    """The contents of dest after the `operation` "add", "subtract" or "multiply".

    Args:
        in0, in1, fidelity, fp32_dest, arch, float16, stochastic_seed: As for `matmul`.
    """
    operation = _choice("an elementwise operation", operation, OPERATIONS)
    first, second = _floats("in0", in0), _floats("in1", in1)
    shape = _broadcast(first.shape, second.shape, "shapes")
    mode = _dest(fp32_dest, arch, half=float16, seed=stochastic_seed)
    if float16:
        first, second = packed(first, "Float16"), packed(second, "Float16")
    dest = combine(operation, first, second, mode, _phases(fidelity), seed=int(stochastic_seed or 0))
    return dest.reshape(shape)


def vector_unit(
    function: str,
    x: ArrayLike,
    *,
    approximate: bool = False,
    fp32_dest: bool = False,
    arch: str = "wormhole_b0",
) -> Floats:
    """A model, not bit-exact, of the `function` exp, gelu, reciprocal, sigmoid, sqrt or tanh of `x`.

    `approximate` chooses the unit's fast mode. `fp32_dest` and `arch` are as for `matmul`.
    """
    function, array = _choice("a modelled function", function, FUNCTIONS), _floats("x", x)
    dest_format = _dest(fp32_dest, arch).data_format
    dest = apply_function(
        function, np.atleast_1d(array), dest_format, approximate=approximate, arch=_arch(arch)
    )
    return dest.reshape(array.shape)


def compare(device: ArrayLike, reference: ArrayLike) -> Errors:
    """PCC, relative RMS error, gain and non-finite count of `device` against `reference`."""
    got, wanted = _floats("device", device), _floats("reference", reference)
    if got.shape != wanted.shape:
        raise InputError(f"device has shape {got.shape} and reference {wanted.shape}. They must be equal.")
    return measure(got, wanted)
