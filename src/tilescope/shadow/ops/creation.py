"""Ops that make a tensor from numbers. Random ones have no model, since their bits are the device's own."""

from __future__ import annotations

import numpy as np

from tilescope.numerics.convert import from_host
from tilescope.shadow.call import BIT_EXACT, MODELLED, Call, Values, model
from tilescope.shadow.ops.steps import in_ttnn, lower_label, short_name, wrapped


def _converted(call: Call, values: Values) -> Values:
    out = call.outputs[0]
    if out.format is None:
        return wrapped(values, out.dtype)
    exact = np.array(values, np.float32)
    held = exact if call.exact else from_host(exact, out.format)
    if not np.array_equal(held, exact, equal_nan=True):
        lower_label(call, MODELLED, "The values are taken to be rounded as the host rounds them.")
    return held


@model(*in_ttnn("zeros zeros_like ones ones_like full full_like fill"), label=BIT_EXACT)
def constant(call: Call) -> Values:
    call.ignore(call.names[0])  # It gives only the shape.
    value = call["fill_value"] if "fill_value" in call else int(short_name(call).startswith("ones"))
    return _converted(call, np.full(call.outputs[0].shape, value))


@model("ttnn.arange", label=BIT_EXACT)
def arange(call: Call) -> Values:
    call.ignore("end")  # The output's length tells it.
    return _converted(call, call.get("start", 0) + call.get("step", 1) * np.arange(call.outputs[0].shape[-1]))
