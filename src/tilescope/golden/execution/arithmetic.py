"""One op of the lowered graph in device arithmetic: unpack, compute in dest, pack."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tilescope.chips.formats import FIDELITY_PHASES, FORMATS
from tilescope.chips.op_types import DEPTHWISE, MATMUL, SPARSE_MATMUL
from tilescope.errors import InputError
from tilescope.golden.execution.cache import RunCache, held_bytes
from tilescope.golden.ir.evaluate import apply_relu, compute, evaluate_node, rearrange, received, spread
from tilescope.golden.ir.graph import Array, Edge, Node, OpGraph
from tilescope.golden.ir.kinds import by_column_tile, picked
from tilescope.numerics.binary import OPERATIONS, combine
from tilescope.numerics.convert import FLOAT_FORMATS, from_host, packed, unpacked
from tilescope.numerics.dest import FRACTION_BITS, Dest
from tilescope.numerics.matrix import Blocks, exact_matmul
from tilescope.numerics.preview import panels, preview_by_panels, preview_matmul
from tilescope.numerics.vector import FUNCTIONS, apply_function


class Setup(NamedTuple):
    """How a core is configured for one op. What cannot alter the op's result is left at a neutral value."""

    arch: str
    preview: bool
    acc_format: str
    intermed_format: str
    phases: int
    approximate: bool
    seed: int | None
    """Of stochastic rounding."""
    block_tiles: int
    """K tiles in a block; 0 for one unbroken chain."""
    l1_accumulate: bool


def _setup(op: Node, arch: str, preview: bool) -> Setup:
    attrs = op.attrs
    l1_accumulate = bool(attrs.get("l1_acc"))
    # Blocks of K alter a sum only if its partial results are added in L1, or spilled in another format.
    has_blocks = op.op_kind.is_product and attrs.get("m_k", 1) > 1 and not preview
    blocks_matter = has_blocks and (l1_accumulate or op.intermed_format != op.acc_format)
    uses_fidelity = any(step.op_kind.uses_fidelity for step in op.parts or (op,))
    return Setup(
        arch,
        preview,
        op.acc_format,
        op.intermed_format,
        phases=FIDELITY_PHASES[op.fidelity] if uses_fidelity else 1,
        approximate=bool(attrs.get("approximate_mode")),
        seed=zlib.crc32(op.name.encode()) if attrs.get("srnd_fpu_en") and not preview else None,
        block_tiles=attrs["u_kt"] if blocks_matter else 0,
        l1_accumulate=blocks_matter and l1_accumulate,
    )


class OpRunner:
    """Runs the nodes of one graph. `queues` keeps weights as converted for the device."""

    def __init__(self, graph: OpGraph, arch: str, queues: RunCache[Array], *, preview: bool):
        self._graph, self._queues = graph, queues
        self.setups = {op.name: _setup(op, arch, preview) for op in graph.ops}

    def run(self, node: Node, values: Mapping[str, Array], *, alone: bool = False) -> Array:
        """With `alone`, `values` are the reference's, and are first converted to their producers' formats."""
        if node.kind != "op":
            return evaluate_node(node, values)
        setup = self.setups[node.name]
        # A sparse matmul's third operand holds indices, not values.
        edges = node.inputs[:2] if node.type == SPARSE_MATMUL else node.inputs
        mode = _dest(node, self._graph.in_formats(node)[: len(edges)], setup)
        operands = [
            self._read(edge, values[edge.source], setup, alone, is_in1=index == 1 and node.type == MATMUL)
            for index, edge in enumerate(edges)
        ]
        if not node.parts:
            return _step(node, operands, setup, mode, node.out_format)
        known = {f"input{index}": array for index, array in enumerate(operands)}
        for index, part in enumerate(node.parts, 1):
            arrays = [rearrange(known[edge.source], edge.tms) for edge in part.inputs]
            own = setup if setup.seed is None else setup._replace(seed=setup.seed + 2 * index)
            if index < len(node.parts):
                result = _step(part, arrays, own, mode, node.intermed_format)
                known[part.name] = unpacked(result, node.intermed_format, setup.acc_format)
        return _step(node.parts[-1], arrays, own, mode, node.out_format)

    def _read(self, edge: Edge, array: Array, setup: Setup, alone: bool, *, is_in1: bool) -> Array:
        """An operand as the source registers hold it. Axes that are broadcast still have a length of one.

        A matrix of weights for the preview comes as a stack of panels, and so has four axes.
        """
        source = self._graph.nodes[edge.source]
        is_fixed, for_preview = source.data is not None, setup.preview and is_in1
        if is_fixed:
            formats = source.out_format, setup.acc_format
            layout = source.shape, edge.shape, edge.tms, for_preview
            key = source.token, formats, layout, for_preview and setup.phases == 1
            if (kept := self._queues.get(key)) is not None:
                return kept
        if alone or source.kind != "op":
            array = from_host(np.asarray(array, np.float32), source.out_format)
        array = unpacked(received(edge, array), source.out_format, setup.acc_format)
        if is_fixed:
            is_matrix = array.shape == (1, *edge.shape[1:]) and edge.shape[2] > 1
            in_panels = for_preview and is_matrix
            array = panels(array[0], setup.phases)[None] if in_panels else np.ascontiguousarray(array)
            self._queues.put(key, array, held_bytes(array))
        return array


