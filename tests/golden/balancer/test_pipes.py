"""Fan-out and phases, against worked cases and a count made tile by tile."""

import random

import pytest
from support.placing import Tiles, placed

from tilescope.golden.balancer.kernels import Intake
from tilescope.golden.balancer.solver import pipes
from tilescope.netlist import Block, Tm

PAIR = Block(1, 1, 1, 1, 2)
"""Two tiles side by side."""


@pytest.mark.parametrize(
    ("grid", "block", "tms", "intake", "fan_out", "fan_in", "receiving"),
    [
        # Core to core: one run of tiles, in each half of the buffer.
        ((2, 2), PAIR, (), Intake((2, 2), PAIR, 0), 1, 1, 2),
        # One core hands a pair to each of four.
        ((1, 1), Block(1, 4, 1, 1, 2), (), Intake((4, 1), PAIR, 0), 4, 1, 2),
        # One core reads three rows, and along each it turns to two senders.
        ((1, 2), Block(1, 3, 1, 1, 2), (), Intake((1, 1), Block(1, 3, 2, 1, 2), 0), 1, 2, 12),
        # Transposed, each sender's tiles come in one stretch.
        ((1, 2), Block(1, 3, 1, 1, 2), (Tm("transpose"),), Intake((1, 1), Block(1, 4, 3, 1, 1), 0), 1, 2, 4),
    ],
)
def test_worked_cases(grid, block, tms, intake, fan_out, fan_in, receiving):
    usage = pipes.traced(grid, block, "r", tms, intake, "r")
    assert (usage.fan_out, usage.fan_in, usage.receiving_phases) == (fan_out, fan_in, receiving)


def test_fans_are_those_of_overlapping_rectangles():
    def overlaps(parts, others):
        tiles = [(tile * parts // 24, tile * others // 24) for tile in range(24)]
        return max(len({other for part, other in tiles if part == each}) for each in range(parts))

    draws = random.Random(0)
    for _ in range(40):
        made, read = (tuple(draws.choices([1, 2, 3, 4, 6, 8], k=2)) for _ in range(2))
        block, taken = (Block(1, 24 // rows, 24 // cols, 1, 1) for rows, cols in (made, read))
        usage = pipes.traced(made, block, draws.choice("rc"), (), Intake(read, taken, 0), draws.choice("rc"))
        assert usage.fan_out == overlaps(made[0], read[0]) * overlaps(made[1], read[1])
        assert usage.fan_in == overlaps(read[0], made[0]) * overlaps(read[1], made[1])


def test_the_quick_bound_never_clears_an_edge_that_the_exact_count_would_not(monkeypatch):
    edges, bound = [], pipes.at_most
    monkeypatch.setattr(pipes, "at_most", lambda *edge: edges.append(edge) or bound(*edge))
    net = Tiles()
    x = net.op("heads", "exp", (net.dense("up", net.input(1, 8, 4), 12), ("hslice", 2)))
    net.op("merged", "abs", (net.matmul("scores", x, (x, ("transpose",))), ("hstack", 2)))

    for seed in range(6):
        placed(net, PYBUDA_BALANCER_POLICY_TYPE="Random", PYBUDA_BALANCER_RANDOM_POLICY_SEED=seed)

    assert len(set(edges)) > 20
    for edge in set(edges):
        assert all(most >= exact for most, exact in zip(bound(*edge), pipes.exactly(*edge), strict=True))
