"""Placement on several chips. Most cases are chains of one-core ops on chips of two cores, worked by hand."""

import random
from collections import Counter
from itertools import pairwise

import pytest
from support.placing import CHIPS, Tiles, ops, placed, small_chip
from support.recordings import SMALL_RECORDINGS, compiles, recorded_netlist

from tilescope.errors import InputError
from tilescope.netlist import (
    TILE_BYTES,
    epoch_cycles,
    find_deadlock,
    netlist_text,
    parse_netlist,
    transformed,
)

NUM_CHIPS = "PYBUDA_OVERRIDE_NUM_CHIPS"
POLICY = "PYBUDA_BALANCER_POLICY_TYPE"
DATA_PARALLEL = {"PYBUDA_N300_DATA_PARALLEL": 1}
PIPELINED = {"PYBUDA_WORMHOLE_PIPELINED_PLACER": 1}
SNAKE = {"PYBUDA_PLACER_SNAKE": 1}
NEBULA = {"PYBUDA_NEBULA_GALAXY_PLACER": 1}
ON_TENSIX = {"PYBUDA_ENABLE_ETH_SERIALIZATION": 1}
ON_ETHERNET = {"PYBUDA_ENABLE_ETH_DATACOPY_SERIALIZATION": 1}
OLDER_PLACER = {"PYBUDA_DISABLE_INTERACTIVE_PLACER": 1}
GRAYSKULL = CHIPS["grayskull"] | OLDER_PLACER


def chain(names):
    net = Tiles()
    source = net.input(1, 1, 1)
    for name in names:
        source = net.op(name, "exp", source)
    return net


def layout(result):
    """For each epoch, each chip's ops. An added nop is a full stop."""
    return [
        {
            graph.devices[0]: "".join(op.name if len(op.name) == 1 else "." for op in graph.ops)
            for graph in graphs
            if graph.ops
        }
        for graphs in result.netlist.epochs().values()
    ]


def cycles(result):
    return list(epoch_cycles(result.netlist, result.estimates).values())


@pytest.fixture
def on_small_chips(tmp_path):
    return lambda net, chips, **knobs: placed(net, **small_chip(tmp_path, 2), **{NUM_CHIPS: chips}, **knobs)


@pytest.mark.parametrize(
    ("names", "chips", "knobs", "expected"),
    [
        ("abcde", 1, {}, [{0: "ab"}, {0: "cd"}, {0: "e"}]),
        ("abcde", 2, {}, [{1: "ab", 0: "cd"}, {1: "e", 0: "."}]),
        ("abcde", 3, {}, [{1: "ab", 2: "cd", 0: "e."}]),
        ("abc", 4, {}, [{1: "ab", 2: "c", 0: "."}]),
        ("abcd", 2, {}, [{1: "ab", 0: "cd"}, {0: "."}]),
        ("abc", 2, {"PYBUDA_ENABLE_OUTPUT_QUEUES_ON_HOST": 0}, [{1: "ab", 0: "c"}]),
        ("abcdefghi", 2, SNAKE, [{1: "ab", 0: "cd"}, {0: "ef", 1: "gh"}, {1: "i", 0: "."}]),
        ("abcdefg", 2, SNAKE, [{1: "ab", 0: "cd"}, {0: "ef", 1: "g"}, {0: "."}]),
        ("abcde", 3, NEBULA, [{1: "ab", 2: "cd"}, {1: "e", 0: "."}]),
        ("abcdefg", 2, PIPELINED, [{1: "ab"}, {1: "cd"}, {0: "ef"}, {0: "g."}]),
        ("abcdefg", 3, PIPELINED, [{1: "ab"}, {1: "cd"}, {2: "ef"}, {0: "g."}]),
        ("abc", 2, PIPELINED | NEBULA, [{1: "ab"}, {1: "c"}, {0: "."}]),
        ("abc", 2, {"PYBUDA_SINGLE_OP_EPOCHS": 1}, [{1: "a"}, {1: "b"}, {1: "c"}, {0: "."}]),
        ("abc", 4, OLDER_PLACER, [{1: "ab", 0: "c."}]),
        ("abcde", 2, {POLICY: "CNN"}, [{1: "ab", 0: "cd"}, {0: "e."}]),
        ("abcdefg", 2, OLDER_PLACER | SNAKE, [{1: "ab", 0: "cd"}, {0: "ef"}, {0: "g."}]),
        ("abc", 2, OLDER_PLACER | {"PYBUDA_SINGLE_OP_EPOCHS": 1}, [{1: "a", 0: "b"}, {1: "c", 0: "."}]),
    ],
)
def test_each_ops_epoch_and_chip(on_small_chips, names, chips, knobs, expected):
    assert layout(on_small_chips(chain(names), chips, **knobs)) == expected


