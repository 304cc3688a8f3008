"""What must hold of any placement, checked on the netlist as it is read back from its text."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.placing import CHIPS, Tiles, placed

from tilescope.golden.balancer.policies import POLICIES
from tilescope.netlist import TILE_BYTES, Tm, estimate, netlist_text, parse_netlist
from tilescope.netlist.pipeline import pipelines

SIZES = st.sampled_from([1, 2, 3, 4, 7, 8, 12, 13, 16])
STEPS = ["gelu", "dense", "residual", "heads", "merge", "attend", "row", "host", "prime"]
SWITCHES = [
    "PYBUDA_ENABLE_AUTO_TRANSPOSE",
    "PYBUDA_LEGACY_UBLOCK_SHAPE",
    "PYBUDA_FORCE_EMULATE_HARVESTED",
    "PYBUDA_FORK_JOIN_SKIP_EXPANDING_BUFFERS",
    "PYBUDA_FORK_JOIN_BUF_QUEUES",
    "PYBUDA_FORK_JOIN_EXPAND_OUTPUT_BUFFERS",
    "PYBUDA_ENABLE_HOST_INPUT_NOP_BUFFERING",
    "PYBUDA_ENABLE_OUTPUT_BUFFER_UPSIZING",
    "PYBUDA_ENABLE_INPUT_BUFFER_SCALING_FOR_NOC_READERS",
    "PYBUDA_ENABLE_SINGLE_BUFFER_FALLBACK",
    "PYBUDA_DEFAULT_DRAM_PARAMETERS",
    "PYBUDA_PAD_OUTPUT_BUFFER",
]


@st.composite
def nets(draw):
    net = Tiles()
    x = net.op("first", "exp", net.input(draw(st.sampled_from([1, 4, 6])), draw(SIZES), draw(SIZES)))
    for number, step in enumerate(draw(st.lists(st.sampled_from(STEPS), min_size=3, max_size=10))):
        name, (z, rows, cols) = f"{step}_{number}", net.nodes[x].tiles
        if step == "dense":
            x = net.dense(name, x, draw(SIZES))
        elif step == "prime" and z == 1:
            x = net.dense(name, net.op(f"{name}.wide", "tanh", net.dense(f"{name}.up", x, 251)), cols)
        elif step == "residual":
            alike = [n.name for n in net.nodes.values() if n.kind == "op" and n.tiles == (z, rows, cols)]
            x = net.op(name, "add", x, alike[0])
        elif step == "heads" and cols % 2 == 0:
            x = net.op(name, "nop", (x, ("hslice", 2)))
        elif step == "merge" and z > 1:
            merged = net.dense(f"{name}.mix", (net.op(f"{name}.pre", "abs", x), ("hstack", z)), z * cols)
            x = net.op(name, "add", net.op(f"{name}.post", "abs", (merged, ("hslice", z))), x)
        elif step == "attend":
            x = net.matmul(name, net.matmul(f"{name}.scores", x, (x, ("transpose",))), x)
        elif step == "row":
            column = net.dense(f"{name}.sum", x, 1)
            x = net.op(name, "subtract", x, (column, ("broadcast", cols, "c")))
        else:
            x = net.op(name, "gelu", net.host(f"{name}.host", x) if step == "host" else x)
    return net


def moved(tiles, tms):
    """An array with one number a tile, through TMs. Padding is -1."""
    for kind, factor, axis, (rows, cols) in tms:
        if kind == "transpose":
            tiles = tiles.swapaxes(1, 2)
        elif kind in ("vslice", "hslice"):
            tiles = np.stack([p for m in tiles for p in np.split(m, factor, axis=int(kind == "hslice"))])
        elif kind in ("vstack", "hstack"):
            groups = np.split(tiles, len(tiles) // factor)
            tiles = np.stack([np.concatenate(group, axis=int(kind == "hstack")) for group in groups])
        elif kind == "broadcast":
            tiles = np.concatenate([tiles] * factor, axis="zrc".index(axis))
        elif kind == "pad":
            tiles = np.pad(tiles, ((0, 0), (0, rows), (0, cols)), constant_values=-1)
        elif kind == "unpad":
            tiles = tiles[:, : tiles.shape[1] - rows, : tiles.shape[2] - cols]
    return tiles


def arriving(result, netlist, ops, operand):
    """What an operand delivers of an op's numbered tiles, by way of any queue and any added nops."""
    queue = netlist.queues.get(operand.source)
    name = queue.source if queue else operand.source
    if name in result.graph.nodes:
        shape, facts = result.graph.nodes[name].tiles, result.op_facts[name]
        stored = np.arange(np.prod(shape)).reshape(shape)
        if "padded_tiles" in facts:
            stored = moved(stored, [Tm("pad", tiles=tuple(np.subtract(facts["padded_tiles"], shape[1:])))])
        else:
            sparsity = next(op.sparsity for op in result.netlist.ops() if op.name == name)
            if sparsity and sparsity.interleaved:
                stored = (
                    stored.reshape(shape[0], sparsity.picker.taps, -1, shape[2]).swapaxes(1, 2).reshape(shape)
                )
            stored = moved(stored, map(Tm, ("vslice", "hslice"), facts["t_stream"]))
    else:
        stored = arriving(result, netlist, ops, ops[name].inputs[0])
    assert stored.shape == (queue or ops[name]).shape
    return moved(stored, operand.tms)


