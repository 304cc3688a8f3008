"""Where no pair of models satisfies an edge, the solver cuts it: the data goes through a DRAM queue."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tilescope.golden.balancer.legalize import DoesNotFit, Legalizer
from tilescope.golden.balancer.network import EdgeEnds, Network
from tilescope.golden.balancer.op_models import OpModel
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.solver.solver import Solver
from tilescope.golden.balancer.target import count
from tilescope.knobs import KnobValues

_TYPE, _ROUNDS = "PYBUDA_GRAPHSOLVER_SELF_CUT_TYPE", "PYBUDA_MAX_GRAPH_CUT_RETRY"
_EXEMPT = "PYBUDA_DISABLE_SELF_CUT_FOR_SUBGRAPHS"
_FAST, _AT_CONSUMER, _AT_PRODUCER = "FastCut", "ConsumerOperandDataEdgesFirst", "ProducerUserDataEdgesFirst"
_DEFAULT_ROUNDS = 20


class Cutter:
    """Its knobs are read only once an edge needs cutting, so a run can tell that they did nothing."""

    def __init__(self, legalizer: Legalizer, rules: Rules, knobs: KnobValues):
        self._legalizer, self._rules, self._knobs = legalizer, rules, knobs

    def solve(
        self, network: Network, names: Sequence[str], placed: Mapping[str, OpModel]
    ) -> tuple[Network, Solver]:
        """A solver for these ops, producers first, and the network with the cuts that it took."""
        rounds = 1
        while True:
            solver, cuts = self._attempt(network, names, placed, rounds)
            if not cuts:
                break
            network, rounds = network.with_cuts(cuts), rounds + 1
        for name, task in solver.tasks.items():
            if task.work.to_host:
                by_rows = task.legal.where(lambda model: model.stream.cols == 1)
                solver.prefer(name, by_rows, "the host wants whole rows")
        return network, solver

    def _attempt(
        self, network: Network, names: Sequence[str], placed: Mapping[str, OpModel], rounds: int
    ) -> tuple[Solver, list[EdgeEnds]]:
        """FastCut cuts at every conflict that it meets. The other types start again after each."""
        solver = Solver(self._rules, network.cuts, placed, self._check_allowed)
        cuts: list[EdgeEnds] = []
        for name in names:
            link = solver.add(self._legalizer.task(network, name))
            if link is None:
                continue
            self._check_allowed(link)
            if rounds >= (most := count(self._knobs, _ROUNDS) or _DEFAULT_ROUNDS):
                raise DoesNotFit(
                    _unsolved(link, f"Raise {_ROUNDS} (now {most}), so that the solver goes on cutting.")
                )
            at_producer = self._knobs.text(_TYPE) == _AT_PRODUCER
            cuts += network.links_from(link.producer) if at_producer else network.links_into(link.consumer)
            if self._knobs.text(_TYPE) != _FAST:
                break
            solver.cuts = solver.cuts.union(cuts)
        return solver, cuts

    def _check_allowed(self, link: EdgeEnds) -> None:
        if self._knobs.text(_TYPE) not in (_FAST, _AT_CONSUMER, _AT_PRODUCER):
            raise DoesNotFit(_unsolved(link, f"Unset {_TYPE}, so that the solver puts a DRAM queue there."))
        if "0" in map(str.strip, self._knobs.items(_EXEMPT)):
            remedy = f"Take 0 out of {_EXEMPT}, so that the solver puts a DRAM queue there."
            raise DoesNotFit(_unsolved(link, remedy))


def _unsolved(link: EdgeEnds, remedy: str) -> str:
    return (
        f"Could not satisfy all constraints for edge: {link.producer} -> {link.consumer}. "
        f"No model of the one can feed a model of the other directly. {remedy}"
    )
