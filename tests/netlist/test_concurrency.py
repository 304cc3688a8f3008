"""Throughput counts the chips that work at the same time."""

import pytest

import tilescope
from tilescope.netlist import HOST, Block, Graph, Netlist, Op, Operand, Queue, netlist_text, parse_netlist
from tilescope.netlist.concurrency import Concurrency, concurrency

DF, TILE = "Float16_b", Block(1, 1, 1, 1, 1)


def in_line(chips, entries=16):
    """One op an epoch, on these chips, with a queue before each and a microbatch of 8."""
    queues, graphs = {}, []
    for epoch, devices in enumerate(chips):
        source = f"op{epoch - 1}" if epoch else HOST
        queues[f"q{epoch}"] = Queue(f"q{epoch}", source, (1, 1), TILE, DF, entries, devices=devices)
        op = Op(f"op{epoch}", "exp", [Operand(f"q{epoch}", DF)], (1, 1), TILE, loc=(0, 0))
        graphs.append(Graph(f"fwd_{epoch}", epoch, [op], 8, devices))
    return Netlist("wormhole_b0", queues, graphs)


@pytest.mark.parametrize(
    ("chips", "entries", "cycles"),
    [
        ([(0,), (0,), (0,)], 16, 70),
        ([(0,), (0,), (1,)], 16, 40),
        ([(0,), (1,), (1,)], 16, 60),
        ([(0,), (0,), (1,)], 15, 70),
        ([(0,), (1,), (0,)], 16, 70),
        ([(0, 1), (0, 1), (0,)], 16, 35),
    ],
)
def test_cycles_per_input(chips, entries, cycles):
    assert concurrency(in_line(chips, entries)).cycles_per_input({0: 10, 1: 20, 2: 40}) == cycles


def test_an_opened_data_parallel_netlist_is_twice_as_fast_as_one_copy(tmp_path):
    def opened(name, devices):
        (path := tmp_path / name).write_text(netlist_text(in_line([devices])))
        return tilescope.open(path)

    one, two = opened("one.yaml", (0,)), opened("two.yaml", (0, 1))

    assert two.figures["inputs_per_s"].value == pytest.approx(2 * one.figures["inputs_per_s"].value)
    assert two.tables["Epochs"]["inputs/s"][0] == pytest.approx(two.figures["inputs_per_s"].value)
    assert any("throughput counts them all" in note for note in two.notes)


def test_pybudas_names_for_the_copies_of_a_queue_and_of_its_filler_are_understood():
    netlist = in_line([(0, 1), (0,)])
    netlist.queues["q1"].devices = (0, 1)
    netlist.queues["out"] = Queue("out", "op0_dp_nop", (1, 1), TILE, DF, devices=(0, 1))
    netlist.graphs[1].ops = [
        Op(f"op0_dp_nop.{chip}", "nop", [Operand(f"q1.{chip}", DF)], (1, 1), TILE, loc=(0, chip))
        for chip in (0, 1)
    ]

    read = parse_netlist(netlist_text(netlist))

    assert [op.inputs[0].source for op in read.graphs[1].ops] == ["q1", "q1"]
    assert (read.queues["out"].source, read.warnings) == ("op0_dp_nop.0", [])


@pytest.mark.parametrize(
    ("name", "copies"),
    [("bert_encoder_data_parallel", 2), ("bert_tiny_2chip_wh", 1), ("bert_training_2chip_gs", 1)],
)
def test_real_netlists(corpus, name, copies):
    text = (corpus / "pybuda" / "data" / "netlists" / f"{name}.yaml").read_text()

    assert concurrency(parse_netlist(text)) == Concurrency(copies)
