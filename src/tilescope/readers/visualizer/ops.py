"""One host's ops in order, with their tensors, L1, comparisons and errors."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tilescope import wording
from tilescope.model.status import ProblemKind
from tilescope.readers.l1 import L1Map, SequencedOp
from tilescope.readers.op_calls import OpCall, stated_shard
from tilescope.readers.ttnn.graph import PRECISION
from tilescope.readers.visualizer.memory import Snapshots
from tilescope.readers.visualizer.tables import Host, StoredTensor

_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')
_LIBRARY = re.compile(r"(?:site|dist)-packages/|/ttnn/ttnn/")
_COMPARISONS = {"local": "pcc_alone", "global": "pcc"}
_NO_MESSAGE = re.compile(r"Operation '.*' (?:was aborted|started but)|$")


@dataclass
class HostOps:
    ops: list[SequencedOp] = field(default_factory=list)
    calls: list[OpCall] = field(default_factory=list)
    problems: list[tuple[ProblemKind, str, str | None]] = field(default_factory=list)
    """Kind, message and op."""
    comparisons: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_ops(host: Host, prefix: str, first_buffer_address: int | None) -> HostOps:
    """`prefix` goes before each op's name. Circular buffers start at `first_buffer_address`."""
    tensors, snapshots, found = host.tensors(), Snapshots(host), HostOps()
    inputs, outputs = (host.tensors_of_ops(side, tensors) for side in ("input", "output"))
    operations = sorted(host.select("operations", "operation_id name duration"), key=lambda row: row[0])
    names = {
        op: f"{prefix}{re.sub(r'^.*(::|[.])|(Device)?Operation$', '', str(kind))}_{op}"
        for op, kind, _ in operations
    }
    found.comparisons = list(_comparisons(host, outputs, names))
    extras, attributes = _further_columns(host), _attributes(host)
    pccs: dict[str, dict[str, float]] = {}
    # The worst comparison of an op comes last, and so is the one that is kept.
    for row in sorted(found.comparisons, key=lambda row: math.inf if math.isnan(row["pcc"]) else -row["pcc"]):
        pccs.setdefault(row["op"], {})[_COMPARISONS[row["scope"]]] = row["pcc"]
    makers: dict[object, str] = {}
    for op, kind, seconds in operations:
        name, read, made = names[op], inputs.get(op, []), outputs.get(op, [])
        l1 = snapshots.after(op, name, read, made)
        columns = {
            "type": str(kind),
            "id": op,
            "host_us": None if seconds is None else 1e6 * float(seconds),
            **_tensor_columns(read, made),
            **(_l1_columns(l1) if snapshots.has_any else {"l1_bytes": None, "l1_pct": None}),
            **extras.get(op, {}),
            **pccs.get(name, {}),
        }
        if precision := PRECISION.search(attributes.get(op, "")):
            columns |= {"fidelity": precision[1], "fp32_dest": precision[2].lower() in ("1", "true")}
        # One buffer has several tensor ids, so an unknown id is looked up by its address.
        producers = [makers.get(tensor.id) or makers.get(tensor.place) for tensor in read]
        makers |= {key: name for tensor in made for key in (tensor.id, tensor.place) if key is not None}
        if "deallocate" in str(kind):
            for tensor in read:
                makers.pop(tensor.place, None)
        cores = next((tensor.cores for tensor in (*made, *read) if tensor.cores), None)
        cores = cores or frozenset().union(*(h.cores or () for h in l1.holders if h.address is None))
        found.ops.append(SequencedOp(name, l1, cores, columns, producers))
        shards = tuple(stated_shard(tensor.memory_config) for tensor in read)
        found.calls.append(
            OpCall(attributes.get(op, ""), shards, stated_shard(made[0].memory_config) if made else None)
        )
    found.problems += _errors(host, names, found.ops, first_buffer_address)
    found.problems += _mismatches(found.comparisons)
    if not snapshots.has_any:
        found.warnings.append("The database has no snapshots of buffers, so L1 use is unknown.")
    if snapshots.has_several_devices:
        found.notes.append("Of several devices, each op shows the one with most in L1.")
    if snapshots.unread_graphs:
        graphs = wording.count(snapshots.unread_graphs, "captured graph")
        found.warnings.append(f"{graphs} could not be read, so their circular buffers are not counted.")
    return found


def _tensor_columns(read: list[StoredTensor], made: list[StoredTensor]) -> dict[str, Any]:
    output = made[0] if made else StoredTensor(0)
    return {
        "in_shapes": tuple(tensor.shape for tensor in read),
        "in_dtypes": tuple(tensor.dtype for tensor in read),
        "in_layouts": tuple(tensor.layout for tensor in read),
        "in_memory": tuple(tensor.placement for tensor in read),
        "out_shape": output.shape or None,
        "out_format": output.dtype or None,
        "out_layout": output.layout or None,
        "out_memory": output.placement,
    }


