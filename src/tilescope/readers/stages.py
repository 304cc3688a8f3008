"""Read the graph after each stage of a compile: the golden device's stages.json, and PyBuda's .buda dumps."""

from __future__ import annotations

import functools
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from tilescope.errors import InputError
from tilescope.io.text import read_text
from tilescope.model.graph import GraphOp, Stages, epilogue_of
from tilescope.model.report import Reader, ReadOptions, Report
from tilescope.readers import stages_file

_DUMP_START = re.compile(r'\s*\{\s*"graph"\s*:\s*(\{\s*\}|null)\s*,\s*"nodes"\s*:\s*\{')
_MAX_BYTES = 2**30
_PASSES_FOLDER = "Passes"
# In the order of the calls in PyBuda's source. An archive or a copy does not keep the files' times.
_PASSES = (
    *("initial_graph", "post_quantize_commute", "decomposed_graph", "consteval_graph", "looped_graph"),
    *("replace_incommutable_patterns", "move_transpose", "post_move_index", "optimized_graph"),
    *("decomposed_optimized_graph", "post_autograd", "post_autograd_passes", "pre_lowering", "pre_placer"),
    *("balancer_error_handler_attempt", "post_balancer_error", "post_placer", "pre_netlist"),
)
_OPCODES = ("PyBudaOp", "BudaOp")


class _Cache(msgspec.Struct):
    shape: tuple[int, ...] | None = None


class _OpType(msgspec.Struct):
    type: str = ""
    buda_attrs: dict[str, Any] | None = None


class _Node(msgspec.Struct):
    opcode: str
    type: str = ""
    input_nodes: list[str] = []
    cache: _Cache = msgspec.field(default_factory=_Cache)
    op_type: _OpType = msgspec.field(default_factory=_OpType)
    tags: dict[str, Any] | None = None
    schedules: list[list[str]] = []
    output_df: str | None = None
    fidelity: str | None = None
    epoch: int | None = None
    grid_start: tuple[int, int] | None = None
    grid_end: tuple[int, int] | None = None


class _Dump(msgspec.Struct):
    nodes: dict[str, _Node]
    topological_sorted_nodes: list[str] = []


def _is_golden(head: str) -> bool:
    return f'"{stages_file.VERSION_KEY}"' in head[:200]


def _read_golden(paths: Sequence[Path], options: ReadOptions) -> Report:
    read = functools.cache(lambda: stages_file.FORMAT.read(paths[0]).stages)
    return Report(parts=[Stages(read, placing_stage="balancer_pass")])


def _read_dumps(paths: Sequence[Path], options: ReadOptions) -> Report:
    """Beside its passes PyBuda dumps each constant's graph and each epoch, which are no stages."""
    by_model: dict[str, list[Path]] = defaultdict(list)
    for path in [path for path in paths if path.parent.name == _PASSES_FOLDER] or paths:
        is_in_place = path.parent.parent.name == "buda_reports"
        by_model[path.parent.parent.parent.name if is_in_place else ""].append(path)
    parts: list[object] = [
        Stages(functools.cache(functools.partial(_stages, files)), model) for model, files in by_model.items()
    ]
    return Report(parts=parts)


def _stages(paths: Sequence[Path]) -> dict[str, list[GraphOp]]:
    stages: dict[str, list[GraphOp]] = {}
    for path in sorted(paths, key=_position):
        stages[str(path) if _stage_name(path) in stages else _stage_name(path)] = _ops(_parse(path))
    return stages


def _stage_name(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".buda")


def _position(path: Path) -> tuple[int, int, str]:
    """A pass that is not known goes last."""
    name = _stage_name(path)
    kind = name.rstrip("0123456789")
    return _PASSES.index(kind) if kind in _PASSES else len(_PASSES), len(name), name


def _parse(path: Path) -> _Dump:
    try:
        return msgspec.convert(json.loads(read_text(path, max_bytes=_MAX_BYTES)), _Dump)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"is not a whole dump of PyBuda's graph: {error}. Compile again, or remove this file.",
            path=path,
            line=getattr(error, "lineno", None),
        ) from None


def _ops(dump: _Dump) -> list[GraphOp]:
    order = [
        name for name in dict.fromkeys([*dump.topological_sorted_nodes, *dump.nodes]) if name in dump.nodes
    ]
    ops = []
    given_by: dict[str, list[str]] = {}
    for name in order:
        node = dump.nodes[name]
        inputs = [op for source in node.input_nodes for op in given_by.get(source, ())]
        # A queue stands for the op that fills it.
        given_by[name] = [name] if node.opcode in _OPCODES else inputs
        if node.opcode in _OPCODES:
            ops.append(_op(name, node, tuple(dict.fromkeys(inputs))))
    return ops


def _op(name: str, node: _Node, inputs: tuple[str, ...]) -> GraphOp:
    tags, start, end = node.tags or {}, node.grid_start, node.grid_end
    return GraphOp(
        name,
        node.op_type.type or node.type,
        inputs,
        node.cache.shape,
        module=module_of_layer(str(tags.get("layer", ""))),
        origin=(str(tags["original_op_name"]),) if "original_op_name" in tags else (),
        parts=tuple(step.partition(": ")[0] for schedule in node.schedules for step in schedule),
        epilogue=epilogue_of(node.op_type.buda_attrs or {}),
        out_format=node.output_df,
        fidelity=node.fidelity,
        grid=f"{end[0] - start[0]}x{end[1] - start[1]}" if start and end else None,
        epoch=node.epoch if start else None,
    )


def module_of_layer(layer: str) -> str:
    """PyBuda's tag `Bert::/Encoder::encoder/Linear::query` is the module `encoder.query`."""
    return ".".join(filter(None, (scope.rpartition("::")[2] for scope in layer.split("/"))))


GOLDEN_READER = Reader("a golden compile's stages.json", lambda head, _: _is_golden(head), _read_golden)
PYBUDA_READER = Reader(
    "PyBuda's .buda graph dumps", lambda head, _: bool(_DUMP_START.match(head)), _read_dumps
)
