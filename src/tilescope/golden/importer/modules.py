"""The path of the framework's module that each ONNX node came from, such as `model.layers.3.mlp.up_proj`.

torch's exporter records it in a node's metadata. Its older exporter, like TensorFlow's, spells it in the
node's name. Failing both, the name of a weight tells which module uses it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from tilescope.torch_export import SCOPES

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_WEIGHT_NAME = re.compile(r"([\w.]+)\.(?:weight|bias|gamma|beta|running_mean)(?:_quantized|_transposed)?")


class ModulePaths:
    """Read from a model as it was exported, and asked about its nodes once they have been folded."""

    def __init__(self, graph: Any) -> None:
        weights = {tensor.name for tensor in graph.initializer}
        self._by_name: dict[str, str] = {}
        self._by_output: dict[str, str] = {}
        for node in graph.node:
            path = _from_metadata(node)
            if path is not None and node.op_type in _CONVOLUTIONS:
                # One that torch has folded a batch norm into has that one's scopes, but its own weight.
                path = _from_weights(node.input[1:2]) or path
            if path is None:
                path = _from_name(node.name)
            if path is None:
                path = _from_weights(name for name in node.input if name in weights)
            if path is not None:
                self._by_name[node.name or node.output[0]] = path
                self._by_output |= dict.fromkeys(filter(None, node.output), path)
        self._is_scoped = any(_from_metadata(node) is not None or "/" in node.name for node in graph.node)
        self._name_products_by_their_bias(graph)

    def _name_products_by_their_bias(self, graph: Any) -> None:
        """An exporter transposes the weight of a linear layer, and that loses its name."""
        products = {node.output[0] for node in graph.node if node.op_type == "MatMul"}
        for node in graph.node:
            if node.op_type == "Add" and node.output[0] in self._by_output:
                for name in products.intersection(node.input):
                    self._by_output.setdefault(name, self._by_output[node.output[0]])

    def of(self, node: Any) -> str:
        """Ask in the order of the graph. The answer is "" for the model's own level, or if nothing tells."""
        path = self._by_name.get(node.name, self._by_output.get(node.output[0]))
        if path is None and self._is_scoped:
            # An optimiser made this node, so it belongs with what it reads.
            path = next((self._by_output[name] for name in node.input if name in self._by_output), "")
            self._by_output |= dict.fromkeys(filter(None, node.output), path)
        return path or ""


def _from_metadata(node: Any) -> str | None:
    text = next((entry.value for entry in node.metadata_props if entry.key == SCOPES), None)
    if not isinstance(text, str):
        return None
    scopes: list[str] = re.findall(r"'([^']*)'", text)
    return scopes[-2] if len(scopes) > 1 else ""


def _from_name(name: str) -> str | None:
    """`/layer1/layer1.0/conv1/Conv` is in `layer1.0.conv1`: an item of a list repeats the list's name."""
    if "/" not in name:
        return None
    scopes: list[str] = []
    for scope in filter(None, name.partition(";")[0].split("/")[:-1]):
        if scopes and scope.startswith(f"{scopes[-1]}."):
            scopes.pop()
        scopes.append(scope)
    return ".".join(scopes)


def _from_weights(names: Iterable[str]) -> str | None:
    return next((match[1] for name in names if (match := _WEIGHT_NAME.fullmatch(name))), None)
