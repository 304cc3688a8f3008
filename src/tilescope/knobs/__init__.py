"""Compiler knobs: catalogues, settings, their traps, and shell text to and from them."""

from tilescope.knobs.catalogue import Catalogue, Knob, Nest, Preset, Problem, find_knob
from tilescope.knobs.checks import check
from tilescope.knobs.environment import combine, folded, inherited, to_environment
from tilescope.knobs.overrides import OpOverride, OpOverrides
from tilescope.knobs.rules import RULES, Rule
from tilescope.knobs.settings import Settings
from tilescope.knobs.values import KnobValues

__all__ = [
    "RULES",
    "Catalogue",
    "Knob",
    "KnobValues",
    "Nest",
    "OpOverride",
    "OpOverrides",
    "Preset",
    "Problem",
    "Rule",
    "Settings",
    "check",
    "combine",
    "find_knob",
    "folded",
    "inherited",
    "to_environment",
]
