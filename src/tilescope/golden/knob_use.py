"""Which of the knobs that are set did nothing, each with the reason."""

from __future__ import annotations

from tilescope.golden.epilogues import EpilogueOptions
from tilescope.golden.formats import FormatOptions
from tilescope.golden.frontend import Frontend
from tilescope.golden.fusing import FusingOptions
from tilescope.golden.lowering import LoweringOptions
from tilescope.knobs import KnobValues, Settings, pybuda
from tilescope.knobs.overrides import KNOB as OVERRIDES

_ALWAYS_WRITTEN = ("PYBUDA_OP_PERF", "PYBUDA_DUMP_MIXED_PRECISION")


def _set_names(settings: Settings) -> list[str]:
    return [name for name, text in settings.items() if text is not None]


def unmarked_knobs(settings: Settings) -> dict[str, str]:
    catalogue, reasons = pybuda.catalogue(), {}
    for name in _set_names(settings):
        if name not in catalogue:
            reasons[name] = "it is not a knob of PyBuda or of the golden device"
        elif name in _ALWAYS_WRITTEN:
            reasons[name] = "the golden device writes those files in every run"
        elif not catalogue[name].golden:
            reasons[name] = "the golden device does not model it"
    return reasons


def unread_knobs(settings: Settings, read: set[str]) -> dict[str, str]:
    """A pass consults a knob only where it can matter. The preset, not being the user's, is spared."""
    catalogue = pybuda.catalogue()
    return {
        name: "nothing consulted it: a prerequisite is off, another knob cancels it, the chip lacks the "
        "feature, or the run ended before its stage"
        for name in _set_names(settings)
        if name not in read
        and name not in pybuda.GOLDEN_PRESET
        and name in catalogue
        and catalogue[name].golden
    }


def idle_knobs(frontend: Frontend, settings: Settings, arch: str) -> list[str]:
    """The knobs that shape the graph, and without any one of which it comes out the same."""
    knobs = KnobValues(settings, pybuda.catalogue())
    for options in (LoweringOptions, EpilogueOptions, FusingOptions):
        options.read(knobs)
    FormatOptions.read(knobs, arch)
    graph = frontend.formatted(knobs, arch)

    def is_idle(name: str) -> bool:
        return (
            frontend.formatted(KnobValues(settings.without(name), pybuda.catalogue()), arch).nodes
            == graph.nodes
        )

    # Overrides steer placement too, and have warnings of their own.
    names = [name for name in _set_names(settings) if name in knobs.read and name != OVERRIDES]
    return [name for name in names if settings[name] != pybuda.GOLDEN_PRESET.get(name) and is_idle(name)]
