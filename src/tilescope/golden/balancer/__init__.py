"""The back half of the golden compile: from a lowered graph to a placed netlist."""

from tilescope.golden.balancer.legalize import DoesNotFit
from tilescope.golden.balancer.placed import Placed, write_placement
from tilescope.golden.balancer.steps import place
from tilescope.golden.balancer.target import choose_target

__all__ = ["DoesNotFit", "Placed", "choose_target", "place", "write_placement"]
