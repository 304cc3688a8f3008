"""Host tensors hold real data, so only their float32 references are kept here."""

from __future__ import annotations

import math
import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
import ttnn

from tilescope.shadow import describe
from tilescope.shadow.call import INTEGER_TYPES, Chip, Values
from tilescope.shadow.store import Content, Shadow, Slot, array_type, implausible, padded

_MESH = ttnn._ttnn.multi_device
_FEWEST_TO_RECOGNISE = 16
_REMEMBERED_RESULTS = 8


def as_array(tensor: Any) -> Values:
    """A torch tensor's values, in memory of their own."""
    kind = torch.float32 if tensor.is_floating_point() else torch.int64
    values: Values = tensor.detach().to(kind, copy=True, memory_format=torch.contiguous_format).numpy()
    return values


def host_chips(count: int) -> tuple[Chip, ...]:
    return tuple((0, position) for position in range(count))


def shard_values(host: Any) -> list[Values]:
    """Each shard's values. Equal shards, as those of a replicated tensor, are one array."""
    shards = [as_array(each.to_torch()).reshape(tuple(host.shape)) for each in _MESH.get_device_tensors(host)]
    return [shards[0] if each is shards[0] or np.array_equal(each, shards[0]) else each for each in shards]


def padding_of(host: Any) -> float:
    """The value with which a host tensor was padded to whole tiles."""
    if math.prod(host.shape) in (0, math.prod(host.padded_shape)):
        return 0
    return float(_MESH.get_device_tensors(host)[0].to_torch_with_padded_shape().flatten()[-1].item())


def _raw_shards(host: Any) -> list[Any]:
    buffers = host.host_buffer()
    shards = (buffers.get_shard(each) for each in ttnn.MeshCoordinateRange(buffers.shape()))
    return [torch.from_dlpack(each) for each in shards if each is not None]


def _encoded(values: Values, like: Any, byte_count: int, padding: float) -> Any:
    """The bytes that a host tensor with the type, layout and padding of `like` has for these values."""
    dtype = describe.type_name(like.dtype)
    options = {"data_type": like.dtype, "layout": like.layout}
    if like.layout == ttnn.TILE_LAYOUT:
        options["tile"] = like.tile

    def encode(array: Values, **more: Any) -> Any:
        source = torch.from_numpy(np.array(array, dtype if dtype in INTEGER_TYPES else np.float32, order="C"))
        return _raw_shards(ttnn.Tensor(tensor=source, preserve_nan_values=True, **options, **more))[0].clone()

    if like.memory_config().is_sharded():
        encoded = encode(values, mem_config=like.memory_config(), pad_value=padding)
        if len(encoded) == byte_count:
            return encoded
    return encode(padded(values, tuple(like.padded_shape), padding))


def fill(host: Any, shards: Sequence[Values], padding: float) -> None:
    """Put values into the host tensor that the mock has filled with zeros."""
    if math.prod(host.shape):
        for target, values in zip(_raw_shards(host), shards, strict=False):
            target.copy_(_encoded(values, host, len(target), padding))


def float32_twin(host: Any, shards: Sequence[Values]) -> Any:
    """A host tensor like this one, with these values in float32."""
    twins = [
        ttnn.Tensor(tensor=torch.from_numpy(np.array(each)), data_type=ttnn.float32, layout=host.layout)
        for each in shards
    ]
    if len(twins) == 1:
        return twins[0]
    twin = _MESH.from_host_shards(twins, host.host_buffer().shape())
    twin.update_tensor_topology(host.tensor_topology())
    return twin


