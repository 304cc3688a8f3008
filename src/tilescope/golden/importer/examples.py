"""Small models built by code, with seeded random weights. None is trained."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tilescope.golden.ir.graph import Array


class Sketch:
    """An ONNX graph under construction. Tensors are passed around by name."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._weights: list[Any] = []

    def input(self, name: str, shape: Sequence[int | str], element: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, name: str, array: Array) -> str:
        self._weights.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, name: str, shape: Sequence[int], spread: float, mean: float = 0.0) -> str:
        return self.constant(name, self._random.standard_normal(shape, np.float32) * spread + mean)

    def op(self, op_type: str, name: str, *inputs: str | float | list[int], **attributes: Any) -> str:
        """Add a node whose output shares its name. A number or a list becomes a constant."""
        names = [
            value
            if isinstance(value, str)
            else self.constant(f"{name}.{index}", np.array(value, "i8" if isinstance(value, list) else "f4"))
            for index, value in enumerate(inputs)
        ]
        self._nodes.append(helper.make_node(op_type, names, [name], name, **attributes))
        return name

    def dense(self, name: str, x: str, rows: int, cols: int) -> str:
        product = self.op(
            "MatMul", f"{name}/MatMul", x, self.weight(f"{name}.weight", (rows, cols), rows**-0.5)
        )
        return self.op("Add", f"{name}/Add", product, self.weight(f"{name}.bias", (cols,), 0.1))

    def norm(self, name: str, x: str, width: int) -> str:
        gain, bias = (
            self.weight(f"{name}.weight", (width,), 0.1, 1.0),
            self.weight(f"{name}.bias", (width,), 0.1),
        )
        return self.op("LayerNormalization", name, x, gain, bias)

    def conv(self, name: str, x: str, channels: int, filters: int, size: int, stride: int = 1) -> str:
        spread = math.sqrt(2 / (channels * size * size))
        weight = self.weight(f"{name}.weight", (filters, channels, size, size), spread)
        bias = self.weight(f"{name}.bias", (filters,), 0.1)
        return self.op("Conv", name, x, weight, bias, pads=[size // 2] * 4, strides=[stride] * 2)

    def model(self, *outputs: str) -> Any:
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "untrained", self._inputs, results, self._weights)
        return onnx.helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def encoder(layers: int = 3, width: int = 384, tokens: int = 128) -> Any:
    net, head = Sketch(), 64
    ids = net.input("input_ids", (1, tokens), TensorProto.INT64)
    mask = net.input("attention_mask", (1, tokens), TensorProto.INT64)
    mask = net.op(
        "Cast", "mask/Cast", net.op("Unsqueeze", "mask/Unsqueeze", mask, [1, 2]), to=TensorProto.FLOAT
    )
    mask = net.op("Mul", "mask/Mul", net.op("Sub", "mask/Sub", 1.0, mask), -10000.0)
    x = net.op("Gather", "embeddings/Gather", net.weight("embeddings.words", (1000, width), 1.0), ids)
    x = net.op("Add", "embeddings/Add", x, net.weight("embeddings.positions", (tokens, width), 0.5))
    for layer in range(layers):
        at = f"layer.{layer}"
        heads = []
        for role, order in (("query", [0, 2, 1, 3]), ("key", [0, 2, 3, 1]), ("value", [0, 2, 1, 3])):
            dense = net.dense(f"{at}.{role}", x, width, width)
            split = net.op("Reshape", f"{at}.{role}/Reshape", dense, [1, tokens, width // head, head])
            heads.append(net.op("Transpose", f"{at}.{role}/Transpose", split, perm=order))
        scores = net.op(
            "Div", f"{at}.scores/Div", net.op("MatMul", f"{at}.scores/MatMul", *heads[:2]), head**0.5
        )
        weights = net.op("Softmax", f"{at}.scores/Softmax", net.op("Add", f"{at}.scores/Add", scores, mask))
        context = net.op("MatMul", f"{at}.context/MatMul", weights, heads[2])
        context = net.op("Transpose", f"{at}.context/Transpose", context, perm=[0, 2, 1, 3])
        context = net.op("Reshape", f"{at}.context/Reshape", context, [1, tokens, width])
        x = net.op("Add", f"{at}.attention/Residual", net.dense(f"{at}.attention", context, width, width), x)
        x = net.norm(f"{at}.attention_norm", x, width)
        hidden = net.op("Gelu", f"{at}.up/Gelu", net.dense(f"{at}.up", x, width, 4 * width))
        x = net.op("Add", f"{at}.down/Residual", net.dense(f"{at}.down", hidden, 4 * width, width), x)
        x = net.norm(f"{at}.output_norm", x, width)
    return net.model(x)


def mlp() -> Any:
    net = Sketch()
    x = net.op("Gelu", "first/Gelu", net.dense("first", net.input("x", (128, 256)), 256, 512))
    x = net.op("Sigmoid", "second/Sigmoid", net.dense("second", x, 512, 256))
    return net.model(net.dense("third", x, 256, 64))


def cnn() -> Any:
    net = Sketch()
    stem = net.op("Relu", "stem/Relu", net.conv("stem", net.input("image", (1, 3, 32, 32)), 3, 32, 3))
    x = net.op("Relu", "block.first/Relu", net.conv("block.first", stem, 32, 32, 3))
    x = net.op("Add", "block/Residual", net.conv("block.second", x, 32, 32, 1), stem)
    x = net.conv("down", net.op("Relu", "block/Relu", x), 32, 64, 3, stride=2)
    x = net.op("Flatten", "pool/Flatten", net.op("GlobalAveragePool", "pool", net.op("Relu", "down/Relu", x)))
    return net.model(net.dense("classifier", x, 64, 10))


def fork_join(heads: int = 8, tokens: int = 128, head: int = 64) -> Any:
    """The fork yields a head at a time. The long path mixes the heads, so it needs all of them before it
    yields one, and meanwhile the short path must hold them.
    """
    net, width, swap = Sketch(), heads * head, [0, 2, 1, 3]
    fork = net.op("Gelu", "fork", net.input("x", (1, heads, tokens, head)))
    x = net.op("Transpose", "merge/Transpose", net.dense("before", fork, head, head), perm=swap)
    x = net.dense("mix", net.op("Reshape", "merge/Reshape", x, [1, tokens, width]), width, width)
    x = net.op("Reshape", "split/Reshape", x, [1, tokens, heads, head])
    x = net.dense("after", net.op("Transpose", "split/Transpose", x, perm=swap), head, head)
    return net.model(net.op("Add", "join", x, fork))


BUILDERS: dict[str, Callable[[], Any]] = {"encoder": encoder, "mlp": mlp, "cnn": cnn, "fork-join": fork_join}