def test_a_chip_that_an_early_output_passed_over_is_still_used(on_small_chips):
    net = chain("abcdef")
    net.op("y", "exp", "x")

    assert layout(on_small_chips(net, 3))[0] == {1: "ay", 2: "b", 0: ".c"}
    assert layout(on_small_chips(net, 4))[0] == {1: "ay", 2: "b", 0: ".c", 3: "de"}
    assert layout(on_small_chips(net, 3, **NEBULA)) == [{1: "ay", 2: "bc"}, {1: "de", 2: "f", 0: ".."}]


def test_the_output_nop_lets_an_op_keep_its_block_float_format():
    def formats(**knobs):
        return [op.out_df for op in placed("fork-join", PYBUDA_DEFAULT_DF="Bfp8_b", **knobs).netlist.ops()][
            -2:
        ]

    assert formats()[1] == "Float16_b"
    assert list(ops(placed("fork-join", PYBUDA_DEFAULT_DF="Bfp8_b")))[-1].startswith("add")
    assert formats(**{NUM_CHIPS: 2}) == ["Bfp8_b", "Float16_b"]


def test_the_nebula_has_eight_rows():
    net = Tiles()
    net.op("a", "exp", net.input(1, 10, 8))
    largest = {NUM_CHIPS: 2, POLICY: "MinimizeGrid", "PYBUDA_MAXIMIZE_GRID": 1}

    assert ops(placed(net, **largest))["a_output_nop_0"].grid == (10, 8)
    assert ops(placed(net, **largest, **NEBULA))["a_output_nop_0"].grid == (5, 8)


def test_the_graphs_and_queues_are_on_pybudas_chips():
    def chips(netlist):
        readers = {
            operand.source: (graph.devices, op.loc, port)
            for graph in netlist.graphs
            for op in graph.ops
            for port, operand in enumerate(op.inputs)
        }
        queues = {readers.get(name): (queue.loc, queue.devices) for name, queue in netlist.queues.items()}
        return [(graph.name, graph.devices) for graph in netlist.graphs], queues

    [(*_, ours)] = compiles(SMALL_RECORDINGS, "chips2")

    assert chips(ours.netlist) == chips(recorded_netlist(SMALL_RECORDINGS, "bert_tiny-chips2"))


def test_idle_chips_have_empty_graphs_and_earn_a_note(on_small_chips):
    result = on_small_chips(chain("a"), 3)

    assert [(graph.devices, len(graph.ops)) for graph in result.netlist.graphs] == [
        ((1,), 1),
        ((0,), 1),
        ((2,), 0),
    ]
    assert (result.epochs, result.notes) == (1, ["The ops take only 2 of the 3 chips."])


def test_a_tensor_for_several_chips_gets_a_queue_in_each_epoch_unless_queues_are_minimized(on_small_chips):
    net = chain("abcd")
    net.op("e", "add", "d", "a")
    for name, source in zip("fghij", "efghi", strict=True):
        net.op(name, "exp", source)
    net.op("k", "add", "j", "a")

    def queues(**knobs):
        netlist = on_small_chips(net, 2, **knobs).netlist
        return {name: queue.devices for name, queue in netlist.queues.items() if queue.source == "a"}

    assert queues() == {"e2e_a_0": (1,), "e2e_a_1": (0,)}
    assert queues(PYBUDA_MINIMIZE_REMOTE_DRAM_QUEUES=1) == {"e2e_a_0": (0,)}


