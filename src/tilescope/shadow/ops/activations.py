"""The vector unit's functions, for unary ops and wherever another op takes one as an activation."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilescope.numerics.compute import ComputeCore
from tilescope.numerics.convert import packed
from tilescope.numerics.vector import FUNCTIONS
from tilescope.shadow.call import GOLDEN, MODELLED, ModelCall, Unmodelled, Values
from tilescope.shadow.ops.steps import lower_label


def _in_torch(name: str, **options: Any) -> Callable[..., Values]:
    def function(x: Values, *parameters: float) -> Values:
        import torch

        result: Values = getattr(torch.nn.functional, name)(torch.tensor(x), *parameters, **options).numpy()
        return result

    return function


_SELECTIONS: dict[str, Callable[..., Values]] = {
    "abs": np.abs,
    "hardtanh": lambda x, low=-1.0, high=1.0: np.clip(x, low, high),
    "identity": lambda x: x,
    "neg": np.negative,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x, limit=6.0: np.clip(x, 0, limit),
    "relu_max": lambda x, limit: np.maximum(np.minimum(x, limit), 0),
    "relu_min": np.maximum,
}
"""Functions that only choose among values, or change a sign."""

_EXACT: dict[str, Callable[..., Values]] = {
    **_SELECTIONS,
    "cos": np.cos,
    "elu": _in_torch("elu"),
    "exp": np.exp,
    "gelu": _in_torch("gelu"),
    "gelu_tanh": _in_torch("gelu", approximate="tanh"),
    "hardsigmoid": _in_torch("hardsigmoid"),
    "hardswish": _in_torch("hardswish"),
    "leaky_relu": _in_torch("leaky_relu"),
    "log": np.log,
    "mish": _in_torch("mish"),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "selu": _in_torch("selu"),
    "sigmoid": _in_torch("sigmoid"),
    "silu": _in_torch("silu"),
    "sin": np.sin,
    "softplus": _in_torch("softplus"),
    "sqrt": np.sqrt,
    "square": np.square,
    "tanh": np.tanh,
}
_TAKE_PARAMETERS = ("elu", "hardtanh", "leaky_relu", "relu6", "relu_max", "relu_min", "softplus")
_HAVE_A_FAST_MODE = ("exp", "gelu", "log", "mish", "rsqrt", "sigmoid", "sqrt", "tanh")


@dataclass(frozen=True)
class Activation:
    name: str
    parameters: tuple[float, ...] = ()
    approximate: bool = False

    def __post_init__(self) -> None:
        if self.name not in _EXACT:
            raise Unmodelled(f"the activation {self.name} is not modelled")
        if self.approximate and self.name not in FUNCTIONS:
            raise Unmodelled(f"the approximate mode of {self.name} is not modelled")

    @classmethod
    def of(cls, given: Any) -> Activation:
        """From any of ttnn's spellings: text, a UnaryOpType with or without parameters, a UnaryWithParam."""
        parameters: Any
        if isinstance(given, str):
            return cls(given.removesuffix("_approx"), approximate=given.endswith("_approx"))
        if isinstance(given, list | tuple):
            kind, *parameters = given
        elif hasattr(given, "op_type"):
            kind, parameters = given.op_type, getattr(given, "params", None)
        else:
            kind, parameters = given, []
        name = {"recip": "reciprocal"}.get(kind.name.lower(), kind.name.lower())
        if parameters is None and name in (*_TAKE_PARAMETERS, *_HAVE_A_FAST_MODE):
            raise Unmodelled(f"ttnn hides the parameters of this {name}. Pass a ttnn.UnaryWithParam")
        if name in _HAVE_A_FAST_MODE:
            # The first parameter of sigmoid is the part of the tile that it works on.
            flags = parameters[1:] if name == "sigmoid" else parameters
            return cls(name, approximate=any(flags))
        if parameters and name not in _TAKE_PARAMETERS:
            raise Unmodelled(f"the parameters of the activation {name} are not modelled")
        return cls(name, tuple(map(float, parameters or ())))

    def apply(self, call: ModelCall, compute: ComputeCore, x: Values) -> Values:
        """The contents of dest on the device, or the true function in an exact pass."""
        if call.exact or (self.name in _SELECTIONS and not self.parameters):
            return np.asarray(_EXACT[self.name](x, *self.parameters), x.dtype)
        if self.name in FUNCTIONS:
            if self.name not in ("exp", "gelu") or not self.approximate or compute.fp32_dest:
                lower_label(call, MODELLED, f"The vector unit's {self.name} may differ in the last bit.")
            return compute.function(self.name, np.atleast_1d(x), approximate=self.approximate)
        # Inside a larger op whose arithmetic is modelled, that arithmetic is most of the error.
        alone = all(each.name.startswith("Unary") for each in call.device_ops)
        lower_label(call, GOLDEN if alone else MODELLED, f"{self.name} is the true function, rounded once.")
        return packed(np.asarray(_EXACT[self.name](x, *self.parameters), np.float32), compute.dest_format)


def apply_all(call: ModelCall, compute: ComputeCore, x: Values, activations: Iterable[Any]) -> Values:
    for each in activations:
        x = Activation.of(each).apply(call, compute, x)
    return x
