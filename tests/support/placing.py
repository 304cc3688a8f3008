"""Graphs for the balancer, in tiles and without data, and a way to place them or a bundled example."""

from functools import cache

from support.golden_runs import knob_values, opened
from tilescope.golden.balancer import choose_target, place
from tilescope.golden.ir.graph import Edge, Node, OpGraph
from tilescope.netlist import Shape, Tm, transformed

DF = "Float16_b"
CHIPS = {
    "grayskull": {"GOLDEN_WORMHOLE_B0": None},
    "wormhole_b0": {},
    "blackhole": {"GOLDEN_WORMHOLE_B0": None, "PYBUDA_GOLDEN_BLACKHOLE": 1},
}


class Tiles:
    """A graph under construction. An operand is a node's name, or a tuple of that and TMs."""

    def __init__(self):
        self.nodes = {}

    def node(self, name, kind, tiles, op_type="", operands=(), **attrs):
        edges = tuple(self.edge(operand) for operand in operands)
        shape = tiles[0], 32 * tiles[1], 32 * tiles[2]
        formats = {"out_format": DF, "intermed_format": DF, "acc_format": DF}
        self.nodes[name] = Node(name, kind, shape, op_type, edges, attrs, **formats)
        return name

    def edge(self, operand):
        name, *tms = (operand,) if isinstance(operand, str) else operand
        z, rows, cols = transformed(Shape(*self.nodes[name].tiles), [Tm(*tm) for tm in tms])
        return Edge(name, (z, 32 * rows, 32 * cols), tuple(Tm(*tm) for tm in tms))

    def input(self, *tiles, name="x"):
        return self.node(name, "input", tiles)

    def op(self, name, op_type, *operands):
        return self.node(name, "op", self.edge(operands[0]).tiles, op_type, operands)

    def matmul(self, name, left, right):
        tiles = *self.edge(left).tiles[:2], self.edge(right).tiles[2]
        return self.node(name, "op", tiles, "matmul", (left, right))

    def dense(self, name, operand, cols):
        z, _, inner = self.edge(operand).tiles
        weight = self.node(f"{name}.weight", "parameter", (1, inner, cols))
        return self.matmul(name, operand, (weight, ("broadcast", z, "z")) if z > 1 else weight)

    def host(self, name, source):
        return self.node(name, "host", self.nodes[source].tiles, "relayout", (source,))

    def graph(self):
        read = {edge.source for node in self.nodes.values() for edge in node.inputs}
        ends = [name for name, node in self.nodes.items() if name not in read and node.inputs]
        return OpGraph("net", self.nodes, {name: name for name in ends})


@cache
def _frontend(example):
    return opened(f"example:{example}")[0]


def placed(model, **changes):
    """`model` is an example's name or `Tiles`; the knobs start from the preset."""
    knobs = knob_values(**changes)
    target = choose_target(knobs)
    graph = _frontend(model).formatted(knobs, target.arch) if isinstance(model, str) else model.graph()
    return place(graph, knobs)


def ops(result):
    return {op.name: op for op in result.netlist.ops()}


def one_op(op_type, *tiles):
    net = Tiles()
    net.op("op", op_type, net.input(*tiles))
    return net


def one_dense(rows, inner, cols):
    net = Tiles()
    net.dense("op", net.input(1, rows, inner), cols)
    return net


def short_cut(heads=8, rows=4, cols=2):
    """The long path needs all of the fork's heads before it yields one. The short path is one edge."""
    net = Tiles()
    fork = net.op("fork", "nop", net.input(heads, rows, cols))
    merged = net.op("merge", "nop", (net.op("long", "nop", fork), ("hstack", heads)))
    net.op("join", "add", net.op("split", "nop", (merged, ("hslice", heads))), fork)
    return net


def unreadable_rows(amount=1):
    """251 tiles in a row fit L1 only in slices of columns, which a maximum over the row cannot read."""
    net = Tiles()
    source = net.input(1, 1, 251)
    for number in range(amount):
        wide = net.op(f"wide{number}", "exp", source)
        net.node(f"maximum{number}", "op", (1, 1, 1), "reduce", (wide,), dim="c")
        net.op(f"other{number}", "abs", wide)
    return net


def small_chip(folder, cols, rows=1):
    """The knob for a Wormhole with so many cores."""
    cores = ", ".join(f"{x + 1}-{y + 1}" for y in range(rows) for x in range(cols))
    path = folder / "chip.yaml"
    path.write_text(f"arch_name: WORMHOLE_B0\nworker_l1_size: 1499136\nfunctional_workers: [{cores}]\n")
    return {"PYBUDA_OVERRIDE_DEVICE_YAML": str(path)}


def pinned(grid, name="op"):
    return {"TILESCOPE_OP_OVERRIDES": {name: {"grid": grid}}}
