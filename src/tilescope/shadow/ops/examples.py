"""A few small models."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilescope import numerics
from tilescope.shadow.call import BIT_EXACT, Call, Operand, Unmodelled, model


@model("ttnn.add", "ttnn.add_", label=BIT_EXACT)
def add(call: Call) -> Any:
    first, second = call[0], call[1]
    if not isinstance(first, Operand) or not isinstance(second, Operand):
        raise Unmodelled("a scalar operand is not modelled")
    if call.exact:
        return first.values + second.values
    return numerics.pack(
        numerics.elementwise("add", first.values, second.values), str(call.outputs[0].format)
    )


@model("ttnn.relu", label=BIT_EXACT)
def relu(call: Call) -> Any:
    return np.maximum(call[0].values, 0)


@model("ttnn.reshape", "ttnn.to_memory_config", "ttnn.to_layout", label=BIT_EXACT, moves=True, host=True)
def same_values(call: Call) -> Any:
    call.ignore("shape")
    return call[0].values
