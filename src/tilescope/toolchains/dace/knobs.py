"""DaCe's knobs, made from the config schema of whichever DaCe is installed, and its `.dace.conf` files."""

from __future__ import annotations

import contextlib
import functools
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from tilescope.errors import InputError
from tilescope.io.structured import load_yaml
from tilescope.io.text import read_text
from tilescope.knobs.catalogue import Catalogue, ConfigFile, Knob, Preset, Problem
from tilescope.knobs.rules import RULES, Rule
from tilescope.knobs.settings import Settings, as_text

BUILD_FOLDER, USE_CACHE = "DACE_default_build_folder", "DACE_compiler_use_cache"
CONFIG, PROFILING, TIMERS = "DACE_CONFIG", "DACE_profiling", "TILESCOPE_DACE_TIMERS"
CONFIG_NAME = ".dace.conf"
MAX_BYTES = 2**20

_Key = tuple[str, ...]
_SWITCH = Rule(
    "dace_switch",
    lambda text: text.lower() in ("true", "1", "y", "yes", "on", "verbose"),
    "is on only for true, 1, y, yes, on or verbose",
)
_RULES = {"bool": _SWITCH, "int": RULES["py_int"], "float": RULES["float"]}
# The schema has no enumerations: its descriptions name the values.
_CHOICES = {
    "DACE_cache": ("name", "hash", "unique", "single"),
    "DACE_compiler_build_folder_mode": ("development", "production"),
    "DACE_compiler_build_type": ("Debug", "Release", "RelWithDebInfo", "MinSizeRel"),
    "DACE_compiler_default_data_types": ("Python", "C"),
}
_MAIN = {
    *("autooptimize", "automatic_simplification", "autospecialize", "build_type", "default_data_types"),
    *("use_cache", "precompiled_header", "debugprint", "profiling", "treps"),
}
_OURS = (
    Knob(
        TIMERS,
        "dace",
        "Running",
        "enum",
        "maps",
        ("maps", "calls", "off"),
        help="What Tilescope times: each outermost map and the whole call, the whole call alone, or nothing.",
        front_page=True,
    ),
    Knob(
        "OMP_NUM_THREADS",
        "dace",
        "Running",
        help="Threads of a parallel map. On a busy machine, 1 gives far steadier times.",
        front_page=True,
    ),
    Knob(
        CONFIG,
        "dace",
        "Running",
        "path",
        help=f"The config file to read in place of ~/{CONFIG_NAME}. A missing file gives clean defaults.",
        runs_code=True,
    ),
    Knob(
        "DACE_BUILD_CACHE_DIR",
        "dace",
        "Running",
        "path",
        help="Where DaCe 2 keeps its precompiled headers, about 80 MB for each set of flags. "
        "Unless this is set, runs use ~/.cache/tilescope rather than DaCe's choice of shared memory.",
        runs_code=True,
    ),
)


def catalogue(schema: Path, version: str, system: str | None = None) -> Catalogue:
    """`schema` is DaCe's config_schema.yml, and `system` chooses among its per-OS defaults."""
    return _catalogue(schema, schema.stat().st_mtime_ns, version, system or platform.system())


@functools.lru_cache(maxsize=8)
def _catalogue(schema: Path, stamp: int, version: str, system: str) -> Catalogue:
    try:
        leaves = list(_leaves(load_yaml(read_text(schema, max_bytes=MAX_BYTES), schema, []), (), (), system))
    except (KeyError, TypeError, AttributeError):
        raise InputError("is not a DaCe config schema. Install DaCe again.", path=schema) from None
    keys = {knob.name: key for key, knob in leaves}
    knobs = {knob.name: knob for _, knob in leaves}
    fast = Settings({"DACE_optimizer_autooptimize": True})
    debug = Settings({"DACE_compiler_build_type": "Debug"})
    return Catalogue(
        "dace",
        [*_OURS, *knobs.values()],
        prefixes=("DACE_",),
        presets=(
            Preset("Auto-optimise", "Fuses and tiles maps by DaCe's own heuristics.", fast),
            Preset("Debug build", "Builds the generated code for a debugger.", debug),
        ),
        checks=(functools.partial(_traps, knobs, version),),
        config_files=(_config_file(knobs, keys),),
    )


def schemaless_catalogue() -> Catalogue:
    """It has no knobs, but reads a config file, which may be meant for another interpreter's DaCe."""
    return Catalogue("dace", [], config_files=(_config_file({}, {}),))


def _config_file(knobs: Mapping[str, Knob], keys: Mapping[str, _Key]) -> ConfigFile:
    return ConfigFile(CONFIG_NAME, (".conf",), config_values, functools.partial(_config_text, knobs, keys))


def _leaves(group: Mapping[str, Any], key: _Key, titles: _Key, system: str) -> Iterator[tuple[_Key, Knob]]:
    """A group's own knobs come before those of the groups within it."""
    for word, node in sorted(group["required"].items(), key=lambda item: item[1]["type"] == "dict"):
        if node["type"] == "dict":
            yield from _leaves(node, (*key, word), (*titles, str(node.get("title", word))), system)
        else:
            yield (*key, word), _knob((*key, word), node, " / ".join(titles) or "General", system)


