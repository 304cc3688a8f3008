"""Ethernet links carry few streams. An edge can be narrowed to one by an op that copies it tile by tile."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tilescope.errors import InputError
from tilescope.golden.balancer.blocks import Pair
from tilescope.golden.balancer.multichip.cluster import Cluster
from tilescope.golden.departures import Departure
from tilescope.knobs import KnobValues
from tilescope.netlist import Block, Graph, Netlist, Op, Operand, Queue, Tm
from tilescope.netlist.feeds import reading_cores

ON_TENSIX = "PYBUDA_ENABLE_ETH_SERIALIZATION"
ON_ETHERNET = "PYBUDA_ENABLE_ETH_DATACOPY_SERIALIZATION"
_STREAMS_A_LINK = 8


class _Crossing(NamedTuple):
    epoch: int
    source: Op | Queue
    sink: Op | Queue
    port: int
    from_chip: int
    to_chip: int
    streams: int

    @property
    def hops(self) -> range:
        """The chips are taken to be in a line. Each hop is known by the lower of its two chips."""
        return range(min(self.from_chip, self.to_chip), max(self.from_chip, self.to_chip))


def serialize(netlist: Netlist, cluster: Cluster, knobs: KnobValues) -> list[str]:
    """Narrow the edges that the knobs ask for. Returns a note if some link still has too many streams."""
    on_tensix, on_ethernet = knobs.flag(ON_TENSIX), knobs.flag(ON_ETHERNET)
    if on_tensix and on_ethernet:
        raise InputError(f"{ON_TENSIX} and {ON_ETHERNET} cannot both be on, in PyBuda or here. Unset one.")
    most = _STREAMS_A_LINK * (2 if knobs.flag("PYBUDA_ETH_LINKS_NEBULA") else 4)
    crossings = sorted(_crossings(netlist), key=lambda each: -each.streams)
    loads: Counter[Pair] = Counter()
    for each in crossings:
        loads.update({(each.epoch, hop): each.streams for hop in each.hops})
    copier = _Copier(netlist, cluster)
    for each in filter(copier.can_copy, crossings if on_tensix or on_ethernet else ()):
        is_crowded = any(loads[each.epoch, hop] > most for hop in each.hops)
        if on_ethernet:
            copier.on_ethernet(each)
        elif not (is_crowded and copier.on_tensix(each)):
            continue
        loads.subtract({(each.epoch, hop): each.streams - 1 for hop in each.hops})
    return [
        Departure(
            f"Epoch {epoch} needs {streams} Ethernet streams between chips {hop} and {hop + 1}, and PyBuda "
            f"reckons on {most}. Its backend may refuse that. {ON_ETHERNET}=1 narrows each edge to one."
        )
        for (epoch, hop), streams in loads.most_common(1)
        if streams > most
    ]


def _crossings(netlist: Netlist) -> Iterator[_Crossing]:
    ops = {op.name: op for op in netlist.ops()}
    graph_of = {op.name: graph for graph in netlist.graphs for op in graph.ops}
    for name, op in ops.items():
        epoch, chip = graph_of[name].epoch, graph_of[name].devices[0]
        for port, operand in enumerate(op.inputs):
            queue = netlist.queues.get(operand.source)
            from_chip = (queue or graph_of[operand.source]).devices[0]
            if from_chip != chip:
                source = queue or ops[operand.source]
                yield _Crossing(epoch, source, op, port, from_chip, chip, reading_cores(op, port))
    for queue in netlist.queues.values():
        if (graph := graph_of.get(queue.source)) and graph.devices != queue.devices:
            chips = graph.devices[0], queue.devices[0]
            yield _Crossing(graph.epoch, ops[queue.source], queue, 0, *chips, math.prod(queue.grid))


class _Copier:
    def __init__(self, netlist: Netlist, cluster: Cluster):
        self._netlist, self._cluster = netlist, cluster
        self._graphs = {(graph.epoch, graph.devices[0]): graph for graph in netlist.graphs}

    def can_copy(self, crossing: _Crossing) -> bool:
        """Padding comes off only as a queue is read, before any other TM."""
        sink = crossing.sink
        operands = [sink.inputs[crossing.port]] if isinstance(sink, Op) else self._readers(sink)
        return not any(tm.kind in ("pad", "unpad") for operand in operands for tm in operand.tms)

    def on_ethernet(self, crossing: _Crossing) -> None:
        graph = self._graphs[crossing.epoch, crossing.from_chip]
        copy = self._insert(crossing, graph, "ethernet_datacopy", "eth_datacopy")
        copy.attributes["dest_device"] = crossing.to_chip

    def on_tensix(self, crossing: _Crossing) -> bool:
        """On a spare core of the sender, or else of the receiver. The model's inputs are left alone."""
        source, chips = crossing.source, [crossing.from_chip, crossing.to_chip]
        if isinstance(source, Queue):
            chips = [] if source.role == "input" else chips[:1]
        for chip in chips:
            graph = self._graphs[crossing.epoch, chip]
            taken = {core for op in graph.ops for core in op.cores}
            rows, cols = self._cluster.grid_of(chip)
            cores = itertools.product(range(rows), range(cols))
            if loc := next((core for core in cores if core not in taken), None):
                self._insert(crossing, graph, "nop", "serialized").loc = loc
                return True
        return False

    def _readers(self, queue: Queue) -> list[Operand]:
        return [
            operand for op in self._netlist.ops() for operand in op.inputs if operand.source == queue.name
        ]

    def _insert(self, crossing: _Crossing, graph: Graph, op_type: str, label: str) -> Op:
        """The copy writes into a queue on the receiving chip, whose readers put the tiles together again."""
        source, sink, shape = crossing.source, crossing.sink, crossing.source.shape
        df = source.out_df if isinstance(source, Op) else source.df
        name, block = f"{source.name}_{label}_to_{sink.name}_{crossing.port}", Block(shape.tiles, 1, 1, 1, 1)
        apart = _tms(("vslice", shape.rows), ("hslice", shape.cols))
        dest = df if df in ("Float32", "Float16") else "Float16_b"
        copy = Op(name, op_type, [Operand(source.name, df, apart)], (1, 1), block, df, dest, dest)
        graph.ops.insert(next((at + 1 for at, op in enumerate(graph.ops) if op is source), 0), copy)
        if isinstance(sink, Queue):
            sink.source, sink.grid, sink.block = name, (1, 1), block
            readers = self._readers(sink)
        else:
            queue = Queue(f"{name}_queue", name, (1, 1), block, df, graph.input_count, role="buffering")
            queue.devices = (crossing.to_chip,)
            self._netlist.queues[queue.name] = queue
            readers = [sink.inputs[crossing.port]]
            readers[0].source = queue.name
        for operand in readers:
            operand.tms = (*_tms(("hstack", shape.cols), ("vstack", shape.rows)), *operand.tms)
        return copy


def _tms(*steps: tuple[str, int]) -> tuple[Tm, ...]:
    return tuple(Tm(kind, factor) for kind, factor in steps if factor > 1)