def _dest(op: Node, in_formats: Sequence[str], setup: Setup) -> Dest:
    for data_format in (*in_formats, op.intermed_format, op.out_format):
        if data_format not in FLOAT_FORMATS:
            raise InputError(
                f"{op.name} uses {data_format}, whose arithmetic the golden device does not model. "
                f"Choose one of {', '.join(FLOAT_FORMATS)}."
            )
    if op.acc_format not in FRACTION_BITS:
        raise InputError(
            f"{op.name} cannot accumulate in {op.acc_format}. Choose {', '.join(FRACTION_BITS)}."
        )
    half = "A" in [FORMATS[data_format].family for data_format in in_formats]
    return Dest.of(op.acc_format, arch=setup.arch, half_operands=half, stochastic=setup.seed is not None)


def _step(node: Node, arrays: Sequence[Array], setup: Setup, mode: Dest, out_format: str) -> Array:
    """An op, or a part of a fused op."""
    held = setup.acc_format
    if node.op_kind.is_product:
        dest = _matmul(node, arrays, setup, mode)
    elif node.type == SPARSE_MATMUL:
        dest = _sparse_matmul(node, arrays, setup, mode)
    elif node.type in OPERATIONS:
        first, second = arrays
        dest = combine(
            node.type, first, second, mode, setup.phases, seed=setup.seed or 0, preview=setup.preview
        )
    elif node.type in FUNCTIONS:
        dest = apply_function(node.type, arrays[0], held, approximate=setup.approximate, arch=setup.arch)
    else:
        dest = packed(compute(node, list(map(spread, node.inputs, arrays))), held)
    if dest.shape != node.shape:
        dest = np.broadcast_to(dest, node.shape).copy()
    if node.attrs.get("relu_en"):
        return packed(apply_relu(node, dest), out_format, in_place=True)
    # Only the generic branch with a Float32 dest can hand back an operand, which must not be written to.
    return dest if out_format == held else packed(dest, out_format, in_place=held != "Float32")


def _sparse_matmul(node: Node, arrays: Sequence[Array], setup: Setup, mode: Dest) -> Array:
    """Each sum has one term, so it is an elementwise product, with the activations in the narrow register."""
    scales, activations = arrays
    picker = node.attrs["picker"]
    if picker.scales is not None:
        activations = picked(picker, activations)
    product = combine("multiply", activations, scales, mode, setup.phases, preview=setup.preview)
    # Where every scale is 1, it is cheaper to multiply each row before it is picked many times.
    return picked(picker, product) if picker.scales is None else product


def _matmul(node: Node, arrays: Sequence[Array], setup: Setup, mode: Dest) -> Array:
    in0, in_panels = spread(node.inputs[0], arrays[0]), arrays[1].ndim == 4
    in1 = arrays[1][0] if in_panels else spread(node.inputs[1], arrays[1])
    held, seed, has_bias = setup.acc_format, setup.seed or 0, bool(node.attrs.get("bias"))

    def product(left: Array, right: Array) -> Array:
        if in_panels:
            return preview_by_panels(left, right, node.shape[2], setup.phases)
        if setup.preview:
            return preview_matmul(left, right, setup.phases)
        blocks = Blocks(setup.block_tiles, setup.intermed_format, setup.l1_accumulate, has_bias)
        return exact_matmul(left, right, mode, setup.phases, blocks if setup.block_tiles else None, seed=seed)

    dest = by_column_tile(product, in0, in1) if node.type == DEPTHWISE else product(in0, in1)
    if setup.preview and not has_bias:
        dest = packed(dest, held, in_place=True)
    if has_bias:
        # The product goes through the intermediate buffer, and the bias is an elementwise add.
        if setup.intermed_format != held:
            dest = unpacked(packed(dest, setup.intermed_format, in_place=True), setup.intermed_format, held)
        dest = combine("add", dest, arrays[2], mode, 1, seed=seed + 1, preview=setup.preview)
    if function := node.attrs.get("sfpu_op"):
        dest = apply_function(function, dest, held, approximate=setup.approximate, arch=setup.arch)
    return dest
