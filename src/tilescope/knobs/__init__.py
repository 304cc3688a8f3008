"""Compiler knobs: catalogues, settings, their traps, and shell text to and from them."""

from tilescope.knobs.catalogue import Catalogue, ConfigFile, Knob, Nest, Preset, Problem, find_knob
from tilescope.knobs.checks import check
from tilescope.knobs.environment import combine, folded, inherited, to_environment
from tilescope.knobs.names import full_name, short_name
from tilescope.knobs.overrides import OpOverride, OpOverrides
from tilescope.knobs.rules import RULES, Rule
from tilescope.knobs.settings import Settings
from tilescope.knobs.shell import Parsed, parse_shell, read_knobs_file, to_shell, write_knobs_file
from tilescope.knobs.trust import Risk, risky_settings
from tilescope.knobs.values import KnobValues

__all__ = [
    "RULES",
    "Catalogue",
    "ConfigFile",
    "Knob",
    "KnobValues",
    "Nest",
    "OpOverride",
    "OpOverrides",
    "Parsed",
    "Preset",
    "Problem",
    "Risk",
    "Rule",
    "Settings",
    "check",
    "combine",
    "find_knob",
    "folded",
    "full_name",
    "inherited",
    "parse_shell",
    "read_knobs_file",
    "risky_settings",
    "short_name",
    "to_environment",
    "to_shell",
    "write_knobs_file",
]
