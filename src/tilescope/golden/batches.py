"""A model's own batch, which is one input here and the microbatch in PyBuda."""

from __future__ import annotations

from tilescope.golden.departures import Departure
from tilescope.golden.importer.model import Model

_OVER_IMAGES = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"}


def batch_notes(model: Model) -> list[str]:
    sizes = {model.shapes[name][0] for name in model.inputs if _has_batch_axis(model, name)}
    if len(sizes) != 1 or (batch := sizes.pop()) < 2:
        return []
    has_images = any(
        node.type in _OVER_IMAGES and len(model.shapes[node.inputs[0]]) > 3 for node in model.nodes
    )
    items = "images" if has_images else "samples"
    return [
        Departure(
            f"One input is {batch} {items}, so multiply inputs/s by {batch} for {items}/s. PyBuda would make "
            f"the batch its microbatch, and place the model for one. To compile as it does, give a batch "
            f"of 1 and set TILESCOPE_MICROBATCH={batch}."
        )
    ]


def _has_batch_axis(model: Model, name: str) -> bool:
    """The rows of a plain matrix may be anything, but those of token ids are a batch."""
    return len(model.shapes[name]) >= (3 if model.dtypes[name].kind == "f" else 2)
