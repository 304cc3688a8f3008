"""Checks of what users pass to the public arithmetic, which may come from NumPy, torch or TT-NN."""

from __future__ import annotations

import sys
from collections.abc import Collection
from enum import Enum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tilescope.chips.devices import DEVICES
from tilescope.chips.formats import FIDELITY_PHASES, format_name
from tilescope.errors import InputError
from tilescope.numerics.convert import FLOAT_FORMATS
from tilescope.numerics.dest import Dest
from tilescope.numerics.kernels import Floats

Name: TypeAlias = str | Enum
"""A name as text, or one of TT-NN's own values, such as `ttnn.bfloat8_b`."""


def from_torch(values: Any) -> Any:
    torch = sys.modules.get("torch")  # Whoever has a tensor has imported torch already.
    if torch is None or not isinstance(values, torch.Tensor):
        return values
    tensor = values.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


def floats(name: str, values: ArrayLike) -> Floats:
    if type(values).__module__.startswith("ttnn."):
        raise InputError(f"{name} is a TT-NN tensor. Pass ttnn.to_torch({name}).")
    try:
        array = np.asarray(from_torch(values))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers ({error}).") from None
    if array.dtype.kind == "c" or not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise InputError(f"{name} holds {array.dtype} values. Give real numbers, ideally float32.")
    with np.errstate(over="ignore"):
        return np.require(array, np.float32, "A")


def _last_word(value: Name) -> str:
    """`ttnn.bfloat8_b` and `DataType.BFLOAT8_B` both end in the name that counts."""
    return str(value).rpartition(".")[2]


def _one_of(what: str, value: Name, word: str, choices: Collection[str]) -> str:
    for each in choices:
        if word.lower() == each.lower():
            return each
    raise InputError(f"{value!r} is not {what}. Choose one of {', '.join(choices)}.")


def choice(what: str, value: Name, choices: Collection[str]) -> str:
    return _one_of(what, value, _last_word(value), choices)


def float_format(value: Name) -> str:
    return _one_of("a floating-point data format", value, format_name(_last_word(value)), FLOAT_FORMATS)


def phase_count(fidelity: Name) -> int:
    return FIDELITY_PHASES[choice("a math fidelity", fidelity, FIDELITY_PHASES)]


def chip(arch: Name) -> str:
    return choice("a known chip", arch, DEVICES)


def dest_mode(fp32_dest: bool, arch: Name, *, half: bool = False, seed: int | None = None) -> Dest:
    if chip(arch) == "grayskull" and (fp32_dest or seed is not None):
        raise InputError(
            "Grayskull has no Float32 dest or stochastic rounding. Use wormhole_b0 or blackhole."
        )
    if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise InputError(f"stochastic_seed is {seed!r}. Give a whole number from 0 to 2**32 - 1.")
    data_format = "Float32" if fp32_dest else "Float16" if half else "Float16_b"
    return Dest.of(data_format, arch=chip(arch), half_operands=half, stochastic=seed is not None)


def broadcast(first: tuple[int, ...], second: tuple[int, ...], what: str) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        raise InputError(f"The {what} {first} and {second} do not broadcast against each other.") from None


def count(name: str, value: int, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} is {value!r}. Give a whole number from {least} up.")
    return int(value)
