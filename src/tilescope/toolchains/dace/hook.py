"""Runs inside the user's program, which loads a copy through `DACE_call_hooks`. Tilescope never imports it.

It has to work with any Python that DaCe does, and with nothing installed but DaCe.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dace import dtypes
from dace.codegen import codegen
from dace.codegen.compiled_sdfg import CompiledSDFG
from dace.config import Config, set_temporary
from dace.sdfg import SDFG, nodes

_HERE = Path(__file__).parent
_generate_code = codegen.generate_code


def loaded(sdfg: Any) -> None:
    """The hook that DaCe is given. Hooks miss `sdfg.compile()`, so the work is in `_generate` instead."""


def _generate(sdfg: Any, *args: Any, **kwargs: Any) -> Any:
    """`sdfg` is DaCe's own copy, so the program's graph stays as it is."""
    _record(sdfg)
    timers = os.environ.get("TILESCOPE_DACE_TIMERS", "maps")
    each_call = Config.get("instrumentation", "report_each_invocation")
    is_ours = timers != "off" and not _is_instrumented(sdfg)
    if is_ours:
        sdfg.instrument = dtypes.InstrumentationType.Timer
        # Reports are named by the millisecond, so those of quick calls would overwrite each other.
        each_call = each_call and "DACE_instrumentation_report_each_invocation" in os.environ
    with contextlib.ExitStack() as stack:
        stack.enter_context(set_temporary("instrumentation", "report_each_invocation", value=each_call))
        if is_ours and timers == "maps":
            stack.enter_context(_maps_timed(sdfg))
        objects = _generate_code(sdfg, *args, **kwargs)
    for code in objects:
        if code.linkable:
            (_HERE / "code" / f"{code.name}.{code.language}").write_text(code.clean_code, encoding="utf-8")
    return objects


@contextlib.contextmanager
def _maps_timed(sdfg: Any) -> Iterator[None]:
    """The maps of a matmul or a reduction exist only once code generation has expanded its library node."""
    expand = SDFG.expand_library_nodes

    def time_maps() -> None:
        for entry in _outermost_maps(sdfg):
            entry.instrument = dtypes.InstrumentationType.Timer

    def expand_and_time(graph: Any, *args: Any, **kwargs: Any) -> None:
        expand(graph, *args, **kwargs)
        if graph is sdfg:
            time_maps()

    time_maps()
    SDFG.expand_library_nodes = expand_and_time
    try:
        yield
    finally:
        SDFG.expand_library_nodes = expand


def _is_instrumented(sdfg: Any) -> bool:
    """DaCe 1.0's own `is_instrumented` says yes for any graph that holds an array."""
    elements = [sdfg, *(node for node, _ in sdfg.all_nodes_recursive())]
    kinds = (getattr(element, "instrument", None) for element in elements)
    return any(
        isinstance(kind, dtypes.InstrumentationType) and kind.name != "No_Instrumentation" for kind in kinds
    )


def _outermost_maps(sdfg: Any) -> Iterator[Any]:
    """A timer within a map would run at each of its iterations, and one around a GPU's times the launch."""
    for state in sdfg.states():
        for node in state.scope_children()[None]:
            if isinstance(node, nodes.NestedSDFG):
                yield from _outermost_maps(node.sdfg)
            elif isinstance(node, nodes.MapEntry) and not node.map.schedule.name.startswith(("GPU", "FPGA")):
                yield node


def _record(sdfg: Any) -> None:
    """Where the build goes, and what became of the variables that were set."""
    names = (("_".join(("DACE", *key)), key) for key in _keys(Config.get_metadata(), ()))
    values = {name: str(Config.get(*key)) for name, key in names if name in os.environ}
    build = {"folder": str(Path(sdfg.build_folder).absolute()), "values": values}
    with (_HERE / "builds.jsonl").open("a", encoding="utf-8") as stream:
        stream.write(json.dumps(build) + "\n")


def _keys(group: Any, key: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for word, node in group["required"].items():
        yield from _keys(node, (*key, word)) if node["type"] == "dict" else [(*key, word)]


@atexit.register
def _write_reports() -> None:
    """A program writes its report when it is finalised, which Python does not promise to do at exit."""
    for each in gc.get_objects():
        if type(each) is CompiledSDFG and each._initialized:
            each.finalize()


codegen.generate_code = _generate