def test_throughput_is_of_all_epochs_in_turn_or_of_the_slowest_chip_of_a_pipeline(on_small_chips):
    together, in_line = (on_small_chips(chain("abcdefg"), 2, **knobs) for knobs in ({}, PIPELINED))

    assert together.inputs_per_s == pytest.approx(1e9 / sum(cycles(together)))
    first, second, third, fourth = cycles(in_line)
    assert in_line.inputs_per_s == pytest.approx(1e9 / max(first + second, third + fourth))
    assert [queue.entries for queue in in_line.netlist.queues.values() if "e2e" in queue.name] == [
        64,
        128,
        64,
    ]


def test_grayskulls_take_equal_numbers_of_ops_and_hand_tensors_on_chip_by_chip():
    net = chain("abcde")
    net.op("f", "add", "e", "a")

    result = placed(net, **GRAYSKULL, **{NUM_CHIPS: 3})

    assert layout(result) == [{0: "ab."}, {1: "c.d"}, {2: "ef"}]
    assert ops(result)["f"].inputs[1].source == "e2e_a_chip_to_chip_nop_2_0"
    assert ops(result)["a_chip_to_chip_nop_2"].inputs[0].source == "e2e_a_chip_to_chip_nop_1_0"
    assert result.inputs_per_s == pytest.approx(result.target.device.clock_hz / max(cycles(result)))
    assert result.notes == []
    assert "PyBuda's compile would fail" in placed(net, **CHIPS["grayskull"], **{NUM_CHIPS: 3}).notes[0]


def test_data_parallel_runs_each_graph_on_both_chips_and_gathers_on_the_first():
    result = placed(chain("ab"), **DATA_PARALLEL, PYBUDA_PERF_SIMULATOR=1)

    graphs = [(g.devices, g.input_count, [op.name for op in g.ops]) for g in result.netlist.graphs]
    assert graphs == [((0, 1), 32, ["a", "b"]), ((0,), 32, ["b_dp_nop.0", "b_dp_nop.1"])]
    assert [op.untilize_output for op in result.netlist.ops()] == [False, False, True, True]
    assert result.inputs_per_s == pytest.approx(2e9 / sum(cycles(result)))
    assert result.simulation.steady_cycles_per_input == pytest.approx(sum(cycles(result)) / 2, abs=1)
    assert placed(chain("ab"), **DATA_PARALLEL, **{NUM_CHIPS: 2}).netlist == result.netlist


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        (DATA_PARALLEL | CHIPS["grayskull"], "which Grayskull lacks"),
        (DATA_PARALLEL | {"TILESCOPE_MICROBATCH": 1}, r"\(now 1\) to an even number"),
        ({NUM_CHIPS: -2}, "cannot be negative"),
        ({NUM_CHIPS: 10**6}, "Give at most 64"),
        ({NUM_CHIPS: 2} | ON_TENSIX | ON_ETHERNET, "cannot both be on"),
    ],
)
def test_settings_that_cannot_be_are_refused(knobs, message):
    with pytest.raises(InputError, match=message):
        placed(chain("a"), **knobs)


def wide_edge(rows, **knobs):
    """`b` finds no room beside `a`, and needs a stream from it for each of its `rows` x 8 cores."""
    net = Tiles()
    net.op("b", "exp", net.op("a", "exp", net.input(1, 36, 8)))
    grids = {"a": {"grid": "9x8"}, "b": {"grid": f"{rows}x8"}}
    inputs_beside_a = {"PYBUDA_REBLOCK_INPUT_ACT": 1}
    return placed(net, **{NUM_CHIPS: 2}, TILESCOPE_OP_OVERRIDES=grids, **inputs_beside_a, **knobs)


def copies(result):
    return [
        (op.type, graph.devices, op.loc, op.block.t)
        for graph in result.netlist.graphs
        for op in graph.ops
        if "_to_" in op.name
    ]


