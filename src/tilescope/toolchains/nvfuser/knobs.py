"""nvFuser's variables, as read in its source at commit 81c4b22f (2026-04-03). None was tried on a GPU."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tilescope.knobs.catalogue import Catalogue, Knob, Preset, Problem
from tilescope.knobs.rules import Rule
from tilescope.knobs.settings import Settings
from tilescope.knobs.spelling import nearest
from tilescope.knobs.table import read_table

DUMP, ENABLE, DISABLE, PROF = "NVFUSER_DUMP", "NVFUSER_ENABLE", "NVFUSER_DISABLE", "NVFUSER_PROF"
_LISTS = {
    DUMP: "What to print, or write to files, while compiling.",
    ENABLE: "Features to switch on.",
    DISABLE: "Features to switch off.",
    PROF: "The fusion profiler. Its printed table fills the Op perf tab.",
}
_ITEM = re.compile(r"([^,(]*)(?:\(([^)]*)(\)?))?")


def parse_options(text: str) -> dict[str, tuple[str, ...]]:
    """`a,b(x,y)` as each name's arguments. Like nvFuser it trims nothing, and a repeated name's last wins."""
    return dict(_items(text))


def write_options(options: Mapping[str, Sequence[str]]) -> str:
    """Raises ValueError for an argument that the syntax, which has no quoting, cannot carry."""
    for name, arguments in options.items():
        if any(re.search("[,)]", argument) for argument in arguments):
            raise ValueError(f"an argument of {name} holds ',' or ')', which nvFuser takes for its end")
    return ",".join(f"{name}({','.join(given)})" if given else name for name, given in options.items())


def _items(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    position = 0
    while position < len(text) and (item := _ITEM.match(text, position)):
        name, arguments, closed = item.groups()
        if not name:
            raise ValueError("a name is missing, before a comma or a bracket")
        if arguments is not None and not closed:
            raise ValueError(f"the '(' after {name} is never closed")
        if text[item.end() : item.end() + 1] not in ("", ","):
            raise ValueError(f"a ',' must follow the arguments of {name}")
        yield name, () if arguments is None else tuple(arguments.split(","))
        position = item.end() + 1


@functools.cache
def catalogue() -> Catalogue:
    options = json.loads(Path(__file__).with_name("options.json").read_text(encoding="utf-8"))
    rule = Rule("options", parse_options, "must look like name,name(argument,argument)")
    lists = (
        Knob(name, "nvfuser", "Options", "options", parse=rule, help=text, options=options[name])
        for name, text in _LISTS.items()
    )
    return Catalogue(
        "nvfuser",
        [*lists, *read_table(Path(__file__).with_name("knobs.csv"), "nvfuser")],
        prefixes=("NVFUSER_", "PYTORCH_NVFUSER_"),
        presets=(
            Preset(
                "Trace propagation",
                "Prints each propagation step, one segment at a time.",
                Settings({DUMP: "transform_propagator", DISABLE: "parallel_compile"}),
            ),
            Preset("Profile", "Prints each kernel's time and bandwidth.", Settings({PROF: "print"})),
        ),
        checks=(_traps,),
    )


def _traps(settings: Settings) -> Iterator[Problem]:
    chosen = {}
    for variable in _LISTS:
        try:
            items = list(_items(settings.get(variable) or ""))
        except ValueError:
            items = []  # The knob's rule reports it.
        chosen[variable] = dict(items)
        yield from _of_names(variable, items)
    if "transform_propagator" in chosen[DUMP] and "parallel_compile" not in chosen[DISABLE]:
        message = f"Segments compile side by side and mix their lines. Add parallel_compile to {DISABLE}."
        fix = write_options({**chosen[DISABLE], "parallel_compile": ()})
        yield Problem(DUMP, "info", message, {DISABLE: fix})
    if "wait_debugger" in chosen[ENABLE]:
        message = "wait_debugger blocks the ranks that it names until a debugger attaches."
        yield Problem(ENABLE, "warning", message)
    for variable, name in ((ENABLE, "fast_math"), (DISABLE, "fma")):
        if name in chosen[variable]:
            yield Problem(variable, "info", f"{name} in {variable} changes numerical results.")
    if chosen[PROF] and chosen[PROF].keys() <= {"enable", "enable.nocupti"}:
        message = f"{PROF} collects times but prints none, so there is no table to read."
        yield Problem(PROF, "info", message, {PROF: "print"})


def _of_names(variable: str, items: Sequence[tuple[str, tuple[str, ...]]]) -> Iterator[Problem]:
    known, options = catalogue()[variable].options, dict(items)

    def renamed(old: str, new: str) -> dict[str, str | None]:
        return {variable: write_options({new if name == old else name: given for name, given in items})}

    names = [name for name, _ in items]
    for name, arguments in options.items():
        if name != name.strip():
            message = f"nvFuser trims nothing, so it stops at {name!r} in {variable}. Remove the spaces."
            tight = write_options({name.strip(): given for name, given in items if name.strip()})
            yield Problem(variable, "error", message, {variable: tight})
        elif name not in known:
            # Only a warning, since names come and go between releases.
            message = f"{name} is not a known option of {variable}. nvFuser stops at a name that it lacks."
            if meant := nearest(name, known):
                yield Problem(variable, "warning", f"{message} Did you mean {meant}?", renamed(name, meant))
            else:
                yield Problem(variable, "warning", message)
        if arguments == ("",):
            message = f"{name}() passes one empty argument, unlike plain {name}. Leave out the brackets."
            yield Problem(variable, "warning", message, {variable: write_options({**options, name: ()})})
        if names.count(name) > 1:
            message = f"{variable} has {name} more than once, and only the last counts."
            yield Problem(variable, "warning", message, {variable: write_options(options)})
