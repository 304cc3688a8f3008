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
from tilescope.runs.request import Request, check_floor
from tilescope.runs.target import ModelTarget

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


def for_models() -> Toolchain:
    """The one that gets a model when the user names no toolchain."""
    return next(each for each in registered().values() if each.takes is ModelTarget)


def choose(request: Request) -> Toolchain:
    if request.toolchain:
        return get(request.toolchain)
    if isinstance(request.target, ModelTarget):
        return for_models()
    return next((each for each in registered().values() if each.claims(request)), None) or get(DEFAULT)


def of_stored(request: Request) -> Toolchain:
    """A run can be looked at where its plug-in is not installed. It then has no capabilities."""
    name = request.toolchain or (for_models().name if request.model else DEFAULT)
    return registered().get(name) or Toolchain(name, name, takes=type(request.target))


def check(request: Request) -> None:
    """Refuse a request that contradicts itself. Else a "model" could be run as a command line, unasked."""
    if bool(request.model) == bool(request.command):
        raise InputError(
            "Give either a model (an ONNX file, hf:OWNER/REPO or example:NAME) or a command to run."
        )
    toolchain = of_stored(request)
    if not isinstance(request.target, toolchain.takes):
        raise InputError(
            f"A toolchain takes either a model or a command, and {toolchain.name} takes "
            f"a {toolchain.takes.label.lower()}."
        )
    if len(request.input_paths) > 1:
        raise InputError("Give only one of Inputs (inputs=), Text (text=) and Images (images=).")
    check_floor(request.min_pcc)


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
