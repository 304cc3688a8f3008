"""Ops that make a tensor from numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tilescope.numerics.convert import from_host, masked, packed
from tilescope.shadow.call import BIT_EXACT, GOLDEN, MODELLED, ModelCall, Values, model
from tilescope.shadow.ops.steps import in_ttnn, lower_label, short_name, wrapped


def _converted(call: ModelCall, values: Values) -> Values:
    out = call.outputs[0]
    if out.format is None:
        return wrapped(values, out.dtype)
    exact = np.array(values, np.float32)
    held = exact if call.exact else from_host(exact, out.format)
    if not np.array_equal(held, exact, equal_nan=True):
        lower_label(call, MODELLED, "The values are taken to be rounded as the host rounds them.")
    return held


@model(*in_ttnn("zeros zeros_like ones ones_like full full_like"), label=BIT_EXACT)
def constant(call: ModelCall) -> Values:
    call.ignore(call.names[0])  # It gives only the shape.
    value = call["fill_value"] if "fill_value" in call else int(short_name(call).startswith("ones"))
    return _converted(call, np.full(call.outputs[0].shape, value))


@model("ttnn.from_buffer", label=BIT_EXACT)
def from_buffer(call: ModelCall) -> Values:
    call.ignore("shape")
    return _converted(call, np.reshape(call["buffer"], call.outputs[0].shape))


@model("ttnn.fill", label=MODELLED)
def fill(call: ModelCall) -> Values:
    """The vector unit writes the number to dest, and a 16-bit dest keeps only its upper half."""
    call.ignore(call.names[0])
    out = call.outputs[0]
    if call.exact or out.format in (None, "Float32"):
        return _converted(call, np.full(out.shape, call["fill_value"]))
    return packed(masked(np.full(out.shape, call["fill_value"], np.float32), 7), str(out.format))


@dataclass
class _Draws:
    """Counts the random tensors so far, so that each has other values, and the same ones in all passes."""

    count: int = 0


_DRAWS = _Draws()


@model("ttnn.rand", "ttnn.randn", label=GOLDEN)
def random(call: ModelCall) -> Values:
    call.ignore("shape")
    call.note = "These random values have the device's distribution, but a device would draw others."
    if not call.exact:
        _DRAWS.count += 1
    generator = np.random.default_rng([call["seed"]] if call["seed"] else [0, _DRAWS.count])
    out = call.outputs[0]
    if "low" in call:
        values = generator.uniform(call["low"], call["high"], out.shape)
    else:
        values = generator.standard_normal(out.shape)
    if out.format is None:
        return wrapped(values, out.dtype)
    # Cut rather than rounded, so that none reaches the upper bound.
    return from_host(masked(values.astype(np.float32), 23 if out.dtype == "float32" else 7), out.format)


@model("ttnn.arange", "ttnn.moreh_arange", label=BIT_EXACT)
def arange(call: ModelCall) -> Values:
    call.ignore("end", "output", "untilize_out")  # The output tells its length and layout.
    return _converted(call, call.get("start", 0) + call.get("step", 1) * np.arange(call.outputs[0].shape[-1]))
