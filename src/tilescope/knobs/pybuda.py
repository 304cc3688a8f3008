"""PyBuda's variables, and the TILESCOPE_* ones for settings that PyBuda has no variable for."""

from __future__ import annotations

import functools
import tomllib
from collections.abc import Iterator
from dataclasses import replace

from tilescope.chips.formats import FORMATS
from tilescope.knobs.catalogue import Catalogue, Knob, Preset, Problem
from tilescope.knobs.overrides import KNOB as OVERRIDES
from tilescope.knobs.overrides import covers, is_glob, read_entries
from tilescope.knobs.rules import RULES, Rule, atoi
from tilescope.knobs.settings import Settings
from tilescope.knobs.table import DATA, read_table

GOLDEN_PRESET = Settings(
    {"GOLDEN_WORMHOLE_B0": "1", "PYBUDA_DEFAULT_DF": "Float16_b", "TT_BACKEND_GOLDEN_QUANTIZE": "1"}
)

_PRESETS = (
    Preset(
        "8-bit weights", "Matmul weights in 8-bit block float at HiFi2.", Settings({"PYBUDA_AMP_LIGHT": 1})
    ),
    Preset(
        "4-bit weights", "Matmul weights in 4-bit block float at LoFi.", Settings({"PYBUDA_AMP_LIGHT": 3})
    ),
    Preset(
        "Mixed precision",
        "AMP level 1: matmuls in Bfp8_b, softmax and layernorm in Float16_b.",
        Settings({"PYBUDA_AMP_LEVEL": 1, "PYBUDA_AMP_LIGHT": None}),
    ),
    Preset(
        "Most accurate",
        "Float32, HiFi4 and a 32-bit dest, to tell rounding from a real fault.",
        Settings(
            {
                "PYBUDA_DEFAULT_DF": "Float32",
                "TILESCOPE_FIDELITY": "HiFi4",
                "TILESCOPE_FP32_DEST": 1,
                "PYBUDA_AMP_LEVEL": None,
                "PYBUDA_AMP_LIGHT": None,
            }
        ),
    ),
    Preset(
        "Every op apart",
        "No fusing and one op an epoch, to find the op at fault.",
        Settings(
            {"PYBUDA_DISABLE_OP_FUSING": 1, "PYBUDA_NO_FUSE_MATMUL_BIAS": 1, "PYBUDA_SINGLE_OP_EPOCHS": 1}
        ),
    ),
    Preset(
        "Write reports",
        "Has a real PyBuda write op_perf.csv and amp_settings.json for the tables.",
        Settings(
            {"PYBUDA_OP_PERF": 1, "PYBUDA_DUMP_MIXED_PRECISION": 1, "PYBUDA_DISABLE_REPORTIFY_DUMP": None}
        ),
    ),
    Preset("Wormhole B0", "Compile for Wormhole B0.", Settings({"GOLDEN_WORMHOLE_B0": 1})),
    Preset("Blackhole", "Compile for Blackhole.", Settings({"PYBUDA_GOLDEN_BLACKHOLE": 1})),
    Preset(
        "Grayskull",
        "Compile for Grayskull, which is the chip when neither of the others is chosen.",
        Settings({"GOLDEN_WORMHOLE_B0": None, "PYBUDA_GOLDEN_BLACKHOLE": None}),
    ),
)

# Where the places that read a switch disagree, the table names the reading that the compile itself follows.
_MIXED = {
    f"mixed:{name}": Rule("mixed", RULES[name].read, "is read differently in different parts of the compiler")
    for name in ("presence", "env_as_bool", "eq1", "ne0")
}

_IDLE_IN_PYBUDA = {
    "none": "PyBuda itself does not read it",
    "stored_only": "PyBuda itself reads it, and then does nothing with it",
    "redundant": "in PyBuda itself it only switches on what is on already",
}


