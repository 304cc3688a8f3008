"""Starts the runtime when ttnn is imported. Python runs this file because its folder is on PYTHONPATH.

Any Python that the user's command starts comes here, so this file imports little and uses no recent syntax.
"""

# ruff: noqa: PTH100, PTH120
# mypy: ignore-errors

import importlib.machinery
import importlib.util
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _load(spec):
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def _import_startup():
    """Load Tilescope by path, since the folder above it may hold packages that would hide the user's."""
    if "tilescope" not in sys.modules:
        package = os.path.dirname(os.path.dirname(_FOLDER))
        _load(importlib.util.spec_from_file_location("tilescope", package + os.sep + "__init__.py"))
    return importlib.import_module("tilescope.shadow.startup")


class _TtnnFinder:
    """Finds ttnn as the other finders would, and wraps the running of its `__init__.py`."""

    def find_spec(self, name, path=None, target=None):
        if name != "ttnn":
            return None
        others = [each for each in sys.meta_path if each is not self and hasattr(each, "find_spec")]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is not None and spec.origin is not None:
            run_module = spec.loader.exec_module
            spec.loader = importlib.machinery.SourceFileLoader(name, spec.origin)
            spec.loader.exec_module = lambda module: _import_startup().start(lambda: run_module(module))
        return spec


def _run_hidden_sitecustomize():
    folders = [each for each in sys.path if os.path.abspath(each) != _FOLDER]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", folders)
    if spec is not None and spec.origin is not None:
        _load(spec)


if os.environ.get("TILESCOPE_SHADOW"):
    sys.meta_path.insert(0, _TtnnFinder())
_run_hidden_sitecustomize()
