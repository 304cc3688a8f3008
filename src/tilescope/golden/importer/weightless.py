"""Importing a model without the values of its large weights. Placement needs only their shapes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import helper

from tilescope.golden.ir.graph import Array, Dims


def detach_unread_weights(graph: Any) -> set[str]:
    """Make graph inputs of the weights that are still external, so that onnxruntime reads none."""
    names = set()
    for index, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.data_location == tensor.EXTERNAL:
            names.add(tensor.name)
            graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            del graph.initializer[index]
    return names


def fold_stand_ins(
    nodes: list[Any],
    unread: set[str],
    constants: dict[str, Array],
    shapes: Mapping[str, Dims],
    dtypes: Mapping[str, np.dtype[Any]],
) -> list[Any]:
    """Add a stand-in to `constants` for each weight and for all that would be folded from it.

    A stand-in is one value, seen at every index, so it takes no memory. The nodes that are left are returned.
    """

    def stand_in(name: str) -> Array:
        return np.broadcast_to(np.array(dtypes[name].kind == "f", dtypes[name]), shapes[name])

    constants |= {name: stand_in(name) for name in unread if name in shapes}
    absent, left = set(unread), []
    for node in nodes:
        operands, results = list(filter(None, node.input)), list(filter(None, node.output))
        is_folded = all(name in constants for name in operands) and all(name in shapes for name in results)
        if is_folded and absent.intersection(operands):
            constants |= {name: stand_in(name) for name in results}
            absent.update(results)
        else:
            left.append(node)
    return left
