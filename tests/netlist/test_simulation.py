import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.in_process import tilescope, tilescope_json
from support.netlists import DF, fork_join, one_epoch, op

from tilescope.netlist import (
    Queue,
    Tm,
    find_deadlock,
    netlist_text,
    read_netlist,
    shortfalls,
    simulate,
    simulation,
    wiring,
)
from tilescope.netlist.flow import Flow, flow

# For one tile on Wormhole.
EXP, NOP = 9 + 1771, 305 + 56


def chain(inputs):
    return one_epoch(op("a", "nop", "x"), op("b", "exp", "a"), op("c", "nop", "b"), inputs=inputs)


@pytest.mark.parametrize("most_runs", [10**6, 60])
def test_a_chain_runs_at_the_pace_of_its_slowest_op(monkeypatch, most_runs):
    monkeypatch.setattr(simulation, "MAX_RUNS", most_runs)
    result = simulate(chain(100))
    (run,) = result.epochs
    total = NOP + 100 * EXP + NOP
    assert (run.cycles, run.steady_cycles, result.cycles_per_input) == (total, EXP, round(total / 100))
    a, b, c = run.ops.values()
    assert b.busy_pct == pytest.approx(100 * 100 * EXP / total, abs=0.01)
    assert c.starved_pct == pytest.approx(100 - 100 * 100 * NOP / total, abs=0.01)
    # `a` ends four blocks ahead of `b`: two in each of their buffers.
    assert (a.starved_pct, a.blocked_pct) == (0, pytest.approx(100 * (96 * EXP - 98 * NOP) / total, abs=0.01))
    assert set(b.states) == {"B"} and "K" in a.states and "S" in c.states
    assert any("extrapolated" in note for note in result.notes) == (most_runs == 60)


def test_a_short_path_with_little_room_slows_a_pipeline_that_cannot_hang():
    def steady(room):
        ops = [op("n0", "nop", "x", buf_size_mb=room), *(op(f"n{i + 1}", "exp", f"n{i}") for i in range(12))]
        return simulate(one_epoch(*ops, op("join", "add", "n0", "n12"), inputs=400)).steady_cycles_per_input

    # With 2 + 2 blocks on the short path, 4 inputs pass in the time that one takes round the loop.
    assert steady(2) == pytest.approx((NOP + 12 * EXP + 333) / 4, rel=0.01)
    assert steady(16) == EXP


@pytest.mark.parametrize(("blocks", "hangs"), [(4, False), (5, True)])
def test_a_fork_join_hangs_once_the_short_path_cannot_hold_the_tensor(blocks, hangs):
    assert (find_deadlock(fork_join(blocks)) is not None) == hangs


def test_the_cycle_of_waits_and_the_shortfall():
    result = simulate(fork_join(8, inputs=3))
    waits = [(wait.op, wait.state, wait.peer) for wait in result.deadlock.cycle]
    assert waits == [
        ("fork", "blocked", "join"),
        ("join", "starved", "gather"),
        ("gather", "starved", "fork"),
    ]
    assert "needs block 5 from fork, which has made 4" in result.deadlock.cycle[2].reason
    assert (result.verdict, result.cycles_per_input) == ("hung", None)
    assert [each.states[-1] for each in result.epochs[0].ops.values()] == ["K", "S", "S"]
    (short,) = shortfalls(fork_join(8))
    assert (short.producer, short.consumer, short.blocks, short.tiles, short.buffer_tiles) == (
        "fork",
        "join",
        4,
        4,
        6,
    )


def test_a_queue_on_the_short_path_ends_the_hang():
    netlist = fork_join(8, inputs=3)
    fork, _, join = netlist.graphs[0].ops
    netlist.queues["held"] = Queue("held", "fork", (1, 1), fork.block, DF)
    join.inputs[0].source = "held"
    assert simulate(netlist).verdict == "finished"