def _l1_columns(l1: L1Map) -> dict[str, Any]:
    sizes = {holder.address: holder.bytes_per_core for holder in l1.holders if holder.address is not None}
    return {"l1_tensor_bytes": sum(sizes.values()), "l1_lowest_address": min(sizes, default=None)}


def _further_columns(host: Host) -> dict[int, dict[str, Any]]:
    """Of a stack trace only the file's name and the line's number are taken, never the code."""
    columns: dict[int, dict[str, Any]] = {}
    for op, trace in host.select("stack_traces", "operation_id stack_trace"):
        frames = _FRAME.findall(str(trace))
        if frame := next((each for each in frames if not _LIBRARY.search(each[0])), None):
            columns[op] = {"source": f"{frame[0].rpartition('/')[2]}:{frame[1]}"}
    for op, runtime_id, calls in host.select(
        "operation_executions", "operation_id runtime_id global_call_count"
    ):
        columns[op] = {"op_id": runtime_id, "call_count": calls} | columns.get(op, {})
    return columns


def _attributes(host: Host) -> dict[int, str]:
    """A device op's first argument holds its settings. A Python call has them as keywords."""
    texts: dict[int, list[str]] = {}
    for op, name, value in host.select("operation_arguments", "operation_id name value"):
        if name == "arg_0" or str(name).endswith("_config"):
            texts.setdefault(op, []).append(str(value))
    return {op: ", ".join(values) for op, values in texts.items()}


def _comparisons(
    host: Host, outputs: dict[int, list[StoredTensor]], names: dict[int, str]
) -> Iterator[dict[str, Any]]:
    makers = {tensor.id: op for op in sorted(outputs, reverse=True) for tensor in outputs[op]}
    for scope in _COMPARISONS:
        records = host.select(
            f"{scope}_tensor_comparison_records", "tensor_id matches desired_pcc actual_pcc"
        )
        for tensor, matches, desired, actual in sorted(records, key=lambda row: makers.get(row[0], math.inf)):
            yield {
                "op": names.get(makers.get(tensor, -1)),
                "tensor_id": tensor,
                "scope": scope,
                "matches": str(matches).lower() in ("1", "true"),
                "pcc": math.nan if actual is None else float(actual),
                "required_pcc": math.nan if desired is None else float(desired),
            }


def _mismatches(comparisons: list[dict[str, Any]]) -> Iterator[tuple[ProblemKind, str, str | None]]:
    """A local comparison blames its op. A global one also carries the error of the ops before it."""
    if failed := [row for row in comparisons if not row["matches"]]:
        first = next((row for row in failed if row["op"]), failed[0])
        against = "on the same inputs" if first["scope"] == "local" else "over the whole model up to there"
        message = (
            f"{first['op'] or 'A tensor that no op is known to have made'} differs from the CPU {against}: "
            f"PCC {wording.pcc(first['pcc'])}, where {wording.pcc(first['required_pcc'])} is required."
        )
        if others := list(dict.fromkeys(row["op"] for row in failed if row["op"] not in (None, first["op"]))):
            message += f" After it: {wording.some_of(others)}."
        yield ProblemKind.PCC, message, first["op"]


def _errors(
    host: Host, names: dict[int, str], ops: list[SequencedOp], first_buffer_address: int | None
) -> Iterator[tuple[ProblemKind, str, str | None]]:
    by_name = {op.name: op for op in ops}
    for op, kind, error_type, text in host.select(
        "errors", "operation_id operation_name error_type error_message"
    ):
        name = names.get(op)
        if error_type == "incomplete_operation":
            message = f"{name or kind} started and never ended: it hung, or the program was stopped in it."
        elif _NO_MESSAGE.match(text or ""):
            message = f"{name or kind} was aborted by an exception, whose text is only in the console output."
            if name and first_buffer_address:
                message += _room_left(by_name[name].l1, first_buffer_address)
        else:
            message = f"{name or kind} failed: {str(text).partition('backtrace:')[0].strip()}"
        yield ProblemKind.OTHER, message, name


def _room_left(l1: L1Map, first_buffer_address: int) -> str:
    tensors = [holder for holder in l1.holders if holder.address is not None]
    if not tensors:
        return ""
    lowest = min(holder.address or 0 for holder in tensors)
    named = [f"{holder.label} ({holder.bytes_per_core:,} B a core)" for holder in tensors]
    return (
        f" L1 then held {wording.some_of(named)}. The lowest lay at {lowest:,}, which left "
        f"{lowest - first_buffer_address:,} B for circular buffers."
    )
