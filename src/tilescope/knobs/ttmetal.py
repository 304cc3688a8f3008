"""The variables of tt-metal and TT-NN. The runtime reads them once, as it starts."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator, Mapping

from tilescope.knobs.catalogue import Catalogue, Knob, Nest, Preset, Problem
from tilescope.knobs.checks import spelt
from tilescope.knobs.rules import RULES, Rule, atoi, intended_flag
from tilescope.knobs.settings import Settings
from tilescope.knobs.table import DATA, read_table

_WATCHER = "TT_METAL_WATCHER"
_OVERRIDES = "TTNN_CONFIG_OVERRIDES"
_PAIR = r"\(\s*[0-9]+\s*,\s*[0-9]+\s*\)"
_CORES = re.compile(rf"all|worker|dispatch|[0-9]+,\s*[0-9]+|{_PAIR}-{_PAIR}|{_PAIR}(,\s*{_PAIR})*")
_NO_NOC_CHECKS = ("TT_METAL_WATCHER_DISABLE_NOC_SANITIZE", "TT_METAL_WATCHER_DISABLE_SANITIZE_NOC")
_COUNTERS = "TT_METAL_PROFILE_PERF_COUNTERS"
_TRIAGE = '"$TT_METAL_HOME"/tools/tt-triage.py --llm-output'
"""tt-metal hands this to a shell. The CSV form is never wrapped or cut by a terminal."""

_PRESETS = (
    Preset("Watcher", "Polls every core each 10 seconds and writes watcher.log.", Settings({_WATCHER: 10})),
    Preset(
        "Light watcher",
        "For a hang that goes away under the watcher: no NoC checks, and dispatch kernels left alone.",
        Settings({_WATCHER: 10, _NO_NOC_CHECKS[0]: 1, "TT_METAL_WATCHER_DISABLE_DISPATCH": 1}),
    ),
    Preset(
        "tt-triage on a time-out",
        "Stops an op after 60 seconds, and has tt-triage print where each core stands. Needs TT_METAL_HOME.",
        Settings(
            {
                "TT_METAL_OPERATION_TIMEOUT_SECONDS": 60,
                "TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE": _TRIAGE,
            }
        ),
    ),
    Preset(
        "Device profiler",
        "Times kernels on the device. Needs a Tracy build, and cannot run with device printing.",
        Settings({"TT_METAL_DEVICE_PROFILER": 1, "TT_METAL_DPRINT_CORES": None}),
    ),
    Preset(
        "Print from core 0,0",
        "Shows what kernels on one core print.",
        Settings({"TT_METAL_DPRINT_CORES": "0,0", "TT_METAL_DEVICE_PROFILER": None}),
    ),
)


def _cores(text: str) -> str:
    if not _CORES.fullmatch(text):
        raise ValueError
    return text


_RULES = {
    "cores": Rule("cores", _cores, "must be x,y or (x,y),(x,y) or (x,y)-(x,y), or all, worker or dispatch"),
    "json_bool": Rule("json_bool", RULES["word"].read, "must be true or false", on="true", off="false"),
}


@functools.cache
def catalogue() -> Catalogue:
    ttnn = read_table(DATA / "ttnn.csv", "ttnn", _RULES)
    keys = {knob.name.removeprefix(f"{_OVERRIDES}."): knob for knob in ttnn}
    return Catalogue(
        "tt-metal",
        read_table(DATA / "ttmetal.csv", "tt-metal", _RULES) + ttnn,
        prefixes=("TT_METAL_", "TTNN_", "TT_MM_", "TT_LOGGER_"),
        presets=_PRESETS,
        checks=(_watcher_interval, _noc_checks_needed, _profiler_needed, _counters_start_profiler),
        nests=(Nest(_OVERRIDES, functools.partial(_pack, keys), _unpack),),
    )


def _pack(knobs: Mapping[str, Knob], texts: Mapping[str, str]) -> str:
    return json.dumps({key: _json_value(knobs.get(key), text) for key, text in texts.items()})


def _json_value(knob: Knob | None, text: str) -> object:
    try:
        return knob.parse.read(text) if knob else json.loads(text)
    except (ValueError, RecursionError):
        return text


def _unpack(text: str) -> dict[str, str]:
    example = '{"enable_logging": true}'
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error}). Write it like {example}, in single quotes") from None
    if not isinstance(values, dict) or not all(re.fullmatch(r"[A-Za-z0-9_]+", key) for key in values):
        raise ValueError(f"it must be a JSON object of TT-NN's settings, like {example}")
    return {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in values.items()
        if value is not None
    }


def _watcher_interval(settings: Settings) -> Iterator[Problem]:
    text = settings.get(_WATCHER)
    if text is None or re.fullmatch(r"0*[1-9][0-9]*\s*(ms|s)?", text):
        return
    said, interval = spelt(_WATCHER, text), atoi(text)
    pace = (
        f"polling every {interval} {'ms' if 'ms' in text else 's'}"
        if interval
        else "with no pause between polls"
    )
    message = (
        f"{said} turns the watcher on, {pace}: any value means on, and its leading integer is the interval."
    )
    if intended_flag(text) is False:
        yield Problem(_WATCHER, "warning", f"{message} To switch it off, unset it.", {_WATCHER: None})
        return
    meant = f"{round(float(text) * 1000)}ms" if re.fullmatch(r"[0-9]{0,6}\.[0-9]{1,3}", text) else "10"
    yield Problem(
        _WATCHER,
        "warning",
        f"{message} Write whole seconds or milliseconds, as in {meant}.",
        {_WATCHER: meant},
    )


def _noc_checks_needed(settings: Settings) -> Iterator[Problem]:
    for name in ("TT_METAL_WATCHER_ENABLE_NOC_SANITIZE_LINKED_TRANSACTION", "TT_METAL_WATCHER_DEBUG_DELAY"):
        for switch in _NO_NOC_CHECKS:
            if settings.get(name) is not None and settings.get(switch) is not None:
                message = f"{name} needs the NoC checks, which {switch} switches off. Unset one of them."
                yield Problem(name, "warning", message, {switch: None})


def _counters_start_profiler(settings: Settings) -> Iterator[Problem]:
    """A mask of 0 is as good as none, which `aborts_with` cannot say."""
    if not atoi(settings.get(_COUNTERS) or ""):
        return
    for name, knob in catalogue().items():
        if "TT_METAL_DEVICE_PROFILER" in knob.aborts_with and knob.is_on(settings.get(name)):
            message = (
                f"{_COUNTERS} starts the profiler, which conflicts with {spelt(name, settings[name])}: "
                "together they stop the run. Unset one of them."
            )
            yield Problem(_COUNTERS, "error", message, {name: None})


def _profiler_needed(settings: Settings) -> Iterator[Problem]:
    """Either of two switches starts the profiler, which `requires` cannot say."""
    knobs = catalogue()
    profiler, noc_events = "TT_METAL_DEVICE_PROFILER", "TT_METAL_DEVICE_PROFILER_NOC_EVENTS"
    if any(knobs[name].is_on(settings.get(name)) for name in (profiler, noc_events)):
        return
    for name, text in settings.items():
        if name in knobs and knobs[name].group == "Profiler / Options" and knobs[name].is_on(text):
            yield Problem(
                name, "warning", f"{name} does nothing without {profiler}=1. Set that too.", {profiler: "1"}
            )
