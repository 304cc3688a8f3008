"""What a decoder's attention needs to stay on the device: shared heads, a KV cache, and torch's NaN guard."""

from __future__ import annotations

import math

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.chips.op_types import MATMUL
from tilescope.golden.ir.graph import Edge
from tilescope.golden.lowering.builder import Builder
from tilescope.golden.lowering.layouts import Layout, as_matrices, find_tms
from tilescope.golden.lowering.picking import padded
from tilescope.golden.lowering.rules import NoDeviceForm
from tilescope.golden.lowering.values import OnnxValue, constant
from tilescope.netlist import Tm


def repeat_heads(b: Builder, x: OnnxValue, shape: tuple[int, ...]) -> OnnxValue:
    """(..., 1, rows, cols) as (..., n, rows, cols): copies side by side, which an hslice then parts."""
    z, rows, cols = as_matrices(x.shape)
    source = x.reshape((z, rows, cols))
    is_repeat = len(shape) > 3 and x.shape == (*shape[:-3], 1, rows, cols)
    if not is_repeat or cols % TILE or not b.on_device(x) or find_tms(source.layout) is None:
        raise NoDeviceForm
    times, result, copies = shape[-3], source, 1
    while copies < times:
        more = min(b.options.max_concat_inputs - 1, times - copies)
        edges = [b.edge(value, as_matrices(value.shape)) for value in (result, *[source] * more)]
        copies += more
        spans = tuple((0, edge.shape[2]) for edge in edges)
        result = b.op("splice", edges, (z, rows, copies * cols), dim="c", spans=spans)
    b.repeated[result.name] = source
    b.own_forms.add("grouped-query attention")
    return result.reshape((z, rows, times, cols)).permute((0, 2, 1, 3)).reshape(shape)


def grouped_product(b: Builder, left: OnnxValue, right: OnnxValue) -> OnnxValue | None:
    """A product with repeated heads, without the copies: the heads that share one are stacked instead.

    So a KV cache is read once for each group of heads, and not once for each head.
    """
    if right.is_constant or right.name not in b.repeated or left.shape[:-2] != right.shape[:-2]:
        return None
    source = b.repeated[right.name]
    (groups, length, width), (heads, rows, depth) = as_matrices(source.shape), as_matrices(left.shape)
    times, cols = heads // groups, right.shape[-1]
    plain = Layout(right.layout.stored).reshape((groups, length, -(-right.layout.stored[2] // width), width))
    plain = plain.permute((0, 2, 1, 3)).reshape((groups * plain.shape[2], length, width))
    moves = find_tms(right.layout.reshape(as_matrices(right.shape)))
    if moves is None or moves not in (find_tms(plain), find_tms(plain.permute((0, 2, 1)))):
        return None
    queries = left.reshape((heads, rows, depth))
    if not b.on_device(left) or find_tms(queries.layout) is None:
        return None
    shared = source if moves == find_tms(plain) else source.permute((0, 2, 1))
    stacked = (groups, times * padded(rows), depth)
    first = b.edge(queries, (heads, rows, depth))
    edges = [
        Edge(first.source, stacked, (*first.tms, Tm("vstack", times))),
        b.edge(shared, (groups, depth, cols)),
    ]
    product = b.op(MATMUL, edges, (*stacked[:2], cols))
    if rows % TILE:  # The padding of each head's last tile now lies between heads, and a nop drops it.
        unstacked = Edge(product.name, (heads, rows, cols), (Tm("vslice", times),))
        product = b.op("nop", [unstacked], unstacked.shape, f"{product.name}.dc.vslice.0")
    return product.reshape((*left.shape[:-1], cols))


def append_to_cache(b: Builder, cache: OnnxValue, new: OnnxValue) -> OnnxValue:
    """Join rows that a splice cannot. The cache comes with empty rows at its end, and a matmul fills them."""
    if not (b.is_input(cache) and b.on_device(new)):
        raise NoDeviceForm
    (z, held, cols), added = as_matrices(cache.shape), new.shape[-2]

    def with_room(array: np.ndarray) -> np.ndarray:
        return np.pad(array.reshape(z, held, cols), ((0, 0), (0, added), (0, 0)))

    shape = (z, held + added, cols)
    roomy = b.prepared_input("pad", cache, shape, with_room)
    places = constant(np.eye(held + added, added, -held, np.float32))
    result = b.elementwise("add", roomy, b.matmul(places, new.reshape((z, added, cols))).reshape(shape))
    return result.reshape((*cache.shape[:-2], *shape[1:]))


def is_nan_guard(b: Builder, condition: OnnxValue, fill: OnnxValue, x: OnnxValue) -> bool:
    """torch's attention replaces NaN with 0 after its softmax, in case a whole row is masked with -inf.

    Its exporter masks with the lowest finite value, so none arises. If one does, the check against
    onnxruntime reports it.
    """
    if condition.is_constant or not fill.is_constant or not b.on_device(x):
        return False
    test, is_zero = b.nodes[condition.name], math.prod(fill.shape) == 1 and not fill.array.any()
    after_softmax = b.nodes[x.name].original_type == "softmax"
    return is_zero and after_softmax and test.type == "isnan" and test.sources == [x.name]
