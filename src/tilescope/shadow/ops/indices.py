"""Ops that take or give indices. Those that they take are checked here, since the mock device does not."""

from __future__ import annotations

import numpy as np

from tilescope.shadow.call import BIT_EXACT, MODELLED, ModelCall, Unmodelled, Values, model
from tilescope.shadow.ops.movement import moved
from tilescope.shadow.ops.steps import checked, lower_label, rounded


@model("ttnn.embedding", label=BIT_EXACT, moves=True)
def embedding(call: ModelCall) -> Values:
    call.ignore("padding_idx")  # Its row is only kept at hand, and is not zeroed.
    weight = call["weight"]
    table = weight.values.reshape(weight.shape[-2:])
    rows = 2 if call["embeddings_type"].name == "BINARY" else len(table)
    return moved(call, weight, table[checked(call[0].values, rows, "index", "rows of the weight")])


def _places(call: ModelCall) -> tuple[Values, ...]:
    """A NumPy index for each element of `index`, which replaces one coordinate as in torch."""
    source, axis = call[0], call["dim"]
    places = list(np.indices(call["index"].shape, sparse=True))
    places[axis] = checked(call["index"].values, source.shape[axis], "index", f"places along axis {axis}")
    return tuple(places)


@model("ttnn.gather", label=BIT_EXACT, moves=True)
def gather(call: ModelCall) -> Values:
    call.ignore("out", "sparse_grad")
    return moved(call, call[0], call[0].values[_places(call)])


@model("ttnn.scatter", "ttnn.scatter_add", label=BIT_EXACT)
def scatter(call: ModelCall) -> Values:
    how = "add" if call.op.endswith("add") else call["reduce"]
    result, places = np.array(call[0].values), _places(call)
    source = call["src"].values[tuple(map(slice, call["index"].shape))]
    if how is None:
        result[places] = source
        return moved(call, call[0], result)
    steps = {"add": np.add, "multiply": np.multiply, "amax": np.maximum, "amin": np.minimum}
    if how not in steps:
        raise Unmodelled(f"reduce={how!r} is not modelled")
    lower_label(call, MODELLED, "Values that meet in one place are combined in float32.")
    steps[how].at(result, places, source)
    return rounded(call, result)


@model("ttnn.argmax", label=BIT_EXACT)
def argmax(call: ModelCall) -> Values:
    call.ignore("keepdim", "enable_secondary_dm")
    return rounded(call, np.argmax(call[0].values, call["dim"]))


@model("ttnn.topk", "ttnn.sort", label=MODELLED)
def in_order(call: ModelCall) -> list[Values]:
    call.ignore("k", "sorted", "stable", "out")
    call.note = "Where values are equal, the device may give their indices in another order."
    values, axis = call[0].values, call["dim"]
    descending = call["largest"] if "largest" in call else call["descending"]
    order = np.argsort(-values if descending else values, axis, kind="stable")
    order = order.take(range(call.outputs[0].shape[axis]), axis)
    labels = call.get("indices_tensor")
    indices = order if labels is None else np.take_along_axis(labels.values, order, axis)
    return [moved(call, call[0], np.take_along_axis(values, order, axis)), rounded(call, indices, 1)]


@model("ttnn.plus_one", label=BIT_EXACT)
def plus_one(call: ModelCall) -> Values:
    values = call[0].values
    skipped = (values < 0) if call["skip_negative_entries"] else False
    return rounded(call, np.where(skipped, values, values + 1))
