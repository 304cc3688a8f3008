"""What ttnn says about a query."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any, Required, TypedDict

from tilescope.chips.floorplans import FLOOR_PLANS
from tilescope.chips.formats import TILE
from tilescope.constraints import ops
from tilescope.constraints.query import Query, Shard, Tensor, by, memory_text, parse_tensor
from tilescope.model.report import Chip
from tilescope.readers.l1 import Cores, Holder, L1Map, Role, circular_buffers, parse_cores


class DeviceFacts(TypedDict):
    """What `child.py` sends first."""

    cols: int
    rows: int
    usable_l1_bytes: int


class DescribedTensor(TypedDict):
    shape: list[int]
    dtype: str
    layout: str
    memory: str | dict[str, Any]
    pages: int
    page_bytes: int


class Reply(TypedDict, total=False):
    """What `child.py` sends for one op, and what the cache keeps. It has as much as ttnn got to."""

    legal: Required[bool]
    error: str
    error_stage: str | None
    inputs: list[DescribedTensor]
    output: DescribedTensor
    cb_peak: int
    l1_peak: int
    output_bytes: int
    factories: list[str]
    cbs: list[tuple[int, str, bool]]
    """Each buffer's size, its cores, and whether it only aliases a tensor."""


@dataclass(frozen=True)
class Answer:
    """Byte figures are per core. They are None if ttnn refused the op before it could size it."""

    query: Query | None
    """None if the query was malformed."""
    legal: bool | None
    """None if ttnn gave no verdict: the query was malformed or timed out."""
    cb_peak: int | None = None
    """Circular buffers, dataflow buffers and scratchpad, leaving out those that alias a tensor."""
    l1_peak: int | None = None
    """The L1 tensors that the op allocates; its inputs are not among them."""
    output_bytes: int | None = None
    error: str | None = None
    error_stage: str | None = None
    """`query`, `input_allocation`, `no_dispatch`, `dispatch`, `crash` or `timeout`."""
    output: Tensor | None = None
    factories: tuple[str, ...] = ()
    cores: Cores = frozenset()
    """Those with a shard of the output; for an interleaved output, those with circular buffers."""
    l1: L1Map = L1Map(())  # noqa: RUF009

    @property
    def l1_bytes(self) -> int | None:
        """Inputs, circular buffers and new tensors together."""
        return None if self.cb_peak is None else self.l1.total_bytes

    @property
    def reason(self) -> str | None:
        """The readable part of the error."""
        return self.error and " ".join(self.error.split("info:\n")[-1].split())

    @property
    def rule(self) -> str | None:
        """The reason with its particular numbers taken out, by which refusals are grouped."""
        if self.reason is None:
            return None
        general = re.sub(r"^\w+Config: ", "", self.reason)
        # Numbers that stand alone, and those that start a core such as [3-4], but not an index such as [1].
        return re.sub(r"(?<![\w\[])\d+\b|(?<=\[)\d+(?=[-,])", "#", general)

    def to_json(self) -> dict[str, Any]:
        names = ("legal", "cb_peak", "l1_peak", "output_bytes", "error", "error_stage", "reason", "l1_bytes")
        return {name: getattr(self, name) for name in names} | {"cores": len(self.cores) or None}


def from_reply(query: Query, reply: Reply, chip: Chip) -> Answer:
    """Turn what the child sent into an answer with a map of L1."""
    labels = ops.OPS[query.op].operands
    holders = [
        _holder(f"input {label}", "input", described, chip)
        for label, described in zip(labels, reply.get("inputs", ()), strict=False)
        if described["memory"] != "dram"
    ]
    output, cores = None, frozenset[tuple[int, int]]()
    if "output" in reply:
        output = _tensor(reply["output"])
        buffers = [(size, parse_cores(ranges), borrowed) for size, ranges, borrowed in reply["cbs"]]
        holders[:0] = circular_buffers((size, where) for size, where, borrowed in buffers if not borrowed)
        cores = _shard_cores(output) or cores.union(*(where for _, where, _ in buffers))
        if reply["output_bytes"]:
            holders.append(Holder("output", "output", reply["output_bytes"], *_placement(output)))
        if (temporary := reply["l1_peak"] - reply["output_bytes"]) > 0:
            holders.append(Holder("temporaries", "temporary", temporary))
    elif overflow := _overflow(query, reply, chip):
        holders.insert(0, overflow)
    passed_on = ("legal", "cb_peak", "l1_peak", "output_bytes", "error", "error_stage")
    fields: dict[str, Any] = {name: reply.get(name) for name in passed_on}
    factories, l1 = tuple(reply.get("factories", ())), L1Map(tuple(holders))
    return Answer(query, **fields, output=output, factories=factories, cores=cores, l1=l1)


def _overflow(query: Query, reply: Reply, chip: Chip) -> Holder | None:
    """What did not fit. ttnn then gives no figures, but its message holds the size."""
    error = reply["error"]
    if end := re.search(r"(?:grow to|region ends at) (\d+)", error):
        base = FLOOR_PLANS[chip.arch].metal_l1_bytes - (chip.usable_l1_bytes or 0)
        return Holder("circular buffers", "circular buffers", int(end[1]) - base, parse_cores(error) or None)
    size = re.search(r"L1 buffer across .* each bank needs to store (\d+) B", error)
    if size and reply["error_stage"] == "input_allocation":
        in_l1 = [tensor for tensor in query.inputs if tensor.memory != "dram"]
        return Holder("input", "input", int(size[1]), _shard_cores(in_l1[0]) if len(in_l1) == 1 else None)
    return None


def _tensor(described: DescribedTensor) -> Tensor:
    fields = {key: described.get(key) for key in ("dtype", "layout", "memory")}
    return parse_tensor(fields | {"shape": described["shape"] or [1]}, "ttnn's tensor")


def _holder(label: str, role: Role, described: DescribedTensor, chip: Chip) -> Holder:
    tensor = _tensor(described)
    if isinstance(tensor.memory, Shard) and tensor.memory.shard_shape:
        height, width = tensor.memory.shard_shape
        pages = height * width // TILE**2 if tensor.layout == "tile" else height
    else:
        pages = math.ceil(described["pages"] / (chip.rows * chip.cols))
    return Holder(label, role, pages * described["page_bytes"], *_placement(tensor))


def _placement(tensor: Tensor) -> tuple[Cores | None, str]:
    return _shard_cores(tensor), f"{by(tensor.shape)} {tensor.dtype}, {memory_text(tensor.memory)}"


def _shard_cores(tensor: Tensor) -> Cores | None:
    """The cores that really get a shard, which may be fewer than the grid has."""
    shard = tensor.memory
    if not isinstance(shard, Shard) or shard.grid_xy is None or shard.shard_shape is None:
        return None
    if tensor.layout == "tile":
        height, width = (tiles * TILE for tiles in tensor.tiles)
    else:
        height, width = math.prod(tensor.shape[:-1]), tensor.shape[-1]
    down, across = math.ceil(height / shard.shard_shape[0]), math.ceil(width / shard.shard_shape[1])
    row_major = shard.orientation == "row_major"
    if shard.sharding == "block":
        cores = [(minor, major) for major in range(down) for minor in range(across)]
    else:
        cores = [divmod(index, shard.grid_xy[0 if row_major else 1])[::-1] for index in range(down * across)]
    return frozenset(cores if row_major else ((y, x) for x, y in cores))
