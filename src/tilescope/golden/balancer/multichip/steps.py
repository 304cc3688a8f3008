"""What becomes of a placed netlist when there are several chips."""

from __future__ import annotations

from collections.abc import Sequence

from tilescope.golden.balancer.multichip.ethernet import serialize
from tilescope.golden.balancer.multichip.splitting import duplicate, split
from tilescope.golden.balancer.multichip.spreading import Spreading
from tilescope.golden.balancer.placed_ops import Epoch
from tilescope.golden.departures import Departure
from tilescope.knobs import KnobValues
from tilescope.netlist import Netlist
from tilescope.wording import count, some_of


def spread(netlist: Netlist, epochs: Sequence[Epoch], spreading: Spreading, knobs: KnobValues) -> list[str]:
    """Give each graph and queue its chips. Returns what the user should know."""
    cluster, notes = spreading.cluster, []
    target = cluster.target
    if target.copies > 1:
        duplicate(netlist, target.copies, spreading.gathering)
        notes += _early_gathering(epochs, spreading.gathering)
    if target.chips == 1:
        return notes
    chip_of = spreading.chips_of(epochs)
    split(netlist, cluster, chip_of, knobs)
    if (used := len(set(chip_of.values()))) < target.chips:
        notes.append(f"The ops take only {used} of the {target.chips} chips.")
    if cluster.has_ethernet:
        notes += serialize(netlist, cluster, knobs)
    elif not spreading.by_whole_chips:
        notes.append(
            Departure(
                "PyBuda's compile would fail, as its usual placer takes only one Grayskull. Several need "
                "PYBUDA_DISABLE_INTERACTIVE_PLACER=1 with the NLP policy, or the CNN policy."
            )
        )
    return notes


def _early_gathering(epochs: Sequence[Epoch], gathering: set[str]) -> list[str]:
    """PyBuda schedules these nops like any op, and breaks the epoch before and after each run of them."""
    gathers = [not gathering.isdisjoint(epoch.ops) for epoch in epochs]
    last_work = max((number for number, does in enumerate(gathers) if not does), default=0)
    early = [name for epoch in epochs[:last_work] for name in epoch.ops if name in gathering]
    if not early:
        return []
    return [
        f"Gathering the copies' results takes {sum(gathers)} of the {count(len(epochs), 'epoch')}, and cuts "
        f"the model at {some_of(early, 2)}. By its source, PyBuda too gathers a result as soon as its "
        "schedule reaches it, in an epoch apart. So two chips may be slower than one. It helps to drop "
        "the outputs that are ready early."
    ]