@functools.cache
def catalogue() -> Catalogue:
    marked = set((DATA / "golden.txt").read_text().split())
    own = read_table(
        DATA / "tilescope.csv", "tilescope", {"op_overrides": Rule("op_overrides", read_entries)}
    )
    theirs = read_table(DATA / "pybuda.csv", "pybuda", _MIXED)
    knobs = [replace(knob, golden=True) for knob in own]
    reasons = _reasons()
    for knob in theirs:
        acts = knob.name in marked
        why_not = "" if acts else reasons.get(knob.name) or _IDLE_IN_PYBUDA.get(knob.effect, "")
        knobs.append(replace(knob, golden=acts, why_not_golden=why_not, help=knob.help or _where_read(knob)))
    # The table is in the order of its groups, and Tilescope's knobs join those.
    groups = list(dict.fromkeys(knob.group for knob in theirs + own))
    return Catalogue(
        "pybuda",
        sorted(knobs, key=lambda knob: (groups.index(knob.group), knob.toolchain)),
        prefixes=("PYBUDA_", "TILESCOPE_", "TT_BACKEND_", "GOLDEN_"),
        presets=_PRESETS,
        checks=(_amp_level_under_a_default_format, _fusing_window, _overrides_before_a_wider_one),
        exclusive=(("GOLDEN_WORMHOLE_B0", "PYBUDA_GOLDEN_BLACKHOLE"),),
    )


def _reasons() -> dict[str, str]:
    table = tomllib.loads((DATA / "not_golden.toml").read_text(encoding="utf-8"))
    return {name: reason["why"] for reason in table["reasons"] for name in reason["knobs"]}


def _where_read(knob: Knob) -> str:
    return f"Not documented. It is read in {' and '.join(knob.read_in)}."


def _amp_level_under_a_default_format(settings: Settings) -> Iterator[Problem]:
    name, default = "PYBUDA_AMP_LEVEL", "PYBUDA_DEFAULT_DF"
    level, data_format = atoi(settings.get(name) or ""), FORMATS.get(settings.get(default) or "")
    if level not in (1, 2):
        return
    if data_format is not None and level != (recipe := 1 if data_format.family == "B" else 2):
        other = "Float16" if level == 2 else "Float16_b"
        yield Problem(
            name,
            "warning",
            f"{name}={level} acts as level {recipe} here: with {default}={data_format.name}, the format's "
            f"exponent family picks the recipe and the number is ignored. For level {level}, unset {default} "
            f"or make it {other}.",
            {default: None},
        )
    elif level == 2 and default not in settings:
        yield Problem(
            name,
            "info",
            f"{name}=2 acts as level 1 under a default format such as Float16_b, which a golden compile and "
            f"most scripts set. Unset {default} to be sure of level 2.",
        )


def _overrides_before_a_wider_one(settings: Settings) -> Iterator[Problem]:
    """Whoever wrote them in this order may expect the later one to win."""
    try:
        entries = list(read_entries(settings.get(OVERRIDES) or "").items())
    except ValueError:  # The knob's own rule reports it.
        return
    for at, (wide, wide_fields) in enumerate(entries):
        for key, fields in entries[:at] if is_glob(wide) else ():
            differs = any(wide_fields.get(name, value) != value for name, value in fields.items())
            if differs and covers(wide, key):
                message = f"The override for {key} wins over the later {wide}, since it is more specific."
                yield Problem(OVERRIDES, "info", message)
                break


def _fusing_window(settings: Settings) -> Iterator[Problem]:
    first, last = settings.get("PYBUDA_FUSE_OP_FIRST_IND"), settings.get("PYBUDA_FUSE_OP_LAST_IND")
    if first and last and atoi(first) > atoi(last):
        message = f"The fusing window ends at {atoi(last)}, before it starts at {atoi(first)}. Swap the two."
        fix: dict[str, str | None] = {"PYBUDA_FUSE_OP_FIRST_IND": last, "PYBUDA_FUSE_OP_LAST_IND": first}
        yield Problem("PYBUDA_FUSE_OP_LAST_IND", "warning", message, fix)
