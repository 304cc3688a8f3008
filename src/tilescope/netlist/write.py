"""A netlist as text, laid out as PyBuda lays it out."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from tilescope.chips.op_types import MATMUL
from tilescope.netlist.types import Block, Fused, FusedPart, Graph, Netlist, Op, Queue, Tm

_PLAIN = re.compile(r"[A-Za-z_/][\w./-]*", re.ASCII)
_NOT_TEXT = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_CONTINUATION = ",\n         "


def netlist_text(netlist: Netlist, comment: str = "") -> str:
    """One program runs every graph once. Fused ops that are alike share a definition."""
    definitions: dict[Any, tuple[int, Op, Fused]] = {}
    lines = [f"# {line}" for line in comment.splitlines()]
    lines += ["", "devices:", f"  arch: {netlist.arch}", "", "queues:"]
    roles: dict[str, list[Queue]] = {}
    for queue in netlist.queues.values():
        roles.setdefault(queue.role, []).append(queue)
    for role, queues in roles.items():
        lines += ["", f"  # {role}"] if role else [""]
        lines += map(_queue, queues)
    lines += ["", "graphs:"]
    for graph in netlist.graphs:
        lines += [
            f"  {_scalar(graph.name)}:",
            f"    target_device: {_devices(graph.devices)}",
            f"    input_count: {graph.input_count}",
            *(_op(op, definitions) for op in graph.ops),
            "",
        ]
    lines += _program(netlist)
    if definitions:
        lines += ["", "fused_ops:"]
        for number, op, fused in definitions.values():
            lines += _definition(number, op, fused)
    return "\n".join(lines) + "\n"


@lru_cache(maxsize=2**14)
def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text) and text.lower() not in _NOT_TEXT:
        return text
    return '"' + "".join(c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in text) + '"'


def _value(value: Any) -> str:
    if isinstance(value, str):
        return _scalar(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_value(key)}: {_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_value, value)) + "]"
    # YAML 1.1 takes 1e-05 for text unless it has a point.
    return f"{value:e}" if isinstance(value, float) else json.dumps(value)


def _devices(devices: Sequence[int]) -> str:
    return str(devices[0]) if len(devices) == 1 else _value(devices)


def _blocks(block: Block) -> str:
    return f"mblock: [{block.mblock_m}, {block.mblock_n}], ublock: [{block.ublock_rt}, {block.ublock_ct}]"


def _queue(queue: Queue) -> str:
    addresses = ", ".join(f"[{channel}, {address:#x}]" for channel, address in queue.addresses)
    return (
        f"  {_scalar(queue.name)}: {{input: {_scalar(queue.source)}, type: {queue.type}, "
        f"entries: {queue.entries}, grid_size: [{queue.grid[0]}, {queue.grid[1]}], t: {queue.block.t}, "
        f"{_blocks(queue.block)}, ublock_order: {queue.ublock_order}, df: {queue.df}, "
        f"target_device: {_devices(queue.devices)}, loc: {queue.loc}, {queue.loc}: [{addresses}]}}"
    )


def _tm(tm: Tm) -> str:
    if tm.kind == "transpose":
        return tm.kind
    if tm.kind == "broadcast":
        return f"broadcast: {{{tm.axis}: {tm.factor}}}"
    if tm.kind == "pad":
        return f"pad: [{tm.tiles[0]}, {tm.tiles[1]}, 0]"
    return f"{tm.kind}: {tm.axis or tm.factor}"


def _tm_fields(each_input: Iterable[Sequence[Tm]]) -> Iterator[str]:
    for index, tms in enumerate(each_input):
        for tm in tms:
            if tm.kind == "unpad":
                yield f"input_{index}_unpad: {{rt: {tm.tiles[0]}, ct: {tm.tiles[1]}}}"
        if listed := [_tm(tm) for tm in tms if tm.kind != "unpad"]:
            yield f"input_{index}_tms: [{', '.join(listed)}]"


def _op(op: Op, definitions: dict[Any, tuple[int, Op, Fused]]) -> str:
    place = [f"type: {op.type}"]
    if op.loc is not None:
        place.append(f"grid_loc: [{op.loc[0]}, {op.loc[1]}]")
    place.append(f"grid_size: [{op.grid[0]}, {op.grid[1]}]")
    place.append(f"inputs: [{', '.join(_scalar(operand.source) for operand in op.inputs)}]")
    flags = {"untilize_output": op.untilize_output, "gradient_op": op.gradient_op}
    place += [f"{flag}: true" for flag, on in (flags | {"grid_transpose": op.transposed}).items() if on]

    shape = [f"t: {op.block.t}", _blocks(op.block), f"tile_dim: [{op.tile_dim[0]}, {op.tile_dim[1]}]"]
    shape.append(f"buf_size_mb: {op.buf_size_mb}")
    if any(least := [operand.min_buffer_tiles for operand in op.inputs]):
        shape.append(f"input_buf_min_size_tiles: {least}")
    shape.append(
        f"ublock_order: {op.ublock_order}, in_df: [{', '.join(operand.df for operand in op.inputs)}], "
        f"out_df: {op.out_df}, intermed_df: {op.intermed_df}, acc_df: {op.acc_df}, "
        f"math_fidelity: {op.fidelity}"
    )
    rows = [", ".join(place), ", ".join(shape), ", ".join(_tm_fields(operand.tms for operand in op.inputs))]

    attributes = dict(op.attributes)
    if op.m_k:
        attributes.update(m_k=op.m_k, u_kt=op.u_kt)
    repeating = {f"input_{index}": operand.kernel_broadcast_tiles for index, operand in enumerate(op.inputs)}
    if any(repeating.values()):
        attributes["kernel_broadcast"] = {name: tiles for name, tiles in repeating.items() if tiles}
    if op.fused:
        entry = definitions.setdefault(_definition_key(op, op.fused), (len(definitions), op, op.fused))
        attributes["fused_op_id"] = entry[0]
    if attributes:
        rows.append(f"attributes: {_value(dict(sorted(attributes.items())))}")
    return f"    {_scalar(op.name)}: {{{_CONTINUATION.join(filter(None, rows))}}}"


def _definition_key(op: Op, fused: Fused) -> Any:
    """All of a definition but the names of its parts."""
    return len(op.inputs), *(
        tuple((p.type, p.inputs, p.output, (p.block or op.block)[1:], p.tms, p.m_k, p.u_kt) for p in schedule)
        for schedule in fused.schedules
    )


def _definition(number: int, op: Op, fused: Fused) -> Iterator[str]:
    yield f"  {number}:\n    inputs: {len(op.inputs)}\n    intermediates: {fused.intermediates}"
    yield "    schedules:"
    for schedule in fused.schedules:
        yield "      -"
        yield from (f"        - {_scalar(part.name)}: {{{_part(part, op.block)}}}" for part in schedule)


def _part(part: FusedPart, block: Block) -> str:
    fields = [f"type: {part.type}", f"inputs: [{', '.join(part.inputs)}]", *_tm_fields(part.tms)]
    if part.type == MATMUL:
        fields.append(f"attributes: {{m_k: {part.m_k}, u_kt: {part.u_kt}}}")
    return ", ".join([*fields, _blocks(part.block or block), f"output: {part.output}"])


def _program(netlist: Netlist) -> Iterator[str]:
    yield "programs:\n  - run_fwd_0:\n    - param: [$p_loop_count]\n    - var: {$c_zero: 0}"
    yield "    - loop: $p_loop_count"
    allocated, freed = _lifetimes(netlist)
    for at, graph in enumerate(netlist.graphs):
        if at in allocated:
            yield f"    -   allocate_queue: {_value(allocated[at])}"
        settings = ",".join(f"\n               {line}" for line in _queue_settings(graph, netlist))
        yield f"    -   execute: {{graph_name: {_scalar(graph.name)}, queue_settings: {{{settings}}} }}"
        if at in freed:
            yield f"    -   deallocate_queue: {_value(freed[at])}"
    yield "    - endloop"


def _lifetimes(netlist: Netlist) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    """The dynamic queues that each graph, by position, is the first to fill and the last to read."""
    made = {op.name: at for at, graph in enumerate(netlist.graphs) for op in graph.ops}
    last_read = {operand.source: made[op.name] for op in netlist.ops() for operand in op.inputs}
    allocated: dict[int, list[str]] = {}
    freed: dict[int, list[str]] = {}
    for name, queue in netlist.queues.items():
        if queue.dynamic:
            first = made.get(queue.source, 0)
            allocated.setdefault(first, []).append(name)
            freed.setdefault(last_read.get(name, first), []).append(name)
    return allocated, freed


def _queue_settings(graph: Graph, netlist: Netlist) -> Iterator[str]:
    for name in dict.fromkeys(operand.source for op in graph.ops for operand in op.inputs):
        if queue := netlist.queues.get(name):
            prologue = "true" if name in graph.preloaded else "false"
            pointers = "rd_ptr_global: $c_zero, wr_ptr_global: $c_zero"
            moving = pointers if queue.type == "ram" else "rd_ptr_autoinc: 1, global_rdptr_autoinc: 1"
            yield f"{_scalar(name)}: {{prologue: {prologue}, epilogue: false, zero: False, {moving}}}"
