"""Tilescope: a debugging workbench for compilers of tile-grid accelerators.

The names in `__all__` are the public Python interface. Each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilescope.analysis.source_lines import address_map, by_source_line
    from tilescope.errors import InputError, SetupError, TilescopeError
    from tilescope.explaining import explain
    from tilescope.model.report import Report
    from tilescope.runs import Run, Store
    from tilescope.runs import open_paths as open
    from tilescope.runs.comparing import compare
    from tilescope.runs.graphs import graph, stage_changes
    from tilescope.runs.hand_off import hand_off
    from tilescope.runs.inside_ops import noc, zones
    from tilescope.runs.sensitivity import sensitivity
    from tilescope.runs.ttnn_config import ttnn_config
    from tilescope.search.advice.search import advise
    from tilescope.search.bisect.knobs import bisect
    from tilescope.search.sweep.search import sweep
    from tilescope.search.tune.starting import tune
    from tilescope.views.export.report import save_report
    from tilescope.views.hosts.notebook import show
    from tilescope.views.shell.knobs.widgets import widgets
    from tilescope.workbench import Workbench

__version__ = "0.1.0"

_EXPORTS = {
    "InputError": "errors:InputError",
    "Report": "model.report:Report",
    "Run": "runs:Run",
    "SetupError": "errors:SetupError",
    "Store": "runs:Store",
    "TilescopeError": "errors:TilescopeError",
    "Workbench": "workbench:Workbench",
    "address_map": "analysis.source_lines:address_map",
    "advise": "search.advice.search:advise",
    "bisect": "search.bisect.knobs:bisect",
    "by_source_line": "analysis.source_lines:by_source_line",
    "compare": "runs.comparing:compare",
    "explain": "explaining:explain",
    "graph": "runs.graphs:graph",
    "hand_off": "runs.hand_off:hand_off",
    "noc": "runs.inside_ops:noc",
    "open": "runs:open_paths",
    "save_report": "views.export.report:save_report",
    "sensitivity": "runs.sensitivity:sensitivity",
    "show": "views.hosts.notebook:show",
    "stage_changes": "runs.graphs:stage_changes",
    "sweep": "search.sweep.search:sweep",
    "ttnn_config": "runs.ttnn_config:ttnn_config",
    "tune": "search.tune.starting:tune",
    "widgets": "views.shell.knobs.widgets:widgets",
    "zones": "runs.inside_ops:zones",
}
_PACKAGES = ("constraints", "netlist", "numerics", "plugin", "watcher")

__all__ = [
    "InputError",
    "Report",
    "Run",
    "SetupError",
    "Store",
    "TilescopeError",
    "Workbench",
    "address_map",
    "advise",
    "bisect",
    "by_source_line",
    "compare",
    "explain",
    "graph",
    "hand_off",
    "noc",
    "open",
    "save_report",
    "sensitivity",
    "show",
    "stage_changes",
    "sweep",
    "ttnn_config",
    "tune",
    "widgets",
    "zones",
]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = _EXPORTS[name].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
