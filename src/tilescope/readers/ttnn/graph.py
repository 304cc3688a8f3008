"""TT-NN's graph capture: a bare list of nodes, or a report that holds one under `graph`."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tilescope.chips.formats import TILE
from tilescope.errors import InputError
from tilescope.io.structured import load_json
from tilescope.model.report import Chip
from tilescope.model.status import Basis
from tilescope.readers.l1 import Cores, Holder, L1Map, Role, SequencedOp, circular_buffers, parse_cores
from tilescope.readers.op_calls import OpCall, stated_shard
from tilescope.readers.ttnn.sequence import OpSequence, assumed_chip
from tilescope.wording import some_of

Node = dict[str, Any]
SCRATCH = ("circular_buffer_allocate", "dataflow_buffer_allocate", "scratchpad_allocate")
_L1_TYPES = ("L1", "L1_SMALL")
_L1_CODES = (1, 3)
PRECISION = re.compile(r"math_fidelity=(\w+)[^)]*fp32_dest_acc_en=(\w+)")
# A report's keys are sorted, so megabytes of pages may come before its first node.
_REPORT_START = re.compile(r'\s*\{\s*"(buffer_pages(_by_address)?|cluster_descriptor|per_operation_buffers)"')


def recognises(head: str, _: Path) -> bool:
    has_nodes = head.lstrip().startswith(("[", "{")) and re.search(r'"node_type"\s*:\s*"capture_start"', head)
    return bool(has_nodes or _REPORT_START.match(head))


def parse(text: str, path: Path) -> OpSequence:
    document = load_json(text, path)
    report = document if isinstance(document, dict) else {"graph": document}
    nodes = report.get("graph", report.get("content"))
    if not isinstance(nodes, list) or not all(isinstance(n, dict) and "node_type" in n for n in nodes):
        raise InputError("has no list of nodes. Save what `end_graph_capture` returns.", path=path)
    try:
        types = {
            node["params"]["type"] for node in nodes if node["node_type"] in ("buffer", "buffer_allocate")
        }
        sequence = _AllocationReplay(nodes, report).run()
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        problem = (
            f"lacks {error}" if isinstance(error, KeyError) else f"has a field of the wrong kind ({error})"
        )
        raise InputError(f"{problem}. Save the capture again, unedited.", path=path) from None
    if unknown := sorted(map(repr, types - {*_L1_TYPES, "DRAM", "SYSTEM_MEMORY", "TRACE"})):
        sequence.warnings.append(f"Buffers of the unknown type {some_of(unknown)} are not counted.")
    if not sequence.ops:
        raise InputError("records no op. Run the ops between the capture's begin and end.", path=path)
    return sequence


@dataclass
class _CapturedOp:
    """A call at the top level, with all that it calls in turn."""

    id: int
    kind: str
    name: str
    inputs: list[int]
    precision: dict[str, object] = field(default_factory=dict)
    attributes: str = ""
    outputs: list[int] = field(default_factory=list)
    allocated: set[int] = field(default_factory=set)
    programs: int = 0
    cores: Cores = frozenset()
    most_bytes: int = -1
    fullest: tuple[dict[int, Holder], list[Holder]] = field(default_factory=lambda: ({}, []))


class _AllocationReplay:
    """Replays allocations in order. Tensors and buffers go by the numbers of their nodes."""

    def __init__(self, nodes: Sequence[Node], report: Mapping[str, Any]):
        self.nodes = {int(n.get("counter") or n.get("id") or index): n for index, n in enumerate(nodes)}
        self.snapshots = report.get("per_operation_buffers") or {}
        self.sequence = _empty_sequence(nodes, report)
        self.buffer_of = {
            tensor: number for number in self._of_type("buffer") for tensor in self._linked(number, "tensor")
        }
        self.views: dict[object, int] = {}
        self.producers: dict[int, str] = {}
        self.addresses: dict[int, int] = {}
        self.scratch: list[tuple[int, Cores]] = []
        self.unsized: list[str] = []
        allocated = {b for number in self._of_type("buffer_allocate") for b in self._linked(number, "buffer")}
        self.live = {
            number: self._holder(number, "from before the capture", self._params(number))
            for number in self._of_type("buffer")
            if number not in allocated and self._params(number).get("type") in _L1_TYPES
        }

    def _of_type(self, kind: str) -> list[int]:
        return [number for number, node in self.nodes.items() if node["node_type"] == kind]

    def _params(self, number: int) -> Node:
        return self.nodes[number].get("params") or {}

    def _linked(self, number: int, kind: str) -> list[int]:
        links = self.nodes[number].get("connections") or ()
        return [link for link in links if self.nodes.get(link, {}).get("node_type") == kind]

    def _buffer(self, tensor: int) -> int:
        return self.buffer_of.get(tensor, self.views.get(self._params(tensor).get("tensor_id", tensor), -1))

    def run(self) -> OpSequence:
        # Older captures list no inputs; there each tensor points at the calls that read it.
        readers: dict[int, list[int]] = {}
        for tensor in self._of_type("tensor"):
            for reader in self._linked(tensor, "function_start"):
                readers.setdefault(reader, []).append(tensor)
        op, depth, program_depth = None, 0, 0
        for number, node in self.nodes.items():
            kind, params = node["node_type"], node.get("params") or {}
            if kind == "function_start":
                depth += 1
                if op is None:
                    call = re.sub(r"^.*(::|\.)|(Device)?Operation$", "", params["name"])
                    op = _CapturedOp(number, params["name"], f"{call}_{len(self.sequence.ops) + 1}", [])
                    self._note_use(op)
                op.inputs = op.inputs or node.get("input_tensors") or readers.get(number, [])
                attributes = str((node.get("arguments") or [""])[0])
                op.attributes = attributes if params["name"].endswith("Operation") else op.attributes
                if found := PRECISION.search(attributes):
                    op.precision = {"fidelity": found[1], "fp32_dest": found[2] in ("1", "true")}
            elif kind == "function_end" and op is not None:
                depth -= 1
                # A program's buffers go when it does, though the capture says so only at the next one.
                if depth < program_depth:
                    self.scratch, program_depth = [], 0
                op.outputs = self._linked(number, "tensor") or op.outputs
                if depth == 0:
                    self._finish(op)
                    op = None
            elif kind in ("buffer_allocate", "buffer_deallocate") and params.get("type") in _L1_TYPES:
                self._buffer_event(number, params, op)
            elif kind == "circular_buffer_deallocate_all" and op is not None:
                self.scratch = []
                op.programs += 1
            elif kind in SCRATCH and op is not None:
                cores, program_depth = parse_cores(params.get("core_range_set", "")), depth
                op.cores |= cores
                if str(params.get("globally_allocated", params.get("borrows_memory"))) not in ("1", "true"):
                    self.scratch.append((int(params["size"]), cores))
                    self._note_use(op)
            elif kind == "error":
                where = params.get("error_operation") or "An op"
                self.sequence.findings.append(f"{where} failed: {params.get('error_message')}")
        if op is not None:
            self.sequence.warnings.append(
                f"{op.name} never returned: it failed, or the capture is cut short."
            )
            op.programs += 1
            self._finish(op)
        if self.unsized:
            self.sequence.basis = Basis.LOWER_BOUND
            self.sequence.warnings.append(
                f"No circular buffers were recorded for {some_of(self.unsized)}, so L1 use is a lower bound. "
                "Capture with RunMode.NO_DISPATCH to get them."
            )
        return self.sequence

    def _buffer_event(self, number: int, params: Node, op: _CapturedOp | None) -> None:
        address = int(params.get("address", 0))
        buffer = next(iter(self._linked(number, "buffer")), None)
        if self.nodes[number]["node_type"] == "buffer_deallocate":
            at_address = (live for live in self.live if self.addresses.get(live) == address)
            self.live.pop(next(at_address, -1) if buffer is None else buffer, None)
            return
        buffer = number if buffer is None else buffer
        holder = self._holder(buffer, f"from {op.name}" if op else "allocated between ops", params)
        self.live[buffer] = dataclasses.replace(holder, address=address or None)
        self.addresses[buffer] = address
        if op is not None:
            op.allocated.add(buffer)
            self._note_use(op)

    def _holder(self, buffer: int, origin: str, params: Node) -> Holder:
        tensor = next((self._params(number) for number in self._linked(buffer, "tensor")), {})
        self.addresses[buffer] = int(tensor.get("address", 0))
        config = tensor.get("memory_config", "")
        cores, shape = parse_cores(config) or None, shape_of(tensor)
        if "max_size_per_bank" in params:
            size = int(params["max_size_per_bank"])
        else:
            chip = self.sequence.chip
            banks = len(cores) if cores else int(params.get("num_cores") or 0) or chip.rows * chip.cols
            size = _bytes_per_core(int(params["size"]), tensor, banks)
        words = ["x".join(map(str, shape)), _dtype(tensor), str(params.get("layout", "")).lower()]
        detail = " ".join(filter(None, words)).replace("_sh", "-sh")
        return Holder(origin, "other tensor", size, cores, detail, self.addresses[buffer] or None)

    def _note_use(self, op: _CapturedOp) -> None:
        buffers = circular_buffers(self.scratch)
        total = L1Map((*buffers, *self.live.values())).total_bytes
        if total >= op.most_bytes:
            op.most_bytes, op.fullest = total, (dict(self.live), buffers)

    def _finish(self, op: _CapturedOp) -> None:
        if not (op.programs or op.cores or op.allocated):
            # A deallocation or a view. A view's tensor is linked to no buffer, so it takes its source's.
            for tensor in op.outputs if op.inputs else ():
                self.views[self._params(tensor).get("tensor_id", tensor)] = self._buffer(op.inputs[0])
            return
        if op.programs and not op.cores:
            self.unsized.append(op.name)
        tensors, buffers = op.fullest
        inputs, outputs = (list(map(self._buffer, side)) for side in (op.inputs, op.outputs))
        roles: dict[int, Role] = dict.fromkeys(op.allocated, "temporary")
        roles |= dict.fromkeys(outputs, "output")
        roles |= dict.fromkeys(inputs, "input")
        holders = buffers + self._untouched_tensors(op, tensors)
        for buffer, holder in tensors.items():
            role = roles.get(buffer, "other tensor")
            label = role if buffer in op.allocated else f"{role.removeprefix('other ')} {holder.label}"
            holders.append(dataclasses.replace(holder, label=label, role=role))
        sharded = (tensors[b].cores for b in (*outputs, *inputs) if b in tensors)
        output = self._params(op.outputs[0]) if op.outputs else {}
        read = [self._params(tensor) for tensor in op.inputs]
        columns = {
            "type": op.kind,
            "in_shapes": tuple(map(shape_of, read)),
            "in_dtypes": tuple(map(_dtype, read)),
            "in_layouts": tuple(str(each.get("layout", "")).removeprefix("Layout::") for each in read),
            "in_memory": tuple(map(placement_of, read)),
            "out_memory": placement_of(output),
            "out_shape": shape_of(output) or None,
            "out_format": _dtype(output) or None,
            **op.precision,
        }
        producers = [self.producers.get(buffer) for buffer in inputs]
        self.producers |= {buffer: op.name for buffer in outputs if buffer >= 0}
        # An elementwise op declares its buffers on the whole grid, but works where the shards are.
        cores = next(filter(None, sharded), op.cores)
        self.sequence.ops.append(SequencedOp(op.name, L1Map(tuple(holders)), cores, columns, producers))
        *shards, made = (stated_shard(each.get("memory_config", "")) for each in (*read, output))
        self.sequence.calls.append(OpCall(op.attributes, tuple(shards), made))

    def _untouched_tensors(self, op: _CapturedOp, known: Mapping[int, Holder]) -> list[Holder]:
        """Tensors that no captured op touches, which only a report's snapshots of the allocator show."""
        addresses = {self.addresses[buffer] for buffer in (*known, *self.live, *op.allocated)}
        return [
            Holder(
                "tensors not used in the capture",
                "other tensor",
                int(entry["max_size_per_bank"]),
                address=int(entry["address"]),
            )
            for entry in self.snapshots.get(str(op.id), ())
            if entry["buffer_type"] in _L1_CODES and entry["address"] not in addresses
        ]


