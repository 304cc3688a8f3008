"""What becomes of a placed netlist when there are several chips."""

from __future__ import annotations

from collections.abc import Sequence

from tilescope.golden.balancer.multichip.ethernet import serialize
from tilescope.golden.balancer.multichip.splitting import duplicate, split
from tilescope.golden.balancer.multichip.spreading import Spreading
from tilescope.golden.balancer.placed_ops import Epoch
from tilescope.knobs import KnobValues
from tilescope.netlist import Netlist


def spread(netlist: Netlist, epochs: Sequence[Epoch], spreading: Spreading, knobs: KnobValues) -> list[str]:
    """Give each graph and queue its chips. Returns what the user should know."""
    cluster, notes = spreading.cluster, []
    target = cluster.target
    if target.copies > 1:
        duplicate(netlist, target.copies, spreading.gathering)
    if target.chips == 1:
        return []
    chip_of = spreading.chips_of(epochs)
    split(netlist, cluster, chip_of, knobs)
    if (used := len(set(chip_of.values()))) < target.chips:
        notes.append(f"The ops take only {used} of the {target.chips} chips.")
    if cluster.has_ethernet:
        notes += serialize(netlist, cluster, knobs)
    elif not spreading.by_whole_chips:
        notes.append(
            "PyBuda's compile would fail, as its usual placer takes only one Grayskull. Several need "
            "PYBUDA_DISABLE_INTERACTIVE_PLACER=1 with the NLP policy, or the CNN policy."
        )
    return notes
