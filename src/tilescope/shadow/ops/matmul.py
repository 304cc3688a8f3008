"""Matmuls, with the K blocks, bias and activation that ttnn compiled into its kernel."""

from __future__ import annotations

import math
import struct

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.numerics.compute import ComputeCore, scalar
from tilescope.numerics.convert import packed
from tilescope.numerics.matrix import Blocks
from tilescope.shadow.call import (
    BIT_EXACT,
    MODELLED,
    GeneratedKernel,
    ModelCall,
    TensorOperand,
    Unmodelled,
    Values,
    model,
)
from tilescope.shadow.ops.activations import Activation
from tilescope.shadow.ops.binary import arithmetic
from tilescope.shadow.ops.steps import (
    BLOCK_FLOATS,
    buffer_format,
    check_recorded,
    compute_of,
    device_op,
    eltwise_compute,
    first_row,
    floats,
    lower_label,
    rounded,
    unpack,
)

_FUSED = "none gelu gelu_tanh tanh silu relu6 sigmoid hardsigmoid hardtanh selu softplus"
"""In the order of ttnn's KernelActivation."""


def _kernel(call: ModelCall) -> GeneratedKernel:
    if call.kernels:
        return call.kernels[0]
    if getattr(call.get("program_config"), "gather_in0", False) and call.compute:
        # ttnn generates the ring's kernel only when it dispatches it, so the configs must tell.
        defines = {"PACKER_L1_ACC": "1"} if call.compute.l1_accumulate else {}
        return GeneratedKernel("bmm_large_block_gathered", {}, defines, {})
    raise Unmodelled("the headers of its kernel, which tell its K blocks, were not found")


