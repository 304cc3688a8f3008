"""The entries of a netlist that describe ops, fused ops and queues."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tilescope.chips.formats import FIDELITY_PHASES, FORMATS
from tilescope.chips.op_types import DEPTHWISE, MATMUL
from tilescope.netlist.fields import NetlistFields
from tilescope.netlist.types import Block, Fused, FusedPart, Op, Operand, Queue, Tm

MAX_GRID = 64
_FIDELITIES = (*FIDELITY_PHASES, "HiFi2_B")
_HAVE_FIELDS = ("m_k", "u_kt", "kernel_broadcast", "fused_op_id")


def read_queue(name: str, entry: NetlistFields) -> Queue:
    loc = entry.text("loc").lower()
    if loc not in ("dram", "host"):
        raise entry.wrong("loc", "dram or host")
    # Old files give a host queue a bare address.
    places = [place if isinstance(place, list) else [0, place] for place in entry.items(loc, [])]
    if any(len(place) != 2 or type(place[0]) is not int or type(place[1]) is not int for place in places):
        raise entry.wrong(loc, "a list of [channel, address]")
    return Queue(
        name,
        source=entry.text("input"),
        grid=entry.pair("grid_size"),
        block=_block(entry),
        df=entry.choice("df", FORMATS),
        entries=entry.count("entries"),
        type=entry.choice("type", ("queue", "ram")),
        loc=loc,
        devices=tuple(entry.counts("target_device", 0)),
        ublock_order=entry.choice("ublock_order", ("r", "c"), "r"),
        addresses=tuple((channel, address) for channel, address in places),
    )


def read_op(name: str, entry: NetlistFields, definitions: Mapping[str, Fused]) -> Op:
    op_type = entry.text("type")
    attributes = entry.section("attributes")
    out_df = entry.choice("out_df", FORMATS)
    on_workers = op_type != "ethernet_datacopy"
    has_steps = op_type in (MATMUL, DEPTHWISE) or "m_k" in attributes.values
    step_default = None if op_type == MATMUL else 1
    op = Op(
        name,
        op_type,
        inputs=_operands(entry, attributes.section("kernel_broadcast")),
        grid=entry.pair("grid_size", most=MAX_GRID),
        block=_block(entry),
        out_df=out_df,
        intermed_df=entry.choice("intermed_df", FORMATS, out_df),
        acc_df=entry.choice("acc_df", FORMATS, out_df),
        fidelity=entry.choice("math_fidelity", _FIDELITIES),
        loc=entry.pair("grid_loc", least=0, most=MAX_GRID) if on_workers else None,
        transposed=entry.flag("grid_transpose"),
        ublock_order=entry.choice("ublock_order", ("r", "c"), "r"),
        buf_size_mb=entry.count("buf_size_mb", 2),
        m_k=attributes.count("m_k", step_default) if has_steps else 0,
        u_kt=attributes.count("u_kt", step_default) if has_steps else 0,
        attributes={key: value for key, value in attributes.values.items() if key not in _HAVE_FIELDS},
        untilize_output=entry.flag("untilize_output"),
        gradient_op=entry.flag("gradient_op"),
        tile_dim=entry.pair("tile_dim", (32, 32)),
    )
    # The cycle model computes with these.
    attributes.count("z", 1, least=0)
    attributes.text("dim", "")
    attributes.text("vector", "")
    if op_type == "fused_op":
        number = attributes.text("fused_op_id")
        if number not in definitions:
            raise entry.error(f"fused_ops has no definition {number}. The file may be half-written.")
        op.fused = definitions[number]
    return op


def read_fused(entry: NetlistFields) -> Fused:
    schedules = []
    for schedule in entry.items("schedules"):
        if not isinstance(schedule, list) or not all(isinstance(step, dict) for step in schedule):
            raise entry.wrong("schedules", "lists of ops")
        steps = (named for step in schedule for named in step.items())
        schedules.append(tuple(_part(name, entry.within(part, f"fused part {name}")) for name, part in steps))
    fused = Fused(tuple(schedules), entry.count("intermediates", 0, least=0))
    if not any(part.output == "output" for part in fused.parts):
        raise entry.error("none of its parts writes `output`. The file may be half-written.")
    return fused


def _part(name: str, entry: NetlistFields) -> FusedPart:
    inputs = tuple(entry.names("inputs"))
    tms = tuple(_tms(entry, index) for index in range(len(inputs)))
    attributes = entry.section("attributes")
    return FusedPart(
        name,
        entry.text("type"),
        inputs,
        entry.text("output"),
        Block(1, *entry.pair("mblock"), *entry.pair("ublock")),
        tms if any(tms) else (),
        attributes.count("m_k", 1),
        attributes.count("u_kt", 1),
    )


def _block(entry: NetlistFields) -> Block:
    return Block(entry.count("t"), *entry.pair("mblock"), *entry.pair("ublock"))


def _operands(entry: NetlistFields, repeating: NetlistFields) -> list[Operand]:
    sources, formats = entry.names("inputs"), entry.names("in_df")
    if len(formats) < len(sources) or not all(df in FORMATS for df in formats):
        raise entry.wrong("in_df", f"a data format for each of the {len(sources)} inputs")
    least = entry.counts("input_buf_min_size_tiles", ()) + [0] * len(sources)
    return [
        Operand(source, formats[i], _tms(entry, i), least[i], repeating.count(f"input_{i}", 0, least=0))
        for i, source in enumerate(sources)
    ]


def _tms(entry: NetlistFields, index: int) -> tuple[Tm, ...]:
    tms = []
    if f"input_{index}_unpad" in entry.values:
        tms.append(Tm("unpad", tiles=_margin(entry.section(f"input_{index}_unpad"))))
    for item in entry.items(f"input_{index}_tms", []):
        tms += _tm(entry.within({item: None} if isinstance(item, str) else item, entry.subject))
    if f"input_{index}_pad" in entry.values:
        tms.append(Tm("pad", tiles=_margin(entry.section(f"input_{index}_pad"))))
    return tuple(tms)


def _margin(entry: NetlistFields) -> tuple[int, int]:
    return entry.count("rt", 0, least=0), entry.count("ct", 0, least=0)


def _tm(item: NetlistFields) -> list[Tm]:
    tms = []
    for kind in item.values:
        if kind == "transpose":
            tms.append(Tm(kind))
        elif kind in ("hslice", "vslice", "hstack", "vstack"):
            tms.append(Tm(kind, item.count(kind)))
        elif kind == "broadcast":
            axes = item.section(kind)
            if not set(axes.values) <= {"r", "c", "z"}:
                raise item.wrong(kind, "along r, c or z")
            tms += [Tm(kind, axes.count(axis), axis) for axis in axes.values]
        elif kind in ("r_broadcast", "c_broadcast", "z_broadcast"):
            tms.append(Tm("broadcast", item.count(kind), kind[0]))
        elif kind == "tile_broadcast":
            tms.append(Tm(kind, axis=item.choice(kind, ("r", "c"))))
        elif kind == "pad":
            amounts: dict[str, Any] = dict(zip(("rt", "ct"), item.items(kind), strict=False))
            tms.append(Tm(kind, tiles=_margin(item.within(amounts, f"{item.subject}, pad"))))
        else:
            raise item.error(f"{kind!r} is not a tensor manipulation. Check its spelling.")
    return tms
