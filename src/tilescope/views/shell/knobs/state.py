"""The plain data that the editor draws: the catalogue once, and the settings at each change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tilescope.errors import InputError
from tilescope.knobs import Catalogue, Knob, Settings, check, combine, find_knob, short_name, to_shell
from tilescope.knobs.shell import knobs_file_text


def describe_knob(knob: Knob, catalogues: Sequence[Catalogue]) -> dict[str, Any]:
    """Empty fields are left out, which halves what is sent to the browser."""
    fields = {
        "name": knob.name,
        "label": short_name(knob.name, catalogues),
        "group": knob.group,
        "type": knob.type,
        "default": knob.default,
        "choices": list(knob.choices),
        "options": dict(knob.options),
        "help": knob.help,
        "requires": [need.replace("|", " or ") for need in knob.requires],
        "golden": knob.golden,
        "whyNotGolden": knob.why_not_golden,
        "main": knob.front_page,
        "idle": knob.effect != "live",
        "runsCode": knob.runs_code,
        "onByDefault": knob.on_by_default,
        "threeWay": knob.three_way,
    }
    return {key: value for key, value in fields.items() if value}


def describe_catalogues(catalogues: Sequence[Catalogue], golden: bool) -> dict[str, Any]:
    return {
        "golden": golden,
        "knobs": [describe_knob(knob, catalogues) for each in catalogues for knob in each.values()],
        "presets": [
            {"name": preset.name, "help": preset.help} for each in catalogues for preset in each.presets
        ],
    }


def describe_settings(
    own: Settings, preset: Settings, shell: Settings, catalogues: Sequence[Catalogue], golden: bool
) -> dict[str, Any]:
    """A run sees `own`, which started as `preset`, laid over what it inherits from the `shell`."""
    settings = combine(shell, own, catalogues)
    base = combine(shell, preset, catalogues)
    changed = [name for name in {**settings, **base} if settings.get(name) != base.get(name)]
    knobs = {name: find_knob(name, catalogues) for name in {**settings, **base}}
    listed = {name for catalogue in catalogues for name in catalogue}
    problems = check(settings, catalogues, golden=golden)
    return {
        "values": {name: text for name, text in settings.items() if text is not None},
        "on": [name for name, knob in knobs.items() if knob and knob.is_on(settings.get(name))],
        "changed": changed,
        "preset": [name for name in preset if name not in changed],
        "inherited": [name for name in shell if name not in changed and name not in preset],
        "base": dict(base),
        # Members of a family, and variables that are in no catalogue.
        "unlisted": [
            describe_knob(knob or Knob(name, "", "", help="In no catalogue."), catalogues)
            for name, knob in knobs.items()
            if name not in listed
        ],
        "problems": [{**vars(problem), "remedy": _remedy(problem.fix, catalogues)} for problem in problems],
        "copies": [
            {"label": "shell", "text": to_shell(settings, catalogues)},
            *(_offer(label, write, settings) for each in catalogues for label, write in each.copy_as.items()),
        ],
        "files": [
            {"label": "knobs.env", "text": knobs_file_text(settings, catalogues)},
            *(_offer(file.name, file.write, settings) for each in catalogues for file in each.config_files),
        ],
    }


def _offer(label: str, write: Callable[[Settings], str], settings: Settings) -> dict[str, str]:
    try:
        return {"label": label, "text": write(settings)}
    except InputError as error:
        return {"label": label, "error": str(error)}


def _remedy(fix: dict[str, str | None], catalogues: Sequence[Catalogue]) -> str:
    """The label of the button that mends a problem."""
    sets = [f"{short_name(name, catalogues)}={text}" for name, text in fix.items() if text is not None]
    if sets:
        return f"Set {', '.join(sets)}"
    return f"Unset {', '.join(short_name(name, catalogues) for name in fix)}" if fix else ""
