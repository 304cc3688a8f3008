"""A netlist from its YAML, or from the copy of it in placement.json."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tilescope.errors import InputError
from tilescope.io.structured import load_json, load_yaml
from tilescope.io.text import read_text
from tilescope.netlist.fields import NetlistFields, arch_named
from tilescope.netlist.read_ops import read_fused, read_op, read_queue
from tilescope.netlist.types import HOST, Graph, Netlist

MAX_BYTES = 64 * 2**20
MAX_CORES = 2_000_000
"""Summed over all graphs and chips: the rows of the core table."""

_PLACEHOLDER = re.compile(r"\$?TEMPLATE_\w+")
_TEMPORAL_EPOCH = re.compile(r"_temporal_epoch_(\d{1,9})$")
_GRAPH_KEYS = ("target_device", "input_count")


def read_netlist(path: Path) -> Netlist:
    """The netlist in the YAML file or placement.json at `path`."""
    return parse_netlist(read_text(path, max_bytes=MAX_BYTES), path)


def parse_netlist(text: str, path: Path | None = None) -> Netlist:
    warnings: list[str] = []
    try:
        if re.match(r'\s*\{\s*"', text):
            document = load_json(text, path)
            document = document.get("netlist", document)
        else:
            document = load_yaml(text, path, warnings)
        netlist = netlist_from(document, path)
    except InputError:
        if placeholder := _PLACEHOLDER.search(re.sub(r"#.*", "", text)):
            raise InputError(
                f"is a template, with placeholders such as {placeholder[0]}. Open a netlist made from it.",
                path=path,
            ) from None
        raise
    netlist.warnings[:0] = warnings
    return netlist


def netlist_from(document: Any, path: Path | None = None) -> Netlist:
    if not isinstance(document, dict) or not isinstance(document.get("graphs"), dict):
        raise InputError(
            "has no `graphs` section, so it is half-written or not a netlist. Wait for the compile to end.",
            path=path,
        )
    top = NetlistFields(document, "netlist", path)
    listed = top.section("devices").values.get("arch")
    listed = listed if isinstance(listed, list) else [listed]
    archs = [arch for arch in map(arch_named, listed) if arch]
    if not archs:
        raise top.section("devices").wrong("arch", "grayskull, wormhole_b0 or blackhole")
    definitions = {
        number: read_fused(top.within(entry, f"fused op {number}"))
        for number, entry in top.section("fused_ops").values.items()
    }
    queues = {
        name: read_queue(name, top.within(entry, f"queue {name}"))
        for name, entry in top.section("queues").values.items()
    }
    graphs, entries = {}, {}
    for graph_name, values in document["graphs"].items():
        entry = top.within(values, f"graph {graph_name}")
        devices = tuple(entry.counts("target_device", 0))
        graph = graphs[graph_name] = Graph(graph_name, 0, [], entry.count("input_count", 1), devices or (0,))
        for name in values:
            if name not in _GRAPH_KEYS:
                if name in entries or name in queues:
                    raise entry.error(f"the name {name} is already taken. Ops and queues need their own.")
                entries[name] = entry.within(values[name], f"op {name}")
                graph.ops.append(read_op(name, entries[name], definitions))

    netlist = Netlist(archs[0], queues, list(graphs.values()), tuple(map(str, listed)))
    _resolve_copies(netlist, entries)
    _check_references(netlist, entries, top)
    _apply_programs(netlist, top)
    return netlist


def _resolve_copies(netlist: Netlist, ops: Collection[str]) -> None:
    """In a data-parallel netlist, `queue.1` is chip 1's copy, and a queue's copy n is filled by `op.n`."""
    shared = {name: queue for name, queue in netlist.queues.items() if len(queue.devices) > 1}
    copies = {f"{name}.{chip}": name for name, queue in shared.items() for chip in queue.devices}
    for op in netlist.ops():
        for operand in op.inputs:
            if operand.source not in ops and operand.source not in netlist.queues:
                operand.source = copies.get(operand.source, operand.source)
    for queue in shared.values():
        if queue.source not in ops and (first := f"{queue.source}.{queue.devices[0]}") in ops:
            queue.source = first


def _check_references(netlist: Netlist, entries: dict[str, NetlistFields], top: NetlistFields) -> None:
    if not entries:
        raise top.error("its graphs hold no ops. The file may be half-written.")
    if sum(len(g.devices) * op.grid[0] * op.grid[1] for g in netlist.graphs for op in g.ops) > MAX_CORES:
        raise top.error(f"its ops take more than the {MAX_CORES:,} cores allowed, summed over all graphs.")
    for op in netlist.ops():
        for operand in op.inputs:
            if operand.source not in entries and operand.source not in netlist.queues:
                problem = f"its input {operand.source} is no op or queue. The file may be half-written."
                raise entries[op.name].error(problem)
    known = {HOST, *entries, *netlist.queues}
    if sourceless := [queue for queue in netlist.queues.values() if queue.source not in known]:
        netlist.warnings.append(
            f"Queue {sourceless[0].name} is filled by {sourceless[0].source}, which is not in the netlist. "
            "The file may be half-written."
        )


def _apply_programs(netlist: Netlist, top: NetlistFields) -> None:
    """Put the graphs in the order in which they first run, and note what each preloads."""
    graphs = {graph.name: graph for graph in netlist.graphs}
    executed: dict[str, Graph] = {}
    for program in top.items("programs", []):
        listing = top.within(program, "programs")
        for name in listing.values:
            netlist.programs += (name,)
            for instruction in listing.items(name, []):
                step = listing.within(instruction if isinstance(instruction, dict) else {}, f"program {name}")
                if "execute" in step.values:
                    graph = _executed(step.section("execute"), graphs)
                    executed.setdefault(graph.name, graph)
                elif "allocate_queue" in step.values:
                    for queue in netlist.queues.keys() & step.names("allocate_queue"):
                        netlist.queues[queue].dynamic = True
    if idle := [name for name in graphs if name not in executed]:
        netlist.warnings.append(
            f"No program runs {len(idle)} of the {len(graphs)} graphs ({idle[0]} is the first), so the file "
            "may be half-written. Their preloaded parameters are unknown, and L1 use may be understated."
        )
    netlist.graphs = list((executed | graphs).values())
    numbers = [int(found[1]) for graph in netlist.graphs if (found := _TEMPORAL_EPOCH.search(graph.name))]
    places = [(n, chip) for n, graph in zip(numbers, netlist.graphs, strict=False) for chip in graph.devices]
    # A chip runs one graph at a time, so names that say otherwise count for nothing.
    named = len(numbers) == len(graphs) and len(set(places)) == len(places)
    for position, graph in enumerate(netlist.graphs):
        graph.epoch = numbers[position] if named else position


def _executed(execute: NetlistFields, graphs: dict[str, Graph]) -> Graph:
    graph = graphs.get(execute.text("graph_name"))
    if graph is None:
        raise execute.wrong("graph_name", "one of the netlist's graphs")
    settings = execute.section("queue_settings")
    # `prologue` may also be a variable of the program, whose value is not known here.
    graph.preloaded |= {
        name for name in settings.values if settings.section(name).values.get("prologue") is True
    }
    return graph