def _empty_sequence(nodes: Sequence[Node], report: Mapping[str, Any]) -> OpSequence:
    notes = [
        "Sizes are those that ttnn recorded, at each op's fullest moment. ttnn's own `peak_total` can be "
        "higher, since it counts an op's circular buffers until the next op has allocated its output."
    ]
    if report.get("devices"):
        device = report["devices"][0]
        grid = int(device["num_y_compute_cores"]), int(device["num_x_compute_cores"])
        chip = Chip(device.get("arch", "unknown").lower(), *grid, int(device["l1_bank_size"]))
    else:
        params = (node.get("params") or {} for node in nodes)
        chip, note = assumed_chip(parse_cores(each.get("core_range_set", "")) for each in params)
        notes += [note, "Tensors from before the capture are counted only if a captured op reads them."]
    return OpSequence(chip, Basis.MEASURED, notes=notes)


def _bytes_per_core(total_bytes: int, tensor: Node, banks: int) -> int:
    """For a buffer whose allocation is not recorded: its shard, or its share of pages dealt out in turn."""
    *batch, height, width = (1, 1, *shape_of(tensor))
    tiled = "ROW_MAJOR" not in tensor.get("layout", "")
    page_height, page_width = (TILE, TILE) if tiled else (1, width)
    pages = math.prod(batch) * math.ceil(height / page_height) * math.ceil(width / page_width)
    if not shape_of(tensor) or not pages:
        return math.ceil(total_bytes / banks)
    if shard := re.search(r"shape=[\[{](\d+), ?(\d+)", tensor.get("memory_config", "")):
        return math.ceil(total_bytes * int(shard[1]) * int(shard[2]) / (pages * page_height * page_width))
    return math.ceil(pages / banks) * (total_bytes // pages)


def shape_of(tensor: Node) -> tuple[int, ...]:
    """Older shapes give each dimension's padding in brackets after it."""
    return tuple(map(int, re.findall(r"(\d+)(?:\[\d+\])?", str(tensor.get("shape", "")))))


def placement_of(tensor: Node) -> str | None:
    """In a profile's words, such as L1_HEIGHT_SHARDED."""
    found = re.search(r"TensorMemoryLayout::(\w+).*?BufferType::(\w+)", tensor.get("memory_config", ""))
    return f"{found[2]}_{found[1]}" if found else None


def _dtype(tensor: Node) -> str:
    return str(tensor.get("dtype", "")).removeprefix("DataType::").upper()