def test_a_spare_core_narrows_an_edge_only_if_the_links_have_too_few_streams():
    assert "needs 48 Ethernet streams between chips 0 and 1" in wide_edge(6).notes[0]
    assert copies(wide_edge(4, **ON_TENSIX)) == []

    for result in wide_edge(6, **ON_TENSIX), wide_edge(4, **ON_TENSIX, PYBUDA_ETH_LINKS_NEBULA=1):
        assert (copies(result), result.notes) == ([("nop", (1,), (9, 0), 36 * 8)], [])


def test_ethernet_cores_narrow_every_edge_between_chips():
    result = wide_edge(4, **ON_ETHERNET)

    assert copies(result) == [("ethernet_datacopy", (1,), None, 36 * 8)]
    assert ops(result)["a_eth_datacopy_to_b_0"].attributes == {"dest_device": 0}


def test_each_chip_has_its_own_dram(on_small_chips):
    net = Tiles()
    net.dense("c", net.dense("b", net.dense("a", net.input(1, 1, 1), 1), 1), 1)

    queues = on_small_chips(net, 2, PYBUDA_ENABLE_OUTPUT_QUEUES_ON_HOST=0).netlist.queues.values()

    assert sorted(queue.devices for queue in queues if queue.addresses == ((0, 0),)) == [(0,), (1,)]


def test_an_epoch_hangs_across_chips_as_on_one(tmp_path):
    knobs = {NUM_CHIPS: 4} | small_chip(tmp_path, 2, 2)

    assert not placed("fork-join", **knobs).hung
    hung = placed("fork-join", **knobs, PYBUDA_DISABLE_FORK_JOIN_BUF=1)
    assert len({hung.footprints[wait.op].chips for wait in hung.simulation.deadlock.cycle}) > 1


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_knobs_gives_a_sound_netlist(seed, tmp_path):
    draws = random.Random(seed)
    knobs = {NUM_CHIPS: draws.randint(2, 5), POLICY: draws.choice(["NLP", "Ribbon", "CNN", "MinimizeGrid"])}
    if seed % 4:
        knobs |= small_chip(tmp_path, 4, 4) | draws.choice([{}, ON_TENSIX, ON_ETHERNET])
        for extra in draws.sample([SNAKE, NEBULA, PIPELINED, {"PYBUDA_MINIMIZE_REMOTE_DRAM_QUEUES": 1}], 2):
            knobs |= extra
    else:
        knobs |= CHIPS["grayskull"]

    result = placed("encoder", **knobs)

    netlist, device = parse_netlist(netlist_text(result.netlist)), result.target.device
    assert netlist.warnings == []
    assert [(g.epoch, g.devices) for g in netlist.graphs] == [
        (g.epoch, g.devices) for g in result.netlist.graphs
    ]
    assert find_deadlock(netlist) is None
    graph_of = {op.name: graph for graph in netlist.graphs for op in graph.ops}
    shapes = {op.name: op.shape for op in netlist.ops()} | {n: q.shape for n, q in netlist.queues.items()}
    assert {op.name for op in result.graph.ops} <= graph_of.keys()
    for graph in netlist.graphs:
        assert max(Counter(core for op in graph.ops for core in op.cores).values(), default=1) == 1
        for op in graph.ops:
            assert sum(result.estimates[op.name].l1_buffers.values()) <= device.usable_l1_bytes
            assert not op.untilize_output or device.arch == "grayskull" or graph.devices == (0,)
            for operand in op.inputs:
                queue = netlist.queues.get(operand.source)
                maker = graph_of.get(queue.source if queue else operand.source, graph)
                assert maker.epoch <= graph.epoch if queue else maker.epoch == graph.epoch
                assert device.arch != "grayskull" or graph.devices[0] - maker.devices[0] in (0, 1)
                assert (
                    op.type not in ("add", "nop")
                    or transformed(shapes[operand.source], operand.tms) == op.shape
                )
    spans = sorted(
        (
            queue.devices,
            channel,
            address,
            queue.entries * queue.block.t * queue.block.tiles * TILE_BYTES[queue.df],
        )
        for queue in netlist.queues.values()
        for channel, address in queue.addresses
        if queue.loc == "dram" and not queue.dynamic
    )
    for before, after in pairwise(spans):
        assert before[:2] != after[:2] or before[2] + before[3] <= after[2]
