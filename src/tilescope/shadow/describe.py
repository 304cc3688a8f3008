"""ttnn's objects as plain data for the journal."""

from __future__ import annotations

import enum
import functools
import math
import numbers
import re
from collections.abc import Mapping
from typing import Any

import ttnn

Json = dict[str, Any]
_HAS_FIELDS = re.compile(r"Config(uration)?$|Param$|^Tile$|Spec$")
_LONGEST_LIST = 64
_memories: dict[str, Json] = {}


def cores(ranges: Any) -> list[list[int]]:
    return [[each.start.x, each.start.y, each.end.x, each.end.y] for each in ranges.ranges()]


def memory(config: Any) -> Json:
    text = str(config)
    if text not in _memories:
        found: Json = {"buffer": config.buffer_type.name, "layout": config.memory_layout.name}
        if spec := config.shard_spec or config.nd_shard_spec:
            shape = spec.shape if config.shard_spec else spec.shard_shape
            found.update(shard_shape=list(shape), orientation=spec.orientation.name, cores=cores(spec.grid))
        _memories[text] = found
    return _memories[text]


def is_on_device(tensor: Any) -> bool:
    return bool(tensor.storage_type() == ttnn.StorageType.DEVICE)


def is_live(tensor: Any) -> bool:
    """On a device, with its buffer. A view still says that it is allocated once its buffer is freed."""
    return is_on_device(tensor) and tensor.is_allocated() and tensor.buffer_unique_id() is not None


def type_name(dtype: Any) -> str:
    return str(dtype.name).lower()


def tensor(value: Any) -> Json:
    found = {
        "shape": tuple(value.shape),
        "padded_shape": tuple(value.padded_shape),
        "dtype": type_name(value.dtype),
        "layout": value.layout.name,
        "memory": memory(value.memory_config()) if is_on_device(value) else None,
    }
    if found["layout"] == "TILE" and (tile := list(value.tile.tile_shape)) != [32, 32]:
        found["tile"] = tile
    return found


def field_names(config: Any) -> tuple[str, ...]:
    return _properties(config.__class__)


@functools.cache
def _properties(kind: type) -> tuple[str, ...]:
    return tuple(name for name in dir(kind) if isinstance(getattr(kind, name), property))


def _fields(config: Any, tensors: list[Any]) -> Json:
    found: Json = {"type": type(config).__name__}
    if " object at 0x" not in (text := repr(config)):
        found["text"] = text
    for name in field_names(config):
        try:
            found[name] = argument(getattr(config, name), tensors)
        except (TypeError, RuntimeError):  # A field of a C++ type that has no Python form.
            continue
    return found


def argument(value: Any, tensors: list[Any]) -> Any:
    """`value` as JSON. Each tensor is added to `tensors`, and stands as its position there."""
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, ttnn.Tensor):
        tensors.append(value)
        return {"tensor": len(tensors) - 1}
    if isinstance(value, list | tuple | ttnn.Shape):
        items = [argument(each, tensors) for each in value]
        is_long = len(items) > _LONGEST_LIST and not isinstance(items[0], dict)
        return {"type": "list", "length": len(items)} if is_long else items
    if isinstance(value, ttnn.MemoryConfig):
        return memory(value)
    if isinstance(value, ttnn.CoreCoord | ttnn.CoreGrid):
        return [value.x, value.y]
    if isinstance(value, ttnn.CoreRangeSet):
        return cores(value)
    if _HAS_FIELDS.search(type(value).__name__):
        return _fields(value, tensors)
    return {"type": type(value).__name__}


def arguments(given: Mapping[str, Any]) -> Json:
    tensors: list[Any] = []
    return {name: argument(value, tensors) for name, value in given.items()}
