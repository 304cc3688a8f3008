"""Laying settings over one another, and carrying them to and from environment variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tilescope.knobs.catalogue import Catalogue, Nest, find_knob
from tilescope.knobs.names import with_full_names
from tilescope.knobs.rules import intended_flag
from tilescope.knobs.settings import Settings, as_text

# In PyBuda's catalogue, but pytest's to set: it tells of the test that started us, not of a user's choice.
_NEVER_INHERITED = {"PYTEST_CURRENT_TEST"}


def combine(
    base: Mapping[str, str | None], changes: Mapping[str, object], catalogues: Sequence[Catalogue]
) -> Settings:
    """Lay `changes` over `base`.

    True and False become whatever switches that knob on and off; texts are kept as they are, traps and all.
    Choosing one chip unsets the other, and a variable that holds nested keys replaces those keys.
    A knob may go by its short name, such as AMP_LIGHT, except in `Settings`: those of a file or a stored run
    are variables, just as a shell would take them.
    """
    nests = _nests(catalogues)
    exclusive = [group for catalogue in catalogues for group in catalogue.exclusive]
    merged = dict(base)
    if not isinstance(changes, Settings):
        changes = with_full_names(changes, base, catalogues)
    for name, value in changes.items():
        text = _setting_text(name, value, catalogues)
        if name in nests:
            _replace_nest(merged, nests[name], text)
            continue
        merged[name] = text
        if text is not None and intended_flag(text) is not False:
            excluded = [other for group in exclusive if name in group for other in group]
            merged.update({other: None for other in excluded if other in merged and other not in changes})
    return Settings(merged)


def to_environment(
    settings: Mapping[str, str | None], catalogues: Sequence[Catalogue]
) -> dict[str, str | None]:
    """The variables to set, and with None those to remove. Nested keys are folded into their variable."""
    variables = {name: text for name, text in settings.items() if "." not in name}
    for nest in _nests(catalogues).values():
        if not nest.exported:
            variables.pop(nest.variable, None)
        elif nest.keys_in(settings):
            variables[nest.variable] = folded(settings, nest)
    return variables


def folded(settings: Mapping[str, str | None], nest: Nest) -> str | None:
    """The one text that holds a nest's keys, or None if none is set."""
    whole = settings.get(nest.variable)
    try:
        keys = {**(nest.unpack(whole) if whole else {}), **nest.keys_in(settings)}
    except ValueError:
        return whole  # `check` reports it, and the compiler should get what the user wrote.
    chosen = {key: text for key, text in keys.items() if text is not None}
    return nest.pack(chosen) if chosen else None


def inherited(environ: Mapping[str, str], catalogues: Sequence[Catalogue]) -> Settings:
    """The catalogued knobs in an environment. Nothing else is taken from it, since it may hold secrets."""
    nests = _nests(catalogues)
    knobs = {
        name: environ[name]
        for name in sorted(environ.keys() - _NEVER_INHERITED)
        if (nests[name].exported if name in nests else name.isidentifier() and find_knob(name, catalogues))
    }
    return combine({}, knobs, catalogues)


def _nests(catalogues: Sequence[Catalogue]) -> dict[str, Nest]:
    return {nest.variable: nest for catalogue in catalogues for nest in catalogue.nests}


def _setting_text(name: str, value: object, catalogues: Sequence[Catalogue]) -> str | None:
    knob = find_knob(name, catalogues) if isinstance(value, bool) else None
    if knob is None:
        return as_text(value)
    return knob.parse.on if value else knob.off


def _replace_nest(merged: dict[str, str | None], nest: Nest, text: str | None) -> None:
    merged.update({f"{nest.variable}.{key}": None for key in nest.keys_in(merged)})
    try:
        keys = nest.unpack(text) if text else {}
    except ValueError:
        keys = {}
    if keys:
        merged.pop(nest.variable, None)
        merged.update({f"{nest.variable}.{key}": value for key, value in keys.items()})
    else:
        merged[nest.variable] = text