@pytest.mark.parametrize("order", "cr")
def test_a_stack_is_modelled_along_the_order_of_reading_and_across_it(order):
    stacked = op("b", "nop", ("a", Tm("hstack", 8)), rows=4, cols=8, ublock_order=order)
    result = simulate(one_epoch(op("a", "nop", "x", t=8, rows=4), stacked))
    assert (result.verdict, list(result.unbounded)) == ("finished", [])


@pytest.mark.parametrize(("kind", "reason"), [("topk", "is not modelled"), ("splice", "do not add up")])
def test_an_edge_that_cannot_be_modelled_is_unbounded_and_said_so(kind, reason):
    netlist = fork_join(8)
    netlist.graphs[0].ops[2].type = kind
    result = simulate(netlist)
    assert result.verdict == "finished"
    assert "unbounded" in result.notes[0] and "fork → join" in result.notes[0] and reason in result.notes[0]


def joined(blocks, inputs=1):
    """`both` takes all of the fork's one-tile blocks from its first input, and then from its second."""
    spans = {"granularity": "t", "input0": [0, blocks, blocks], "input1": [0, blocks, blocks]}
    both = op("both", "splice", "fork", "fork", t=2 * blocks, attributes=spans)
    return one_epoch(op("fork", "exp", "x", t=blocks), both, inputs=inputs)


def test_the_input_that_a_splice_takes_later_must_be_held():
    # Two blocks wait in the fork and two in the splice's input buffer, however long it is until their turn.
    assert simulate(joined(4, inputs=3)).verdict == "finished"
    assert [wait.op for wait in find_deadlock(joined(5)).cycle] == ["fork", "both"]
    (short,) = shortfalls(joined(9))
    assert (short.operand, short.blocks, short.buffer_tiles) == (1, 5, 7)


def test_a_splice_waits_for_a_queue_only_when_its_turn_comes():
    netlist = joined(9, inputs=3)
    fork, both = netlist.graphs[0].ops
    netlist.queues["held"] = Queue("held", "fork", (1, 1), fork.block, DF)
    both.inputs[1].source = "held"
    assert simulate(netlist).verdict == "finished"


def test_a_splice_waits_for_what_it_skips_and_holds_none_of_it():
    picked = op("pick", "splice", "a", attributes={"granularity": "t", "input0": [6, 1, 14]})
    result = simulate(one_epoch(op("a", "exp", "x", t=20), picked, op("b", "nop", "pick"), inputs=2))
    assert (result.epochs[0].cycles, result.unbounded) == (40 * EXP, ())
    # It waits for the seventh block of the second input, and is then done before `a` is.
    assert result.epochs[0].ops["pick"].states.index("D") == pytest.approx(47 * 27 / 40, abs=2)


def test_the_attributes_of_every_real_splice_add_up(corpus):
    flows = []
    for name in ("gpt3_4chip_wh", "fork_join_hang"):
        netlist = read_netlist(corpus / f"pybuda/data/netlists/{name}.yaml")
        wires = wiring(netlist)
        for splice in (each for each in netlist.ops() if each.type == "splice"):
            flows += [flow(feed.stored, splice, at) for at, feed in enumerate(wires[splice.name].feeds)]
    assert [type(each) for each in flows] == [Flow] * 30


def test_a_loop_of_ops_is_a_deadlock_too():
    deadlock = find_deadlock(one_epoch(op("a", "add", "x", "b"), op("b", "nop", "a"), op("c", "nop", "b")))
    assert deadlock.blocked == ["a", "b", "c"]
    assert "its own output" in deadlock.summary


