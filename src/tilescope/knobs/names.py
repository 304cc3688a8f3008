"""A knob's short name, as the sidebar shows it, and the way back to the variable."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from tilescope.knobs.catalogue import Catalogue, Knob, find_knob

_OWN_PREFIX = "TILESCOPE_"
# Short names that shells and programs also read as they stand. docs/knobs.md lists them.
_IN_COMMON_USE = {
    *("CHECKPOINT", "DEBUG", "HOME", "LANG", "MASTER_ADDR", "MASTER_PORT", "NUM_THREADS", "PATH"),
    *("PORT", "PROFILE", "RANK", "SEED", "USER", "VERBOSE", "VISIBLE_DEVICES"),
}


def short_name(name: str, catalogues: Sequence[Catalogue]) -> str:
    """Without the prefix that most of a catalogue shares, or the variable that holds a nested key."""
    for catalogue in (each for each in catalogues if name in each):
        for prefix in _hidden_prefixes(catalogue):
            if name.startswith(prefix):
                return name.removeprefix(prefix)
    return name


def full_name(name: str, catalogues: Sequence[Catalogue]) -> str:
    """The one knob that `name` is short for, such as PYBUDA_AMP_LIGHT for AMP_LIGHT; else `name` itself."""
    if not (meant := short_for(name, catalogues)):
        return name
    full, knob = meant
    return name if _may_be_another_variable(name, knob) else full


def short_for(name: str, catalogues: Sequence[Catalogue]) -> tuple[str, Knob] | None:
    """The variable and knob that have this short name, even if a command may use that name itself."""
    if find_knob(name, catalogues):
        return None
    meant = {
        prefix + name: catalogue[prefix + name]
        for catalogue in catalogues
        for prefix in (*_hidden_prefixes(catalogue), _OWN_PREFIX)
        if prefix + name in catalogue
    }
    return meant.popitem() if len(meant) == 1 else None


def with_full_names(
    changes: Mapping[str, object], present: Container[str], catalogues: Sequence[Catalogue]
) -> dict[str, object]:
    """A short name that a file left among the `present` variables can still be unset."""
    return {
        name if value is None and name in present else full_name(name, catalogues): value
        for name, value in changes.items()
    }


def _hidden_prefixes(catalogue: Catalogue) -> tuple[str, ...]:
    return *(f"{nest.variable}." for nest in catalogue.nests), *catalogue.prefixes[:1]


def _may_be_another_variable(name: str, knob: Knob) -> bool:
    """A command may have a HOME, a BUILD_DIR or a CHECKPOINT of its own, and must get it as it was set."""
    if knob.golden:
        return False
    return knob.runs_code or knob.type == "path" or name in _IN_COMMON_USE
