"""Emitting netlist ops for ONNX tensors of any rank, under PyBuda's names."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilescope.chips.op_types import MATMUL
from tilescope.errors import InputError
from tilescope.golden.importer.model import Model, OnnxNode
from tilescope.golden.importer.sources import safe_name
from tilescope.golden.ir.graph import Array, Dims, Edge, Kind, Node, Shape, digest
from tilescope.golden.ir.options import PassOptions
from tilescope.golden.lowering.layouts import (
    Layout,
    as_matrices,
    broadcasts,
    find_tms,
    heads_first,
    without_repeats,
)
from tilescope.golden.lowering.values import OnnxValue, constant
from tilescope.knobs import KnobValues

Operand = OnnxValue | float


class LoweringOptions(PassOptions):
    def __init__(self, knobs: KnobValues) -> None:
        self.max_concat_inputs = most = knobs.number("PYBUDA_MAX_CONCAT_INPUTS") or 0
        if most < 2:
            raise InputError(
                f"PYBUDA_MAX_CONCAT_INPUTS is {most}, and no concatenate has so few. Use 2 or more."
            )
        self.stable_softmax = not knobs.flag("PYBUDA_DISABLE_STABLE_SOFTMAX")
        self.decompose_gelu = knobs.flag("PYBUDA_DECOMPOSE_GELU")
        self.decompose_sigmoid = knobs.flag("PYBUDA_DECOMPOSE_SIGMOID")
        self.concat_on_host = knobs.flag("PYBUDA_CONCAT_ON_HOST")
        self.prestride = not knobs.flag("PYBUDA_PRESTRIDE_DISABLE")
        self.always_fracture = knobs.flag("PYBUDA_FORCE_CONV_MULTI_OP_FRACTURE")
        self.may_fracture = self.always_fracture or not knobs.flag("PYBUDA_DISABLE_CONV_MULTI_OP_FRACTURE")
        self.depthwise = not knobs.flag("PYBUDA_DISABLE_DEPTHWISE_CONV2D_DECOMP")
        self.fuse_bias = not knobs.flag("PYBUDA_NO_FUSE_MATMUL_BIAS")


class Builder:
    def __init__(self, model: Model, options: LoweringOptions, bound_for_windows: set[str]) -> None:
        self.model = model
        self.options = options
        self.nodes: dict[str, Node] = {}
        self.masks: set[str] = set()
        """Nodes whose values follow from integer inputs alone. The host prepares those."""
        self.bound_for_windows = bound_for_windows
        """The ONNX tensors that only convolutions and poolings use."""
        self.preparations: dict[str, Callable[[Array], Array]] = {}
        """By input node, what the host does to the ONNX input as it hands it over."""
        self.repeated: dict[str, OnnxValue] = {}
        """By the splice that repeats some heads of attention, those heads."""
        self.own_forms: set[str] = set()
        """What was lowered in a way that no recording of PyBuda shows."""
        self._inputs: dict[str, str] = {}
        self._relayouts: dict[tuple[str, Layout], str] = {}
        self._type = self.base = self._module = ""
        self._origin: tuple[str, ...] = ()
        self._numbers = itertools.count()
        self._float_format = "Float16" if model.is_half else "Float32"

    def begin(self, node: OnnxNode, original_type: str, index: int) -> None:
        """What is emitted from here on comes from this ONNX node."""
        self._type, self.base = original_type, f"{original_type}_{index}"
        self._origin, self._numbers = (node.name,), itertools.count()
        self._module = node.module

    def name(self, op_type: str) -> str:
        if op_type in (self._type, "nop") and self.base not in self.nodes:
            return self.base
        return f"{self.base}.dc.{op_type}.{next(self._numbers)}"

    def _add(self, name: str, kind: Kind, shape: Shape, **fields: Any) -> OnnxValue:
        if name in self.nodes:
            # A weight is cloned for each reader, so that each may have it in a format of its own.
            name = f"{name}_fork_clone{len(self.nodes)}"
        if kind in ("op", "host"):
            fields |= {"original_type": self._type, "original_name": self.base, "origin": self._origin}
        if kind != "input":
            fields["module"] = self._module
        fields.setdefault("out_format", self._float_format)
        self.nodes[name] = Node(name, kind, shape, **fields)
        return OnnxValue(name, Layout(shape))

    def _format(self, dtype: np.dtype[Any]) -> str:
        return self._float_format if dtype.kind == "f" else "Int32"

    def input(self, name: str) -> OnnxValue:
        shape, out_format = self.model.shapes[name], self._format(self.model.dtypes[name])
        is_image = name in self.bound_for_windows and len(shape) > 3
        stored = (shape[0], shape[1], math.prod(shape[2:])) if is_image else as_matrices(shape)
        value = self._add(safe_name(name), "input", stored, out_format=out_format)
        self._inputs[value.name] = name
        return value.reshape(shape)

    def is_input(self, value: OnnxValue) -> bool:
        """Whether it is a graph input, just as the model declares it."""
        if value.is_constant or value.name not in self._inputs:
            return False
        return value.layout == Layout(value.layout.stored).reshape(
            self.model.shapes[self._inputs[value.name]]
        )

    def prepared_input(
        self, op_type: str, value: OnnxValue, shape: Shape, function: Callable[[Array], Array]
    ) -> OnnxValue:
        """A graph input, rearranged. That takes a host op only if something else reads the input too."""
        name = self._inputs[value.name]
        readers = [node.name for node in self.model.nodes for each in node.inputs if each == name]
        if tuple(readers) != self._origin or name in self.model.outputs:
            return self.host(op_type, [value], shape, function)
        self.nodes[value.name] = replace(self.nodes[value.name], shape=shape)
        self.preparations[value.name] = function
        return OnnxValue(value.name, Layout(shape))

    def set_format(self, value: OnnxValue, data_format: str) -> None:
        self.nodes[value.name] = replace(self.nodes[value.name], out_format=data_format)

    def op(
        self, op_type: str, edges: Sequence[Edge], shape: Shape, name: str = "", **attrs: Any
    ) -> OnnxValue:
        return self._add(
            name or self.name(op_type), "op", shape, type=op_type, inputs=tuple(edges), attrs=attrs
        )

    def host(
        self,
        op_type: str,
        sources: Sequence[OnnxValue],
        shape: Shape,
        function: Callable[..., Array],
        dtype: Any = "f4",
        variant: object = None,
    ) -> OnnxValue:
        """`function` takes the sources as their layouts show them. `variant` is as for `store`."""
        name = self.name(op_type)
        layouts = [source.layout for source in sources]
        stored = np.dtype(np.float32 if np.dtype(dtype).kind == "f" else dtype)

        def run(*arrays: Array) -> Array:
            result = function(*(layout.apply(array) for layout, array in zip(layouts, arrays, strict=True)))
            return np.ascontiguousarray(result, stored).reshape(shape)

        edges = tuple(Edge(source.name, self.nodes[source.name].shape) for source in sources)
        token = digest(self.model.token, name, layouts, shape, variant)
        # ONNX makes every index int64. A narrower integer is a quantised amount, unless made from labels.
        from_labels = any(self.nodes[source.name].holds_labels for source in sources)
        holds_labels = stored in (np.bool_, np.int64) or (stored.kind != "f" and from_labels)
        fields = {
            "type": op_type,
            "inputs": edges,
            "function": run,
            "token": token,
            "holds_labels": holds_labels,
        }
        return self._add(name, "host", shape, out_format=self._format(stored), **fields)

    def store(self, value: OnnxValue, name: str = "", variant: object = None) -> OnnxValue:
        """Make a node of a constant whose layout ends in three dimensions.

        `variant` tells apart the arrays of one shape that one ONNX node may make of one weight.
        """
        data = value.array.astype(np.float32, copy=False)
        is_weight = bool(value.name) and data.size > 1
        name = name or (
            safe_name(value.name) if is_weight else f"dc.input_tensor.{self.base}.{next(self._numbers)}"
        )
        identity = (
            (self.model.token, value.name, value.layout, self.base, variant)
            if is_weight
            else (data.tobytes(),)
        )
        kind: Kind = "parameter" if is_weight else "constant"
        return self._add(name, kind, as_matrices(data.shape), data=data, token=digest(*identity, data.shape))

    def edge(self, value: OnnxValue, shape: Shape, name: str = "") -> Edge:
        """Read a value whose layout ends in `shape`. What no TM can rearrange goes by way of the host."""
        value = value.through(without_repeats(value.layout))
        value = self.store(value, name) if value.is_constant else self.readable(value)
        return Edge(value.name, shape, (*(find_tms(value.layout) or ()), *broadcasts(value.shape, shape)))

    def readable(self, value: OnnxValue) -> OnnxValue:
        """The value itself if TMs can give its layout, and else a copy that the host rearranges."""
        if find_tms(value.layout) is not None:
            return value
        key = (value.name, value.layout)
        if key not in self._relayouts:
            self._relayouts[key] = self.host("relayout", [value], as_matrices(value.shape), lambda x: x).name
        return OnnxValue(self._relayouts[key], Layout(value.shape))

    def on_device(self, value: OnnxValue) -> bool:
        return not value.is_constant and self.nodes[value.name].kind == "op"

    def as_rows(self, x: OnnxValue) -> OnnxValue:
        """The same rows, three-dimensional, grouped however spares a trip to the host."""
        z, rows, cols = as_matrices(x.shape)
        shapes = [(z, rows, cols), (1, z * rows, cols)]
        if rows == 1:
            shapes.reverse()
        if x.is_constant:
            return x.reshape(shapes[0])
        if rows == 1 and not self.on_device(x):
            # It is on the host anyway, and a tile for each row is wasteful.
            return self.readable(x.reshape(shapes[0]))
        stored = x.layout.stored
        options = [*([stored] if stored[-1] == cols else []), *shapes]
        best = next((shape for shape in options if find_tms(x.layout.reshape(shape)) is not None), shapes[0])
        return self.readable(x.reshape(best))

    def elementwise(self, op_type: str, *operands: Operand, **attrs: Any) -> OnnxValue:
        """Such an op does not care how values are ordered, so it works on an operand as that is stored."""
        values = [operand if isinstance(operand, OnnxValue) else constant(operand) for operand in operands]
        shape = np.broadcast_shapes(*(value.shape for value in values))
        whole = [v for v in values if not v.is_constant and math.prod(v.shape) == math.prod(shape)]
        frames = [value.layout.reshape(shape) for value in sorted(whole, key=self.on_device, reverse=True)]
        frames.append(Layout(as_matrices(shape)).reshape(shape))
        if len(shape) > 3:
            swapped = tuple(shape[axis] for axis in heads_first(len(shape)))
            frames.append(Layout(as_matrices(swapped)).reshape(swapped).permute(heads_first(len(shape))))

        def within(frame: Layout) -> list[OnnxValue]:
            return [value.through(value.layout.expand(shape).undo(frame)) for value in values]

        def host_trips(frame: Layout) -> int:
            moved = [
                v for v in within(frame) if not v.is_constant and find_tms(without_repeats(v.layout)) is None
            ]
            return sum(2 if self.on_device(value) else 1 for value in moved)

        frame = frames[0] if host_trips(frames[0]) == 0 else min(frames, key=host_trips)
        stored = as_matrices(frame.stored)
        return self.op(op_type, [self.edge(v, stored) for v in within(frame)], stored, **attrs).through(frame)

    def matmul(self, a: OnnxValue, b: OnnxValue) -> OnnxValue:
        """NumPy's rules, for operands of at least two dimensions."""
        batch: Dims = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        result = (*batch, a.shape[-2], b.shape[-1])
        if math.prod(b.shape[:-2]) == 1:
            a, b = self.as_rows(a), b.reshape(b.shape[-2:])
            batch = a.shape[:1]
        edges = []
        for value in (a, b):
            full = (*batch, *value.shape[-2:])
            layout = value.layout.expand(full).reshape(as_matrices(full))
            edges.append(self.edge(value.through(layout), as_matrices(full)))
        return self.op(MATMUL, edges, (*edges[0].shape[:2], result[-1])).reshape(result)

    def row_sum(self, x: OnnxValue) -> OnnxValue:
        """The device has no sum but a matmul with a column of ones."""
        rows = self.as_rows(x)
        z, height, width = as_matrices(rows.shape)
        name = f"{self.base}.dc.reduce_sum.{next(self._numbers)}"
        ones = constant(1.0).through(Layout(()).expand((z, width, 1)))
        edges = [
            self.edge(rows, (z, height, width)),
            self.edge(ones, (z, width, 1), f"lc.input_tensor.{name}.0"),
        ]
        return self.op(MATMUL, edges, (z, height, 1), f"{name}.lc1").reshape((*x.shape[:-1], 1))

    def row_max(self, x: OnnxValue) -> OnnxValue:
        rows = self.as_rows(x)
        shape = as_matrices(rows.shape)
        edges = [self.edge(rows, shape)]
        result = self.op("reduce", edges, (*shape[:2], 1), self.name("reduce_max"), dim="c", type="max")
        return result.reshape((*x.shape[:-1], 1))
