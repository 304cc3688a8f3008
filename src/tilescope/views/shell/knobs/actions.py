"""What the editor's controls do to a workbench. Each changes its knobs once, so at most one run starts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from tilescope import wording
from tilescope.errors import InputError
from tilescope.io.text import decode_text
from tilescope.knobs import Parsed, combine, find_knob, parse_shell, risky_settings
from tilescope.knobs.names import with_full_names
from tilescope.knobs.settings import quote
from tilescope.knobs.shell import MAX_BYTES, parse_knobs_file
from tilescope.workbench import Workbench


@dataclass(frozen=True)
class Notice:
    text: str
    level: str = "info"
    details: list[str] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)
    """Buttons, by the `risky` with which each loads the file again."""


def change(bench: Workbench, changes: Mapping[str, object]) -> None:
    catalogues = bench.catalogues
    changes = with_full_names(changes, bench.knobs, catalogues)
    knobs = {name: find_knob(name, catalogues) for name in changes}
    # A switch that is put back to its default of on needs no variable.
    back_on = [name for name, knob in knobs.items() if changes[name] is True and knob and knob.on_by_default]
    settings = combine(bench.knobs, {**changes, **dict.fromkeys(back_on)}, catalogues)
    # A misspelt name that is cleared should leave no `unset` line behind.
    cleared = [name for name, knob in knobs.items() if knob is None and changes[name] is None]
    bench.knobs = settings.without(*(name for name in cleared if name not in bench.inherited))


def reset(bench: Workbench, name: str) -> None:
    """Choosing a chip unset the other, so resetting either restores both."""
    groups = (group for catalogue in bench.catalogues for group in catalogue.exclusive if name in group)
    bench.reset(name, *(rival for group in groups for rival in group))


def apply_preset(bench: Workbench, name: str) -> Notice:
    preset = next((p for catalogue in bench.catalogues for p in catalogue.presets if p.name == name), None)
    if preset is None:
        raise InputError(f"This toolchain has no preset called {name!r}.")
    bench.set(preset.settings)
    return Notice(f"{preset.name}: {preset.help}")


def paste(bench: Workbench, text: str) -> Notice:
    """Add the knobs in `text` to those already set."""
    parsed = parse_shell(text)
    if not parsed.settings:
        return Notice("No knob was found. Write lines such as NAME=value.", "error", parsed.warnings)
    bench.set(parsed.settings)
    return _read(parsed, "")


def load(bench: Workbench, name: str, content: bytes, risky: str | None = None) -> Notice:
    """Replace the knobs with the preset and the file's. Nothing is run, not even by run-on-change.

    Where a command would get settings that can run code, this asks first; `risky` is "keep" or "drop".
    """
    if len(content) > MAX_BYTES:
        raise InputError(f"is larger than the {wording.size(MAX_BYTES)} allowed for a knobs file.", path=name)
    text = decode_text(content)
    kinds = (kind for catalogue in bench.catalogues for kind in catalogue.config_files)
    own = next((kind for kind in kinds if name.endswith(kind.suffixes)), None)
    parsed = Parsed(own.read(text), []) if own else parse_knobs_file(text, name)
    if not parsed.settings:
        return Notice(
            f"No knob was found in {name}, so your knobs stay as they are.", "error", parsed.warnings
        )
    risks = risky_settings(parsed.settings, bench.catalogues) if bench.capabilities.runs_user_code else []
    if risks and risky is None:
        details = [f"{risk.name}={quote(risk.value)} {risk.reason}." for risk in risks]
        answers = {"drop": "Load without these", "keep": "I trust it: load all"}
        return Notice(
            f"{name} is not loaded yet. Look at {wording.count(len(risks), 'setting')} first.",
            "warning",
            details,
            answers,
        )
    if risky == "drop":
        kept = combine({}, parsed.settings, bench.catalogues).without(*(risk.name for risk in risks))
        if not kept:
            return Notice(f"{name} sets nothing else, so your knobs stay as they are.", "warning")
        parsed = Parsed(kept, parsed.warnings)
    with bench.without_running():
        bench.knobs = combine(bench.preset, parsed.settings, bench.catalogues)
    return _read(parsed, f" from {name}")


def _read(parsed: Parsed, source: str) -> Notice:
    text = f"Read {wording.count(len(parsed.settings), 'knob')}{source}."
    return Notice(text, "warning" if parsed.warnings else "info", parsed.warnings)
