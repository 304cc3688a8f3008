"""Which of the knobs that are set did nothing, each with the reason."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from tilescope.errors import TilescopeError
from tilescope.golden.balancer import Placed, choose_target, place
from tilescope.golden.frontend import Frontend
from tilescope.golden.ir.graph import OpGraph
from tilescope.knobs import KnobValues, Settings, pybuda
from tilescope.knobs.checks import unmet_conditions
from tilescope.knobs.names import short_for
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
_FORK_JOIN_LOG = "PYBUDA_FORK_JOIN_DEBUG_"
_DATA_PARALLEL = "PYBUDA_N300_DATA_PARALLEL"
_NUM_CHIPS = "PYBUDA_OVERRIDE_NUM_CHIPS"
_PIPELINED = "PYBUDA_WORMHOLE_PIPELINED_PLACER"
_SNAKE = "PYBUDA_PLACER_SNAKE"


def _set_names(settings: Settings) -> list[str]:
    return [name for name, text in settings.items() if text is not None]


def _values(settings: Settings) -> KnobValues:
    return KnobValues(settings, pybuda.catalogue())


def unmarked_knobs(settings: Settings) -> dict[str, str]:
    catalogue, reasons = pybuda.catalogue(), {}
    for name in _set_names(settings):
        if meant := short_for(name, [catalogue]):
            full, knob = meant
            reasons[name] = f"it must be written in full, as {full}"
            if not knob.golden:
                reasons[name] += f", and even then {knob.why_not_golden}"
        elif name not in catalogue:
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
    if reason := _other_knob_in_the_way(name, settings, read) or _chips_in_the_way(name, knobs):
        return reason
    if not was_placed:
        return "the run ended before anything consulted it"
    if name == "PYBUDA_MINIMIZE_REMOTE_DRAM_QUEUES":
        return "no op that fills a queue is read on several chips"
    if name.startswith(_FORK_JOIN_LOG):
        return "no epoch of this placement has a fork and its join"
    return "nothing in this compile consulted it"


def _other_knob_in_the_way(name: str, settings: Settings, read: set[str]) -> str | None:
    catalogue = pybuda.catalogue()
    if unmet := unmet_conditions(catalogue[name], settings, [catalogue], golden=True):
        needs = (each.split("|")[0] if "=" in each else f"{each}=1" for each in unmet)
        return f"it needs {' and '.join(needs)}"
    for other in filter(read.__contains__, _set_names(settings)):
        conflict = other in catalogue[name].conflicts or name in catalogue[other].conflicts
        if conflict and catalogue[other].is_on(settings[other]):
            return f"{other} cancels it"
    return None


def _chips_in_the_way(name: str, knobs: KnobValues) -> str | None:
    catalogue, target = pybuda.catalogue(), choose_target(knobs)
    if name == "PYBUDA_DISABLE_L1_ACCUMULATE" and target.arch == "grayskull":
        return "Grayskull never accumulates in L1"
    if name != _SNAKE and catalogue[name].group != catalogue[_NUM_CHIPS].group:
        return None
    if target.copies > 1:
        return f"{_DATA_PARALLEL} overrides it, and runs the whole model on each of two chips"
    if target.chips == 1:
        return f"there is only one chip. Set {_NUM_CHIPS} to 2 or more"
    if target.arch == "grayskull":
        return "it is for chips that are linked by Ethernet, which Grayskull lacks"
    if name == _SNAKE and knobs.flag(_PIPELINED):
        return f"{_PIPELINED} gives each epoch one chip, so there is no order to reverse"
    return None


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
        if replace(choose_target(knobs), microbatch=placed.target.microbatch) != placed.target:
            return False
        other = place(graph, knobs)
    except TilescopeError:
        return False
    # A knob of the cycle model may move the estimates and nothing else.
    return (other.netlist, other.estimates) == (placed.netlist, placed.estimates)