@st.composite
def streamed_graphs(draw):
    """Ops that each stream the same 12 rows of tiles in their own number of blocks."""
    ops = [op("n0", "nop", "x", t=12)]
    for index in range(1, draw(st.integers(3, 9))):
        t = draw(st.sampled_from([1, 2, 3, 6, 12]))
        sources = draw(st.lists(st.sampled_from(ops), min_size=1, max_size=2))
        inputs = [(source.name, Tm("vstack", source.block.t), Tm("vslice", t)) for source in sources]
        ops.append(op(f"n{index}", "add" if len(inputs) == 2 else "exp", *inputs, t=t, rows=12 // t))
    return one_epoch(*ops, inputs=3)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(streamed_graphs())
def test_one_input_finds_every_hang_and_either_remedy_ends_it(netlist):
    lacking = shortfalls(netlist)
    assert bool(lacking) == bool(find_deadlock(netlist)) == (simulate(netlist).verdict == "hung")
    by_output, by_input = ({each.name: each for each in copy.deepcopy(netlist).ops()} for _ in range(2))
    for short in lacking:
        by_output[short.producer].buf_size_mb += short.blocks
        by_input[short.consumer].inputs[short.operand].min_buffer_tiles = short.buffer_tiles
    for ops in (by_output, by_input):
        result = simulate(one_epoch(*ops.values(), inputs=3))
        assert result.verdict == "finished"
        assert all(o.busy_pct + o.starved_pct + o.blocked_pct < 100.02 for o in result.epochs[0].ops.values())


def test_only_one_real_netlist_hangs(corpus, monkeypatch):
    monkeypatch.setattr(simulation, "MAX_RUNS", 1)
    paths = sorted((corpus / "pybuda/data/netlists").glob("*.yaml"))
    hung = {path.stem: found for path in paths if (found := simulate(read_netlist(path)).deadlock)}
    assert (len(paths), list(hung)) == (15, ["fork_join_hang"])
    # The queue is on the long path, where it only delays; the direct edge to the join is what overflows.
    cycle = hung["fork_join_hang"].cycle
    assert [wait.op for wait in cycle] == ["conc", "join", "matmul_3", "matmul_2", "matmul_1"]
    assert [wait.state for wait in cycle] == ["blocked", *["starved"] * 4]
    assert "insert_queue0" in cycle[3].reason


@pytest.mark.parametrize(("name", "target"), [("gs", 35_500), ("wh", 59_462)])
def test_within_15_percent_of_silicon(corpus, name, target):
    netlist = read_netlist(corpus / f"pybuda/data/netlists/bert_encoder_perf_{name}.yaml")
    assert simulate(netlist).cycles_per_input == pytest.approx(target, rel=0.15)


def test_the_command(tmp_path):
    path = tmp_path / "netlist.yaml"
    path.write_text(netlist_text(chain(1)))
    status, result = tilescope_json("simulate", tmp_path, "--json")
    assert (status, result["verdict"], result["cycles_per_input"], result["blocked"]) == (
        0,
        "finished",
        2502,
        [],
    )

    path.write_text(netlist_text(fork_join()))
    done = tilescope("simulate", path, "--ops", "--save", tmp_path / "result.json")
    assert done.returncode == 1
    assert "HUNG" in done.stdout and "fork → join needs room for 4 more tiles" in done.stdout

    done = tilescope("simulate", tmp_path / "result.json")
    assert done.returncode == 2 and "holds no netlist" in done.stderr

    done = tilescope("simulate", path, "--save", path)
    assert done.returncode == 2 and path.read_text() == netlist_text(fork_join())


def test_a_deadlock_through_a_splice_that_drops_slices_is_only_probable():
    def half(name, span):
        return op(name, "splice", "fork", t=16, attributes={"granularity": "t", "input0": span})

    halves = half("early", [0, 16, 32]), half("late", [16, 16, 16])
    result = simulate(
        one_epoch(op("fork", "exp", "x", t=32), *halves, op("join", "add", "early", "late", t=16))
    )

    assert (result.verdict, simulate(joined(5)).verdict) == ("probably-hung", "hung")
    assert "not certain" in result.deadlock.message


@pytest.mark.parametrize("name", ["20_falcon_8chip_hung", "21_falcon_1813_hung"])
def test_falcon_is_not_called_hung_for_certain(corpus, name):
    assert simulate(read_netlist(corpus / f"faults/{name}.yaml.gz")).verdict == "probably-hung"
