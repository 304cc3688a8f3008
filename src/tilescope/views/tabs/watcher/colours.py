"""What the heatmap can be coloured by."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from markupsafe import Markup

from tilescope.views.kit import markup, theme
from tilescope.views.kit.markup import h
from tilescope.views.tabs.watcher.heatmap import HOLLOW
from tilescope.watcher.diagnose import stack_groups
from tilescope.watcher.diagnose.classify import JudgedCore, Processor
from tilescope.watcher.diagnose.layout import Tile
from tilescope.watcher.diagnose.picture import GLYPHS, Picture
from tilescope.watcher.diagnose.suspects import lead_of
from tilescope.watcher.diagnose.words import duration
from tilescope.watcher.parse.status import Core

MODES = ("state", "waypoint", "kernel", "op id", "unchanged")
STATES = {
    "fault": "#9c1c1c",
    "suspect": theme.VERMILION,
    "victim": "#f2c464",
    "paused": theme.PURPLE,
    "running": theme.BLUE,
    "preloaded": "#9fd3f2",
    "dispatch": "#a79bd6",
    "finished": "#8fd0ba",
    "printed": "#c9d3df",
    "never used": "rgba(128, 138, 152, 0.2)",
    "not in log": HOLLOW,
}
PIPS = {"waits": "#14171c", "runs": "#ffffff", "done": "rgba(110, 120, 135, 0.2)"}
FIXTURES = {
    "dram": "rgba(70, 130, 190, 0.14)",
    "pcie": "rgba(190, 150, 70, 0.16)",
    "arc": "rgba(190, 150, 70, 0.16)",
    "router": "rgba(128, 138, 152, 0.05)",
    "harvested": "rgba(200, 90, 90, 0.09)",
}
_AT_WORK = ("fault", "suspect", "victim", "paused", "running", "dispatch")
_OTHER, _LINE = "other", "kernel line"
_LONGEST_KEY = 34


@dataclass(frozen=True)
class Colours:
    keys: Mapping[Core, str]
    palette: Mapping[str, str]
    labels: Mapping[Core, str]
    legend: Markup


def modes_of(picture: Picture) -> tuple[str, ...]:
    """Those for which there is something to show."""
    if picture.dumps:
        return (*MODES, _LINE) if picture.stacks else MODES
    return ("state", _LINE, "kernel", "op id") if picture.stacks else ("state",)


def pip(processor: Processor) -> str:
    if not processor.live:
        return "done"
    return "runs" if processor.kind == "unmarked" else "waits"


def lead_code(reading: JudgedCore) -> str:
    """The waypoint of the processor that waits for no other, or a word for the call that it is in."""
    if reading.stacks and not reading.state.waypoints:
        stack = stack_groups.lead_of(reading.stacks)
        return stack.wait.value if stack and not stack.always_runs else ""
    lead = lead_of(reading)[0]
    return (lead and lead.waypoint) or ""


def colour_by(
    mode: str,
    states: Mapping[Core, str],
    readings: Mapping[Core, JudgedCore],
    seconds: Mapping[Core, float],
    tiles: Iterable[Tile],
) -> Colours:
    """`seconds` is how long each core has been unchanged."""
    at_work = {
        core: readings[core] for core, state in states.items() if state in _AT_WORK and core in readings
    }
    labels = {core: "" if state == "never used" else GLYPHS[state] for core, state in states.items()}
    labels |= {core: f"{labels[core]} {lead_code(reading)}".strip() for core, reading in at_work.items()}
    if mode == "state":
        unseen = sum(tile.kind == "worker" and tile.core is None for tile in tiles)
        tally = Counter(states.values()) + Counter({"not in log": unseen})
        shown = {
            f"{GLYPHS[s]} {s} {tally[s]}".lstrip("· "): colour for s, colour in STATES.items() if tally[s]
        }
        return Colours(states, STATES, labels, markup.legend(shown))
    # Cores that the mode says nothing about keep out of the way, but one that is missing still looks it.
    keys = {core: state if state == "not in log" else "never used" for core, state in states.items()}
    if mode == "unchanged":
        known = {core: seconds[core] for core in at_work if core in seconds}
        longest = max(known.values(), default=0.0)
        palette = {
            str(s): theme.shade(theme.ERROR_RAMP, s / longest if longest else 0) for s in known.values()
        }
        keys |= {core: str(s) for core, s in known.items()}
        labels |= {core: duration(s) for core, s in known.items()}
        ramp = markup.ramp(theme.ERROR_RAMP, "just changed", duration(longest))
        return Colours(
            keys, STATES | palette, labels, markup.legend({}, ramp, h("span", "cores at work only"))
        )
    values = {
        core: value
        for core in states
        if core in readings and (value := _value(mode, readings[core], core in at_work))
    }
    common = sorted(value for value, _ in Counter(values.values()).most_common(len(theme.CATEGORIES)))
    palette = {f" {value}": theme.category(at) for at, value in enumerate(common)}
    keys |= {core: f" {value}" if value in common else _OTHER for core, value in values.items()}
    palette |= {_OTHER: theme.UNKNOWN} if _OTHER in keys.values() else {}
    if mode == "op id":
        labels |= values
    shown = {(key if len(key) < _LONGEST_KEY else f"{key[:14]}…{key[-19:]}"): c for key, c in palette.items()}
    nothing = not values and h("span", f"No core has {'an' if mode == 'op id' else 'a'} {mode} in this dump.")
    return Colours(keys, STATES | palette, labels, markup.legend(shown, nothing))


def _value(mode: str, reading: JudgedCore, at_work: bool) -> str:
    if mode == "op id":
        return str(reading.state.op_id or "")
    if not at_work:
        return ""
    if mode == _LINE or (reading.stacks and mode == "kernel"):
        stack = stack_groups.lead_of(reading.stacks)
        return (stack and (stack.kernel_line if mode == _LINE else stack.kernel)) or ""
    lead = lead_of(reading)[0]
    return (
        lead_code(reading)
        if mode == "waypoint"
        else (lead and lead.kernel_label) or next(iter(reading.kernels), "")
    )