class HostTensors:
    """A host tensor can have no weak reference, so it is held until the program holds it no more."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[Any, Shadow]] = {}

    def sweep(self) -> None:
        # The two references are the entry's and the one passed to `getrefcount`.
        for key in [key for key, entry in self._held.items() if sys.getrefcount(entry[0]) <= 2]:
            del self._held[key]

    def forget(self) -> None:
        self._held.clear()

    def shadow(self, host: Any) -> Shadow | None:
        entry = self._held.get(id(host))
        return entry[1] if entry else None

    def remember(self, host: Any, shadow: Shadow) -> None:
        self.sweep()
        self._held[id(host)] = host, shadow

    def remember_references(
        self, host: Any, references: Sequence[Values], like: Shadow | None = None
    ) -> None:
        contents = [Content(each, each) for each in references]
        chips = dict(zip(host_chips(len(contents)), contents, strict=True))
        self.remember(host, Shadow(chips, overridden=like is not None and like.overridden))

    def remember_unknown(self, host: Any, index: int) -> None:
        chips = host_chips(len(_MESH.get_device_tensors(host)))
        self.remember(host, Shadow(dict.fromkeys(chips, Content(unknown_from=index))))

    def unknown_from(self, host: Any) -> int | None:
        shadow = self.shadow(host)
        contents = shadow.chips.values() if shadow else ()
        return next((each.unknown_from for each in contents if each.unknown_from is not None), None)

    def references(self, host: Any) -> list[Values] | None:
        shadow = self.shadow(host)
        found = [each.reference for each in shadow.chips.values()] if shadow else []
        known = [each for each in found if each is not None]
        return known if known and len(known) == len(found) else None

    def slot(self, host: Any) -> Slot:
        """The tensor's values as they are now, with whatever is remembered of it."""
        facts, known = describe.tensor(host), self.shadow(host) or Shadow()
        shards = shard_values(host)
        chips = host_chips(len(shards))
        was_downloaded = bool(known.value_ids) and chips[0] in known.chips
        padding = known.chips[chips[0]].padding if was_downloaded else padding_of(host)
        contents: dict[Chip, Content] = {}
        for chip, values in zip(chips, shards, strict=True):
            content = known.chips.get(chip) or Content(values, values)
            if content.reference is not None:
                reference = content.reference.reshape(values.shape)
                reference = values if np.array_equal(values, reference) else reference
                content = replace(content, device=values, reference=reference, private=False)
                content.padded_shape, content.padding = facts["padded_shape"], padding
            first = contents.get(chips[0])
            if first and first.device is values and np.array_equal(first.reference, content.reference):  # type: ignore[arg-type]
                content = first
            contents[chip] = content
        return Slot(Shadow(contents, overridden=known.overridden, value_ids=known.value_ids), facts, chips)


class _Result(NamedTuple):
    tensor: Any
    values: Values
    reference: Values
    shadow: Shadow


class TorchResults:
    """Recognises one of the latest results of `to_torch` when the program hands it back.

    It may have been reshaped, sliced, permuted, copied or cast. After any arithmetic in torch it is a new
    input, and its reference starts again from the values given.
    """

    def __init__(self) -> None:
        self._latest: deque[_Result] = deque(maxlen=_REMEMBERED_RESULTS)
        self.unknown_from: int | None = None
        """The cause of the last result that was unknown."""

    def remember(self, tensor: Any, reference: Values, shadow: Shadow) -> None:
        if tensor.is_floating_point() and tensor.is_contiguous() and not tensor.storage_offset():
            summary = Shadow(overridden=shadow.overridden, value_ids=dict(shadow.value_ids))
            self._latest.append(_Result(tensor, as_array(tensor), reference, summary))

    def cause_of_unknown(self, source: Any) -> int | None:
        """An input with the marks of unknown values in it is unknown too, whatever torch did in between."""
        if self.unknown_from is None:
            return None
        values = as_array(source)
        marks = [implausible(each) for each in ("int32", "uint32", "uint16")]
        is_marked = np.isnan(values) if values.dtype == array_type("float32") else np.isin(values, marks)
        return self.unknown_from if is_marked.any() else None

    def recognise(self, source: Any) -> tuple[Any, Shadow] | None:
        """The reference of a torch tensor that came from the device, and the shadow that it came from."""
        if not source.is_floating_point():
            return None
        for result in reversed(self._latest):
            pair = [
                torch.from_numpy(np.ascontiguousarray(each)) for each in (result.values, result.reference)
            ]
            if source.untyped_storage().data_ptr() == result.tensor.untyped_storage().data_ptr():
                place = source.shape, source.stride(), source.storage_offset()
                values, reference = (each.as_strided(*place) for each in pair)
            elif source.numel() == result.values.size >= _FEWEST_TO_RECOGNISE:
                values, reference = (each.reshape(source.shape) for each in pair)
            else:
                continue
            if torch.equal(source.detach().float(), values):
                return reference, result.shadow
        return None
