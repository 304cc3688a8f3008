"""Which ops have a model here, for the docs and the tests."""

from __future__ import annotations

import importlib
import pkgutil
from pathlib import Path

from tilescope.shadow.call import MODELS


def op_labels() -> dict[str, tuple[str, str]]:
    """For each op: the module that models it, and the best label that a call of it can get."""
    package = __name__.rpartition(".")[0]
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{package}.{module.name}")
    places = {op: model.function.__module__.rpartition(".") for op, model in sorted(MODELS.items())}
    return {op: (name, MODELS[op].label) for op, (parent, _, name) in places.items() if parent == package}