def assert_streamed_edges_carry_the_right_tiles(result, netlist):
    ops = {op.name: op for op in netlist.ops()}
    for node in result.graph.ops:
        op, (by_row, by_col) = ops[node.name], result.op_facts[node.name]["t_stream"]
        for index, (edge, operand) in enumerate(zip(node.inputs, op.inputs, strict=True)):
            source = result.graph.nodes[edge.source]
            if source.kind != "op":
                continue
            tiles = np.arange(np.prod(source.tiles)).reshape(source.tiles)
            got = arriving(result, netlist, ops, operand)

            wanted = moved(tiles, [Tm(tm.kind, tm.factor, tm.axis) for tm in edge.tms])
            if op.is_sparse:  # It reads its activations once, whatever its slices of rows.
                assert np.array_equal(got[..., : wanted.shape[2]], moved(wanted, [Tm("hslice", by_col)]))
                continue
            if taps := op.attributes.get("z"):
                got, wanted = (
                    np.concatenate([each[tap::taps] for tap in range(taps)], 2) for each in (got, wanted)
                )
            assert len(got) == op.block.t
            for step, matrix in enumerate(got):
                z, part = divmod(step, by_row * by_col)
                spans, sizes = [], []
                for axis, factor in ((1, by_row), (2, by_col)):
                    inner = op.type == "matmul" and index == 2 - axis
                    whole = inner or wanted.shape[axis] != node.tiles[axis]
                    sizes.append(wanted.shape[axis] if whole else op.shape[axis])
                    start = 0 if whole or factor == 1 else part * sizes[-1]
                    spans.append(slice(start, start + sizes[-1]))
                real = wanted[z, spans[0], spans[1]]
                assert list(matrix.shape) == sizes
                assert np.array_equal(matrix[: real.shape[0], : real.shape[1]], real)


def assert_live_queues_do_not_overlap(netlist, device):
    epoch_of = {op.name: graph.epoch for graph in netlist.graphs for op in graph.ops}
    last_read = {operand.source: epoch_of[op.name] for op in netlist.ops() for operand in op.inputs}
    for epoch in range(len(netlist.graphs)):
        spans = sorted(
            (channel, address, address + q.entries * q.block.t * q.block.tiles * TILE_BYTES[q.df])
            for q in netlist.queues.values()
            if q.loc == "dram" and (not q.dynamic or epoch_of[q.source] <= epoch <= last_read[q.name])
            for channel, address in q.addresses
        )
        assert all(
            channel < device.dram_channels and end <= device.dram_channel_bytes for channel, _, end in spans
        )
        assert all(a[0] != b[0] or a[2] <= b[1] for a, b in pairwise(spans))


def assert_sound(result):
    device = result.target.device
    netlist = parse_netlist(netlist_text(result.netlist))
    estimates = estimate(netlist, device)
    # A sparse matmul's pattern is not in the file.
    assert all(estimates[op.name] == result.estimates[op.name] for op in netlist.ops() if not op.is_sparse)
    assert {node.name for node in result.graph.ops} <= estimates.keys()
    assert not result.hung

    epoch_of = {}
    for graph in netlist.graphs:
        cores = [core for op in graph.ops for core in op.cores]
        assert len(cores) == len(set(cores)) > 0
        assert all(row < device.rows and col < device.cols for row, col in cores)
        for op in graph.ops:
            assert sum(estimates[op.name].l1_buffers.values()) <= device.usable_l1_bytes
            assert op.block.ublock_tiles <= (4 if op.acc_df == "Float32" else 8)
            for operand in op.inputs:
                if queue := netlist.queues.get(operand.source):
                    assert queue.source == "HOST" or queue.source in epoch_of
                else:
                    assert epoch_of[operand.source] == graph.epoch
            epoch_of[op.name] = graph.epoch
    for node in result.graph.nodes.values():
        if node.kind == "host":
            before = [epoch_of[edge.source] for edge in node.inputs if edge.source in epoch_of]
            after = [epoch_of[name] for name in result.graph.consumers[node.name] if name in epoch_of]
            assert all(early < late for early in before for late in after)
    # An edge that the simulator cannot follow would escape the deadlock check.
    assert [edge for pipeline in pipelines(netlist) for edge in pipeline.unbounded] == []
    assert_live_queues_do_not_overlap(netlist, device)
    assert_streamed_edges_carry_the_right_tiles(result, netlist)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("policy", POLICIES)
@settings(max_examples=8, derandomize=True, phases=[Phase.generate], deadline=None, database=None)
@given(
    net=nets(),
    switches=st.sets(st.sampled_from(SWITCHES), max_size=4),
    scheduler=st.sampled_from(["ModuleInputsBFS", "Topological", "LongestPath"]),
)
def test_any_graph(policy, chip, net, switches, scheduler):
    knobs = {"PYBUDA_BALANCER_POLICY_TYPE": policy, "PYBUDA_SCHEDULER_POLICY": scheduler}
    assert_sound(placed(net, **CHIPS[chip], **knobs, **dict.fromkeys(switches, 1), TILESCOPE_MICROBATCH=4))


@pytest.mark.parametrize("example", ["encoder", "cnn", "fork-join"])
@pytest.mark.parametrize("policy", POLICIES)
def test_the_examples(policy, example):
    assert_sound(placed(example, PYBUDA_BALANCER_POLICY_TYPE=policy))


@pytest.mark.parametrize(
    "knobs", [{"PYBUDA_FUSE_REDUCE": 1}, {"PYBUDA_DISABLE_OP_FUSING": 1}, {"TILESCOPE_FP32_DEST": 1}]
)
def test_a_streamed_encoder_however_it_is_fused(knobs):
    assert_sound(placed("encoder", PYBUDA_BALANCER_POLICY_TYPE="MaximizeTMinimizeGrid", **knobs))