def blocks_of(call: ModelCall, compute: ComputeCore, inner: int, *, has_bias: bool) -> Blocks:
    """How the call's matmul kernel cuts a K of length `inner`. This may lower the label."""
    kernel, whole = _kernel(call), -(-inner // TILE)
    if "large_block" not in kernel.name:
        return Blocks(whole, compute.dest_format)
    config = call.get("program_config")
    tiles = kernel.arguments.get("in0_block_w") or getattr(config, "in0_block_w", None)
    if not tiles:
        raise Unmodelled("the length of its K blocks could not be read from ttnn")
    in_l1 = "PACKER_L1_ACC" in kernel.defines
    usual = compute.dest_format if in_l1 or compute.fp32_dest else call.outputs[0].format
    if compute.fp32_dest and tiles < whole and not (in_l1 and has_bias):
        lower_label(call, MODELLED, "No matmul that reloads a 32-bit sum between K blocks was recorded.")
    if "gathered" in kernel.name:
        lower_label(call, MODELLED, "Each core of the ring starts at another K block, which is not followed.")
    if "DRAMSharded" in type(config).__name__:
        lower_label(call, MODELLED, "No DRAM-sharded matmul was recorded.")
    return Blocks(tiles, buffer_format(kernel, "intermed0") or usual or compute.dest_format, in_l1)


def _fused_activation(call: ModelCall, kernel: GeneratedKernel) -> Activation | None:
    if not kernel.headers:
        asked = call["program_config"].fused_activation
        return None if asked is None else Activation.of(asked)
    if "PACK_RELU" in kernel.defines:
        return Activation("relu")
    if "SFPU_ACTIVATION" not in kernel.defines:
        return None
    name = _FUSED.split()[kernel.arguments["activation_type"]]
    words = [kernel.arguments.get(f"activation_param{index}", 0) for index in range(3)]
    first, second, _ = struct.unpack("3f", struct.pack("3I", *words))
    if name in ("gelu", "tanh", "sigmoid"):
        return Activation(name, approximate=bool(words[1] if name == "sigmoid" else words[0]))
    if name == "selu" and not np.allclose(sorted([first, second]), (1.0507, 1.67326), atol=1e-4):
        raise Unmodelled("a fused selu with other constants is not modelled")
    parameters = {"relu6": (first or 6.0,), "hardtanh": (first, second), "softplus": (first, second)}
    return Activation(name, parameters.get(name, ()))


def _transposed(call: ModelCall, operand: TensorOperand, values: Values, *, repacked: bool) -> Values:
    values = values.swapaxes(-1, -2)
    if repacked and not call.exact and operand.dtype in BLOCK_FLOATS and operand.format:
        return packed(values, operand.format)
    return values


def _product(call: ModelCall, compute: ComputeCore, in0: Values, in1: Values, bias: Values | None) -> Values:
    in0, in1 = np.atleast_2d(in0), in1[:, None] if in1.ndim == 1 else in1
    shape = (*np.broadcast_shapes(in0.shape[:-2], in1.shape[:-2]), in0.shape[-2], in1.shape[-1])
    if math.prod(in1.shape[:-2]) == 1 and (bias is None or bias.size == bias.shape[-1]):
        in0, in1 = in0.reshape(-1, in0.shape[-1]), in1.reshape(in1.shape[-2:])  # One tall matmul is quicker.
    if call.exact:
        return np.reshape(in0 @ in1 if bias is None else in0 @ in1 + bias, shape)
    blocks = blocks_of(call, compute, in0.shape[-1], has_bias=bias is not None)
    return compute.linear(in0, in1, bias, blocks).reshape(shape)


def _fused_bias(kernel: GeneratedKernel, bias: TensorOperand | None, columns: int) -> Values | None:
    if bias is None or "FUSE_BIAS" not in kernel.defines:
        return None
    return first_row(bias, columns) if kernel.arguments.get("row_broadcast_bias", 1) else floats(bias)


@model("ttnn.matmul", "ttnn.linear", label=BIT_EXACT, kernels="bmm")
def matmul(call: ModelCall) -> Values:
    a, b, bias, asked = call[0], call[1], call.get("bias"), call["activation"]
    if not math.prod(a.shape) or not math.prod(b.shape):
        return rounded(call, np.zeros(call.outputs[0].shape) + (0 if bias is None else bias.values))
    check_recorded(call, a, b, bias)
    compute, kernel = compute_of(call, "Matmul"), _kernel(call)
    in0, in1 = unpack(call, compute, a), unpack(call, compute, b)
    if call["transpose_a"] and in0.ndim > 1:
        in0 = _transposed(call, a, in0, repacked=True)
    if call["transpose_b"] and in1.ndim > 1:
        in1 = _transposed(call, b, in1, repacked="IN1_TRANSPOSE_TILE" not in kernel.defines)

    fused_bias = _fused_bias(kernel, bias, in1.shape[-1])
    result = _product(call, compute, in0, in1, fused_bias)
    if fused := _fused_activation(call, kernel):
        result = fused.apply(call, compute, result)

    # What ttnn cannot fuse, it runs as further ops on the packed result.
    held = "Float32" if call.exact else call.outputs[0].format or "Float32"
    afterwards = eltwise_compute(call, bias)
    if bias is not None and fused_bias is None:
        result = packed(result[..., 0] if in1.ndim == 1 else result, held)
        result = arithmetic(call, afterwards, "add", result, floats(bias))
    if asked is not None and (device_op(call, "Unary") or (call.exact and not fused)):
        result = Activation.of(asked).apply(call, afterwards, packed(result, held))
    return rounded(call, result)


@model("ttnn.addmm", label=MODELLED, kernels="bmm")
def addmm(call: ModelCall) -> Values:
    compute, afterwards = compute_of(call, "Matmul"), eltwise_compute(call, call[0])
    in0, in1 = unpack(call, compute, call[1]), unpack(call, compute, call[2])
    product, addend = rounded(call, _product(call, compute, in0, in1, None)), floats(call[0])
    alpha, beta = call["alpha"], call["beta"]
    if call.exact:
        return rounded(call, alpha * product + (beta * addend if beta else 0))
    product = afterwards.on_vector_unit("multiply", product, scalar(alpha, afterwards.dest_format))
    addend = afterwards.on_vector_unit("multiply", addend, scalar(beta, afterwards.dest_format))
    return rounded(call, afterwards.add(product, addend) if beta else product)


@model("ttnn.experimental.minimal_matmul", label=MODELLED)
def minimal_matmul(call: ModelCall) -> Values:
    """Every K block is added in L1. Without a config, blocks are taken to have 8 tiles."""
    compute, tiles = compute_of(call), getattr(call["config"], "K_block_size", 8)
    in0, in1 = unpack(call, compute, call[0]), unpack(call, compute, call[1])
    bias = first_row(call["bias_tensor"], in1.shape[-1])
    if call.exact:
        result = in0 @ in1 if bias is None else in0 @ in1 + bias
    else:
        blocks = Blocks(tiles, compute.dest_format, l1_accumulate=True, all_through_l1=True)
        result = compute.linear(in0, in1, bias, blocks)
    if call["fused_activation"] is not None:
        result = Activation.of(call["fused_activation"]).apply(call, compute, result)
    return rounded(call, result)
