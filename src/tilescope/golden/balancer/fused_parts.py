"""Where the parts of a fused op leave their results: in dest, in a buffer, or in the output."""

from __future__ import annotations

from typing import NamedTuple

from tilescope.golden.ir.graph import Edge, Node
from tilescope.netlist import Shape, Tm


class SubOp(NamedTuple):
    """A part of a fused op, with its operands and output named as in a netlist."""

    type: str
    inputs: tuple[str, ...]
    tms: tuple[tuple[Tm, ...], ...]
    output: str
    shape: Shape
    inner_tiles: int


class _Read(NamedTuple):
    position: int
    port: int
    edge: Edge


def sub_ops(node: Node, arch: str) -> tuple[SubOp, ...]:
    reads: dict[str, list[_Read]] = {part.name: [] for part in node.parts}
    for position, part in enumerate(node.parts):
        for port, edge in enumerate(part.inputs):
            reads.get(edge.source, []).append(_Read(position, port, edge))
    places: dict[str, str] = {}
    last_read_of_buffer: list[int] = []
    parts = []
    for position, part in enumerate(node.parts):
        own = reads[part.name]
        if not own:
            place = "output"
        elif _stays_in_dest(node, position, own, arch):
            place = "dest"
        else:
            free = (number for number, last in enumerate(last_read_of_buffer) if last <= position)
            number = next(free, len(last_read_of_buffer))
            last_read_of_buffer[number : number + 1] = [own[-1].position]
            place = f"intermed{number}"
        places[part.name] = place
        sources = tuple(places.get(edge.source, edge.source) for edge in part.inputs)
        inner_tiles = part.inputs[0].tiles[2] if part.op_kind.is_product else 1
        tms = tuple(edge.tms for edge in part.inputs)
        parts.append(SubOp(part.type, sources, tms, place, Shape(*part.tiles), inner_tiles))
    return tuple(parts)


def _stays_in_dest(node: Node, position: int, reads: list[_Read], arch: str) -> bool:
    """Only the next part may read it, once and as it is. Grayskull can only take it as a first operand."""
    [first, *others] = reads
    if others or first.position != position + 1 or first.edge.tms or (arch == "grayskull" and first.port):
        return False
    part, reader = node.parts[position : position + 2]
    needs_packing = part.attrs.get("relu_en") or "maximum" in (part.type, reader.type)
    return not (needs_packing or part.op_kind.is_product or reader.op_kind.is_product)
