"""The graph solver: which models each op may still take, given what its neighbours can or did take."""

from tilescope.golden.balancer.solver.cutting import Cutter
from tilescope.golden.balancer.solver.solver import ModelChoices, Pick, Solver

__all__ = ["Cutter", "ModelChoices", "Pick", "Solver"]