def _knob(key: _Key, node: Mapping[str, Any], group: str, system: str) -> Knob:
    name = _variable(key)
    kind = node["type"] if node["type"] in _RULES else "enum" if name in _CHOICES else "str"
    default = as_text(node.get(f"default_{system}", node.get("default"))) or ""
    described = " ".join(str(node.get("description") or node.get("title", "")).replace("``", "`").split())
    return Knob(
        name,
        "dace",
        group,
        kind,
        default,
        _CHOICES.get(name, ()),
        _RULES.get(kind, RULES["string"]),
        help=f"{described.rstrip('.')}. Its key is {'.'.join(key)}.",
        front_page=key[-1] in _MAIN or (key[:2] == ("compiler", "cpu") and kind == "str"),
        # DaCe pastes its texts into shell commands and generated code, and imports its hooks.
        runs_code=kind in ("str", "enum") and name != "DACE_compiler_default_data_types",
        otherwise="DaCe does not check it, and may fail where it uses it." if name in _CHOICES else "",
        scriptable=True,
    )


def _variable(key: _Key) -> str:
    return "_".join(("DACE", *key))


def config_values(text: str, path: Path | None = None) -> Settings:
    """A config file's keys as the variables that stand for them. Unknown ones stay, for `check` to report."""
    tree = load_yaml(text, path, [])
    if not isinstance(tree, dict | None):
        raise InputError(
            "A DaCe config file holds nested keys, such as `treps: 10`. This has none.", path=path
        )

    def flat(node: Mapping[str, Any], key: _Key) -> Iterator[tuple[str, object]]:
        for word, value in node.items():
            if isinstance(value, dict):
                yield from flat(value, (*key, str(word)))
            elif value is not None:
                yield _variable((*key, str(word))), str(value) if isinstance(value, list) else value

    return Settings(dict(flat(tree or {}, ())))


def _config_text(knobs: Mapping[str, Knob], keys: Mapping[str, _Key], settings: Settings) -> str:
    tree: dict[str, Any] = {}
    given = {name: text for name, text in settings.items() if text is not None}
    for name in given.keys() & keys.keys():
        node, value = tree, given[name]
        for word in keys[name][:-1]:
            node = node.setdefault(word, {})
        node[keys[name][-1]] = value
        # A file keeps the word verbose, and DaCe looks for it there.
        if value != "verbose":
            with contextlib.suppress(ValueError):
                node[keys[name][-1]] = knobs[name].parse.read(value)
    others = [name for name in given if name not in keys]
    note = f"# No key of this DaCe, so left out: {', '.join(others)}\n" if others else ""
    return note + yaml.safe_dump(tree, default_flow_style=False, width=1000, allow_unicode=True)


def _traps(knobs: Mapping[str, Knob], version: str, settings: Settings) -> Iterator[Problem]:
    def is_on(name: str) -> bool:
        return name in knobs and knobs[name].is_on(settings.get(name))

    if is_on(USE_CACHE):
        message = (
            f"With {USE_CACHE}, a library in the build folder is loaded as it is: changed knobs do nothing."
        )
        if not settings.get(BUILD_FOLDER):
            message += " Each run here starts with an empty folder, but your program does not elsewhere."
        yield Problem(USE_CACHE, "warning", message, {USE_CACHE: None})
    if settings.get(BUILD_FOLDER):
        message = f"Runs share {BUILD_FOLDER} and may overwrite each other's builds. Unset, each has its own."
        yield Problem(BUILD_FOLDER, "warning", message, {BUILD_FOLDER: None})
    if is_on(PROFILING):
        from tilescope.readers.dace.reader import PROFILING_TRAP  # Late, since it loads pandas.

        yield Problem(PROFILING, "warning", PROFILING_TRAP, {PROFILING: None})
    if settings.get(CONFIG):
        message = (
            f"A {CONFIG_NAME} in the working folder is read in place of {CONFIG}; they are never merged."
        )
        yield Problem(CONFIG, "info", message)
    flags = "DACE_compiler_cpu_args"
    if {"-ffast-math", "-Ofast"} & set((settings.get(flags) or "").split()):
        yield Problem(flags, "info", "Fast math lets the compiler reorder arithmetic, which changes results.")
    positive, is_old = "DACE_optimizer_symbolic_positive", version.startswith(("0.", "1."))
    if is_old and settings.get(positive) and not is_on(positive):
        message = f"DaCe {version} takes any text in {positive} for on. Switch it off in {CONFIG_NAME}."
        yield Problem(positive, "warning", message)
    if not is_old and settings.get("DACE_debugprint") == "verbose":
        message = f"DaCe {version} reads DACE_debugprint=verbose as plain on. Put verbose in {CONFIG_NAME}."
        yield Problem("DACE_debugprint", "warning", message)
