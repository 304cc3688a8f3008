"""Balancer policies: which of its legal models each op takes."""

from __future__ import annotations

from collections.abc import Callable

from tilescope.golden.balancer.policies import simple
from tilescope.golden.balancer.policies.base import Policy, Setting
from tilescope.golden.balancer.policies.nlp import Nlp
from tilescope.golden.balancer.policies.ribbon import Ribbon
from tilescope.golden.balancer.policies.ribbon_legacy import LegacyRibbon
from tilescope.knobs import KnobValues

__all__ = ["POLICIES", "Policy", "Setting", "policy_name"]


def _ribbon(setting: Setting) -> Policy:
    return LegacyRibbon(setting) if setting.knobs.flag("PYBUDA_RIBBON_LEGACY") else Ribbon(setting)


POLICIES: dict[str, Callable[[Setting], Policy]] = {
    "NLP": Nlp,
    "Ribbon": _ribbon,
    "CNN": simple.Cnn,
    "MinimizeGrid": simple.MinimizeGrid,
    "MaximizeTMinimizeGrid": simple.MaximizeTMinimizeGrid,
    "Random": simple.Random,
    "SingleOpPerEpoch": simple.SingleOpPerEpoch,
}


def policy_name(knobs: KnobValues, notes: list[str]) -> str:
    name = knobs.text("PYBUDA_BALANCER_POLICY_TYPE")
    if name in (None, "default"):
        return "NLP"
    if name in POLICIES:
        return name
    notes.append(f"PYBUDA_BALANCER_POLICY_TYPE={name} is unknown, so MinimizeGrid ran, as in PyBuda.")
    return "MinimizeGrid"
