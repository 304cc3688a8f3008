"""All that a toolchain of your own has to import.

Most commands load every plug-in. `Report`, `Reader`, `ReadOptions`, `Figure` and `Chip` bring pandas with
them, so they are imported only when they are first used.
"""

import dataclasses
from typing import TYPE_CHECKING, Any

from tilescope.errors import InputError, SetupError
from tilescope.io.processes import Command
from tilescope.knobs import RULES, Catalogue, ConfigFile, Knob, Nest, Preset, Problem, Rule, Settings
from tilescope.knobs.overrides import KNOB
from tilescope.knobs.pybuda import catalogue
from tilescope.runs.adapter import Adapter, Outcome, Progress, Toolchain
from tilescope.runs.remedies import Remedy
from tilescope.runs.request import Request
from tilescope.runs.tunable import Tunable
from tilescope.runs.worker import Tensors

if TYPE_CHECKING:
    from tilescope.model.report import Chip, Figure, Reader, ReadOptions, Report

__all__ = ["Adapter", "Command", "InputError", "Outcome", "Progress", "Request", "SetupError", "Toolchain"]
__all__ += ["RULES", "Catalogue", "ConfigFile", "Knob", "Nest", "Preset", "Problem", "Rule", "Settings"]
__all__ += ["Chip", "Figure", "ReadOptions", "Reader", "Report"]
__all__ += ["OVERRIDES_KNOB", "Remedy", "Tensors", "Tunable"]

OVERRIDES_KNOB = dataclasses.replace(catalogue()[KNOB], group="Overrides")
"""For the catalogue of a toolchain that takes per-op overrides."""


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tilescope.model import report

    return getattr(report, name)
