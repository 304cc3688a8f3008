"""What the models share: ttnn's choices as arithmetic, rounding to an output, labels and index checks."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilescope.chips.formats import FIDELITY_PHASES
from tilescope.numerics.compute import ComputeCore
from tilescope.numerics.convert import packed
from tilescope.shadow.call import (
    BIT_EXACT,
    GOLDEN,
    MODELLED,
    BadIndex,
    DeviceOp,
    GeneratedKernel,
    ModelCall,
    TensorOperand,
    Unmodelled,
    Values,
)

BLOCK_FLOATS = ("bfloat8_b", "bfloat4_b")
_BY_CERTAINTY = (BIT_EXACT, MODELLED, GOLDEN)
_FORMAT_CODES = {"0": "Float32", "5": "Float16_b", "6": "Bfp8_b", "7": "Bfp4_b"}


def in_ttnn(names: str, namespace: str = "") -> list[str]:
    """The full names of ops that are listed with spaces between them."""
    return [".".join(filter(None, ("ttnn", namespace, name))) for name in names.split()]


def short_name(call: ModelCall) -> str:
    return call.op.rpartition(".")[2]


def is_sharded(operand: TensorOperand) -> bool:
    return operand.memory is not None and operand.memory["layout"] != "INTERLEAVED"


def lower_label(call: ModelCall, label: str, reason: str) -> None:
    """Claim no more than `label` for this call."""
    if not call.exact and _BY_CERTAINTY.index(label) > _BY_CERTAINTY.index(call.label):
        call.label, call.note = label, reason


def _has_float32(call: ModelCall, operands: Sequence[Any]) -> bool:
    return any(
        isinstance(each, TensorOperand) and each.dtype == "float32" for each in (*operands, *call.outputs)
    )


def check_recorded(call: ModelCall, *operands: Any) -> None:
    """Arithmetic is bit-exact only on the chip and in the formats that the simulator's recordings cover."""
    if call.arch != "wormhole_b0":
        lower_label(call, MODELLED, "No whole op was recorded on this chip.")
    if _has_float32(call, operands):
        lower_label(call, MODELLED, "No op on float32 tensors was recorded.")


def device_op(call: ModelCall, name: str) -> DeviceOp | None:
    """The first device operation of the call whose name begins so."""
    return next((each for each in call.device_ops if each.name.startswith(name)), None)


def compute_of(call: ModelCall, name: str = "") -> ComputeCore:
    """The compute kernel config that ttnn resolved, for the device operation whose name begins so."""
    found = (each.compute for each in call.device_ops if each.compute and each.name.startswith(name))
    chosen = next(found, None)
    if chosen is None:
        raise Unmodelled("its compute kernel config could not be read from ttnn")
    if chosen.fidelity not in FIDELITY_PHASES:
        raise Unmodelled(f"its math fidelity is {chosen.fidelity}. Set math_fidelity in its compute config")
    return ComputeCore(FIDELITY_PHASES[chosen.fidelity], chosen.fp32_dest, chosen.approximate, call.arch)


def eltwise_compute(call: ModelCall, *operands: Any) -> ComputeCore:
    """Elementwise ops take no config. They run at HiFi4, with a 32-bit dest if any tensor is float32."""
    return ComputeCore(fp32_dest=_has_float32(call, operands), arch=call.arch)


@functools.lru_cache(maxsize=256)
def _buffer_formats(bindings: str) -> dict[str, str | None]:
    found = re.findall(r"> (\w+)\{\d+,[^\n]*?\.format = (\d+)", bindings)
    return {name: _FORMAT_CODES.get(code) for name, code in found}


def buffer_format(kernel: GeneratedKernel, name: str) -> str | None:
    """The format of one of a kernel's circular buffers, where its headers name them."""
    return _buffer_formats(kernel.headers.get("kernel_bindings_generated.h", "")).get(name)


def floats(operand: TensorOperand) -> Values:
    return np.asarray(operand.values, np.float32)


def unpack(call: ModelCall, compute: ComputeCore, operand: TensorOperand) -> Values:
    """An operand as the matrix unit's source registers hold it, or whole in an exact pass."""
    return floats(operand) if call.exact else compute.unpack(floats(operand), operand.format or "Float32")


def wrapped(values: Values, dtype: str) -> Values:
    """Whole numbers as an integer type of that width holds them."""
    return np.asarray(values).astype(np.int64).astype(dtype).astype(np.int64)


def rounded(call: ModelCall, values: Any, output: int = 0) -> Values:
    """A result in the shape of that output and, on the device, as the packer writes it."""
    out = call.outputs[output]
    if out.format is None:
        return wrapped(values, out.dtype).reshape(out.shape)
    array = np.asarray(values, np.float32).reshape(out.shape)
    return array if call.exact else packed(array, out.format)


def fitted(values: Values, shape: Sequence[int], fill: float = 0) -> Values:
    """`values` cut or padded at the end of each axis to `shape`. Leading axes of length 1 come and go."""
    if values.ndim > len(shape):
        values = values.reshape(values.shape[values.ndim - len(shape) :])
    values = values.reshape((1,) * (len(shape) - values.ndim) + values.shape)
    kept = np.asarray(values[tuple(map(slice, shape))])
    if kept.shape == tuple(shape):
        return kept
    out = np.full(shape, fill, values.dtype)
    out[tuple(map(slice, kept.shape))] = kept
    return out


def first_row(operand: TensorOperand | None, width: int) -> Values | None:
    """A weight or bias as one row. In tiles it is the first row, and row-major it may be folded into many."""
    return None if operand is None else floats(operand).reshape(1, -1)[:, :width]


def checked(indices: Any, count: int, what: str, among: str) -> Values:
    """The indices as integers. The mock device never looks at them, and a real one would follow them."""
    array = np.asarray(indices).astype(np.int64)
    outside = (array < 0) | (array >= count)
    if outside.any():
        raise BadIndex(f"{what} {array[outside].flat[0]} is outside the {count} {among}")
    return array
