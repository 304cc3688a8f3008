"""One decode step of a language model: a new token, and a KV cache that holds the earlier ones."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from tilescope.errors import InputError
from tilescope.golden.importer.inputs import Declared

KNOB = "TILESCOPE_KV_CACHE"
_PER_TOKEN = ("input_ids", "position_ids", "token_type_ids")


def is_cache(name: str) -> bool:
    """Such an input is (batch, heads, earlier tokens, width), in this export as in Optimum's."""
    return bool(re.fullmatch(r"past_key_values\.\d+\.(key|value)|past_(key|value)_\d+", name))


def decode_shapes(
    declared: Sequence[Declared], given: Mapping[str, Sequence[int]], length: int
) -> dict[str, Sequence[int]]:
    """The shapes of a step with `length` earlier tokens. Those that the user gave stand."""
    caches = {item.name: item.axes for item in declared if is_cache(item.name) and len(item.axes or ()) == 4}
    if not caches:
        raise InputError(
            f"{KNOB} asks for a decode step, but the model has no inputs such as past_key_values.0.key. "
            "Unset it, or give the model as hf:OWNER/REPO or as a checkpoint's folder."
        )
    batch, tokens = given["input_ids"] if len(given.get("input_ids", ())) == 2 else (1, 1)
    shapes: dict[str, Sequence[int]] = dict.fromkeys(_PER_TOKEN, (batch, tokens))
    shapes["attention_mask"] = (batch, length + tokens)
    for name, axes in caches.items():
        if axes and isinstance(axes[1], int) and isinstance(axes[3], int):
            shapes[name] = (batch, axes[1], length, axes[3])
    return {item.name: shapes[item.name] for item in declared if item.name in shapes} | dict(given)
