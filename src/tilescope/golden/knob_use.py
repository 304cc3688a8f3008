"""Which of the knobs that are set did nothing, each with the reason."""

from __future__ import annotations

from collections.abc import Callable, Collection

from tilescope.errors import TilescopeError
from tilescope.golden.balancer import Placed, choose_target, place
from tilescope.golden.frontend import Frontend
from tilescope.golden.ir.graph import OpGraph
from tilescope.knobs import KnobValues, Settings, pybuda
from tilescope.knobs.overrides import KNOB as OVERRIDES

_ONLY_REPORT = (
    "PYBUDA_PERF_SIMULATOR",
    "PYBUDA_PERF_SIMULATOR_MICROBATCH",
    "PYBUDA_FORK_JOIN_DEBUG_INFO",
    "PYBUDA_FORK_JOIN_DEBUG_FORK_NAME",
    "PYBUDA_FORK_JOIN_DEBUG_JOIN_NAME",
    "PYBUDA_LEGALIZER_DETAILED_DEBUGGING",
    "PYBUDA_LEGALIZER_DEBUG_NODE_NAME",
    "PYBUDA_COLLECT_CONSTRAINT_INFO",
    "PYBUDA_BALANCER_PLACER_DATA",
)
_CUTTING = (
    "PYBUDA_GRAPHSOLVER_SELF_CUT_TYPE",
    "PYBUDA_MAX_GRAPH_CUT_RETRY",
    "PYBUDA_DISABLE_SELF_CUT_FOR_SUBGRAPHS",
)
_AFTER_BUFFERS = ("PYBUDA_FORK_JOIN_BUF_QUEUES", "PYBUDA_MAX_FORK_NOPS", "PYBUDA_DISABLE_FORK_JOIN_NOPS")
_SKIP_BUFFERS = "PYBUDA_FORK_JOIN_SKIP_EXPANDING_BUFFERS"
_NO_BUFFERING = "PYBUDA_DISABLE_FORK_JOIN_BUF"


def _set_names(settings: Settings) -> list[str]:
    return [name for name, text in settings.items() if text is not None]


def _values(settings: Settings) -> KnobValues:
    return KnobValues(settings, pybuda.catalogue())


def unmarked_knobs(settings: Settings) -> dict[str, str]:
    catalogue, reasons = pybuda.catalogue(), {}
    for name in _set_names(settings):
        if name not in catalogue:
            reasons[name] = "it is not a knob of PyBuda or of the golden device"
        elif not catalogue[name].golden:
            reasons[name] = catalogue[name].why_not_golden
    return reasons


def unread_knobs(settings: Settings, read: set[str]) -> dict[str, str]:
    """A pass consults a knob only where it can matter. The preset, not being the user's, is spared."""
    spared = read | set(pybuda.GOLDEN_PRESET) | set(unmarked_knobs(settings))
    return {name: _why_unread(name, settings, read) for name in _set_names(settings) if name not in spared}


def _why_unread(name: str, settings: Settings, read: set[str]) -> str:
    """The fork-join pass reads its knobs step by step, so those that it read tell how far it went."""
    catalogue, knobs = pybuda.catalogue(), _values(settings)
    was_placed = "PYBUDA_SCHEDULER_POLICY" in read
    if was_placed and name in _CUTTING:
        return "the graph solver had no edge to cut"
    is_fork_join = catalogue[name].group == catalogue[_NO_BUFFERING].group and name not in _ONLY_REPORT
    if was_placed and is_fork_join:
        if _NO_BUFFERING not in read:
            return "no fork-join path of this placement lacks room"
        if knobs.flag(_NO_BUFFERING):
            return f"{_NO_BUFFERING} skips the whole pass"
        if name in _AFTER_BUFFERS and "PYBUDA_DISABLE_FORK_JOIN_NOPS" not in read:
            return (
                "larger L1 buffers come first, and they were enough. "
                f"To get nops or queues instead, also set {_SKIP_BUFFERS}=1"
            )
        if name == "PYBUDA_MAX_FORK_NOPS":
            return "it limits only nops added after placement: see PYBUDA_DISABLE_INTERACTIVE_FJ_BUFFERING"
    return (
        "nothing consulted it: a prerequisite is off, another knob cancels it, the chip lacks the feature, "
        "or the run ended before its stage"
    )


def idle_knobs(
    frontend: Frontend,
    settings: Settings,
    placed: Placed,
    placement_read: Collection[str],
    checkpoint: Callable[[], None],
) -> list[str]:
    """The knobs that shape the graph or its placement, and whose reset leaves it the same.

    Resetting a knob of the preset gives it the preset's value.
    """
    catalogue, knobs, arch = pybuda.catalogue(), _values(settings), placed.target.arch
    graph = frontend.formatted(knobs, arch)  # Now `knobs.read` names those that shape the graph.

    def is_idle(name: str) -> bool:
        checkpoint()
        without = settings.changed({name: pybuda.GOLDEN_PRESET.get(name)})
        if name in knobs.read and frontend.formatted(_values(without), arch).nodes != graph.nodes:
            return False
        return name not in placement_read or _places_alike(
            graph, without.changed(dict.fromkeys(_ONLY_REPORT)), placed
        )

    # Overrides have warnings of their own, and spelling out a default is no mistake.
    consulted = (knobs.read | set(placement_read)) - {OVERRIDES, *_ONLY_REPORT}
    return [
        name
        for name in _set_names(settings)
        if name in consulted
        and settings[name] != pybuda.GOLDEN_PRESET.get(name, catalogue[name].default)
        and not _is_on_as_in_the_preset(name, settings)
        and is_idle(name)
    ]


def _is_on_as_in_the_preset(name: str, settings: Settings) -> bool:
    knob = pybuda.catalogue()[name]
    return knob.type == "bool" and name in pybuda.GOLDEN_PRESET and knob.is_on(settings[name])


def _places_alike(graph: OpGraph, settings: Settings, placed: Placed) -> bool:
    knobs = _values(settings)
    try:
        if choose_target(knobs) != placed.target:
            return False
        other = place(graph, knobs)
    except TilescopeError:
        return False
    # A knob of the cycle model may move the estimates and nothing else.
    return (other.netlist, other.estimates) == (placed.netlist, placed.estimates)
