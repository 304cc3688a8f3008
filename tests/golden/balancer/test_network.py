"""The nops that a graph is given, the order of its ops, and grids that an override forces."""

import pytest
from support.golden_runs import knob_values
from support.placing import CHIPS, Tiles, one_dense, one_op, ops, pinned, placed

from tilescope.golden.balancer.network import Network
from tilescope.golden.balancer.schedule import schedule_for


def sources(op):
    return [operand.source for operand in op.inputs]


def test_only_a_simple_op_writes_to_the_host_itself():
    assert list(ops(placed(one_op("exp", 1, 2, 2)))) == ["op"]
    assert list(ops(placed(one_dense(2, 2, 2)))) == ["op", "op_output_nop_0"]
    assert list(ops(placed(one_dense(2, 2, 2), PYBUDA_ENABLE_OUTPUT_QUEUES_ON_HOST=0))) == ["op"]


@pytest.mark.parametrize(("on_host", "expected"), [(1, ["Bfp8_b", "Float16_b"]), (0, ["Float16_b"])])
def test_only_the_op_that_untilizes_gives_up_a_block_float(on_host, expected):
    result = placed("mlp", PYBUDA_AMP_LEVEL=1, PYBUDA_ENABLE_OUTPUT_QUEUES_ON_HOST=on_host)
    assert [op.out_df for op in result.netlist.ops() if op.name.startswith("matmul_6")] == expected


@pytest.mark.parametrize("knobs", [{}, {"PYBUDA_SINGLE_OP_EPOCHS": 1}])
def test_a_nop_has_the_values_of_the_op_before_it(knobs):
    result = placed(one_dense(2, 2, 2), **knobs)
    assert [result.carried_by(name) for name in ("op_output_nop_0", "op", "other")] == ["op", "op", "other"]


@pytest.mark.parametrize(
    ("op_type", "port", "chip", "needs_nop"),
    [
        ("matmul", 0, "wormhole_b0", True),
        ("matmul", 1, "wormhole_b0", False),
        ("add", 0, "wormhole_b0", False),
        ("add", 1, "wormhole_b0", True),
        ("add", 0, "grayskull", True),
    ],
)
def test_a_nop_transposes_what_the_kernel_cannot(op_type, port, chip, needs_nop):
    net = Tiles()
    operands = [net.input(1, 2, 2), net.input(1, 2, 2, name="y")]
    operands[port] = operands[port], ("transpose",)
    net.op("op", op_type, *operands)

    assert (f"op_transpose_nop_{port}" in sources(ops(placed(net, **CHIPS[chip]))["op"])) == needs_nop


@pytest.mark.parametrize(("readers", "nops"), [(8, 0), (9, 1), (15, 1), (16, 2)])
def test_no_op_feeds_more_than_eight(readers, nops):
    net = Tiles()
    fork = net.op("fork", "exp", net.input(1, 1, 1))
    for number in range(readers):
        net.op(f"reader{number}", "abs", fork)

    found = ops(placed(net))

    read = [source for op in found.values() for source in sources(op)]
    assert len(found) == 1 + readers + nops
    assert max(map(read.count, found)) == 8


@pytest.mark.parametrize(
    ("scheduler", "expected"),
    [
        ("Topological", "a b1 b2 c join"),
        ("ModuleInputsBFS", "a b1 c b2 join"),
        ("LongestPath", "a b1 b2 c join"),
    ],
)
def test_schedulers(scheduler, expected):
    net = Tiles()
    a = net.op("a", "exp", net.input(1, 1, 1))
    long = net.op("b2", "exp", net.op("b1", "exp", a))
    net.op("join", "add", net.op("c", "exp", a), long)
    network = Network.of(net.graph())

    schedule = schedule_for(network, knob_values(PYBUDA_SCHEDULER_POLICY=scheduler), [])

    assert schedule.upcoming(network, (), 9) == expected.split()
    assert schedule.upcoming(network, expected.split()[:2], 2) == expected.split()[2:4]


def test_a_pinned_grid_that_pybuda_would_refuse_is_followed_and_noted():
    """Three heads are stacked side by side, and cannot be shared among two rows of cores."""
    net = Tiles()
    net.op("op", "abs", (net.op("heads", "exp", net.input(3, 2, 1)), ("hstack", 3)))

    result = placed(net, **pinned("2x3"))

    assert ops(result)["op"].grid == (2, 3) and "2x3" not in result.op_facts["op"]["legal_grids"]
    assert result.notes[0].startswith("PyBuda would refuse the grids that TILESCOPE_OP_OVERRIDES gives op.")


def test_a_pinned_grid_that_must_stream_gets_a_queue_if_its_reader_forbids_that():
    """Two outputs of 400 tiles overflow one core, and a broadcast needs the whole output at once."""
    net = Tiles()
    net.op("reader", "abs", (net.op("op", "exp", net.input(1, 20, 20)), ("broadcast", 2, "z")))

    assert sources(ops(placed(net))["reader"]) == ["op"]
    result = placed(net, **pinned("1x1"))
    assert ops(result)["op"].grid == (1, 1)
    assert result.netlist.queues[sources(ops(result)["reader"])[0]].source == "op"
