"""The registry of toolchains: the built-in ones, then those of the `tilescope.toolchains` entry point."""

from __future__ import annotations

import functools
import pkgutil
import warnings
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from tilescope.errors import InputError, SetupError
from tilescope.knobs import Catalogue
from tilescope.runs.adapter import Toolchain
from tilescope.runs.request import GOLDEN, Request

if TYPE_CHECKING:
    from tilescope.model.report import Reader

ENTRY_POINT = "tilescope.toolchains"
_BUILT_IN = "tilescope.toolchains:BUILT_IN"
"""They are built on this package, so they are loaded by name, as plug-ins are."""

# Runs a command that no toolchain claims.
DEFAULT = "plain"


@functools.cache
def registered() -> dict[str, Toolchain]:
    found: list[Toolchain] = list(pkgutil.resolve_name(_BUILT_IN))
    for entry in entry_points(group=ENTRY_POINT):
        try:
            toolchain = entry.load()
            if not isinstance(toolchain, Toolchain):
                raise TypeError(f"expected a Toolchain, found {type(toolchain).__name__}")
        except Exception as error:  # A stranger's broken plug-in must not take the rest down.
            warnings.warn(f"The toolchain {entry.value} was not loaded: {error}", stacklevel=2)
        else:
            found.append(toolchain)
    return {toolchain.name: toolchain for toolchain in found}


def get(name: str) -> Toolchain:
    if name not in registered():
        raise InputError(f"There is no toolchain {name!r}. Choose one of: {', '.join(registered())}.")
    return registered()[name]


def choose(request: Request) -> Toolchain:
    if request.toolchain:
        return get(request.toolchain)
    if request.model:
        return get(GOLDEN)
    return next((each for each in registered().values() if each.claims(request)), None) or get(DEFAULT)


def readers() -> list[Reader]:
    """The built-in readers, then those that plug-ins bring."""
    from tilescope.readers import registry

    brought = (reader for each in registered().values() for reader in each.readers())
    return list(dict.fromkeys([*registry.BUILT_IN, *brought]))


def catalogues(python: str | None = None) -> list[Catalogue]:
    """Every toolchain's catalogues, as far as they are known where it is not installed."""
    found = {}
    for toolchain in registered().values():
        try:
            known = toolchain.catalogues(python)
        except SetupError:
            known = toolchain.without_install()
        found.update({catalogue.name: catalogue for catalogue in known})
    return list(found.values())
