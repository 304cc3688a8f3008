"""Balancer policies: which of its legal models each op takes."""

from __future__ import annotations

from collections.abc import Callable

from tilescope.golden.balancer.policies import simple
from tilescope.golden.balancer.policies.base import Policy, Setting
from tilescope.golden.balancer.policies.nlp import nlp
from tilescope.golden.balancer.policies.ribbon import ribbon
from tilescope.knobs import KnobValues

__all__ = ["POLICIES", "Policy", "Setting", "policy_name"]

POLICIES: dict[str, Callable[[Setting], Policy]] = {
    "NLP": nlp,
    "Ribbon": ribbon,
    "CNN": simple.cnn,
    "MinimizeGrid": simple.minimize_grid,
    "MaximizeTMinimizeGrid": simple.maximize_t_minimize_grid,
    "Random": simple.random_models,
    "SingleOpPerEpoch": simple.single_op_per_epoch,
}


def policy_name(knobs: KnobValues, notes: list[str]) -> str:
    name = knobs.text("PYBUDA_BALANCER_POLICY_TYPE")
    if name in (None, "default"):
        return "NLP"
    if name in POLICIES:
        return name
    notes.append(f"PYBUDA_BALANCER_POLICY_TYPE={name} is unknown, so MinimizeGrid ran, as in PyBuda.")
    return "MinimizeGrid"
