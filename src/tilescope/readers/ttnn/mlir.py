"""TTNN-dialect MLIR: which tensors are alive in L1 at each op."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tilescope.errors import InputError
from tilescope.model.report import Chip
from tilescope.model.status import Basis
from tilescope.readers.l1 import Holder, L1Map, Role, SequencedOp
from tilescope.readers.op_calls import OpCall, StatedShard
from tilescope.readers.ttnn.layouts import TensorType, parse_tensor_type
from tilescope.readers.ttnn.sequence import OpSequence, assumed_chip
from tilescope.wording import some_of

_VALUE = r"%[\w$.-]+"
_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*")
# An alias, a block, or an op with its results. Lines up to the next such start continue it.
_STATEMENT = re.compile(
    rf"^[ \t]*(?:(?P<alias>[#!][\w$.-]+)\s*=|(?P<block>\^\w+)|(?P<results>{_VALUE}[%\w$.:, \t-]*=)?[ \t]*"
    r'"?(?P<op>[a-z]\w*+\.[\w.]++|return\b|call\b|module\b)"?+(?![ \t]*[=,]))',
    re.MULTILINE,
)
_ALIAS = re.compile(r"[#!][\w$.-]++(?!<)")
_BRACKET = re.compile(r"->|[<>]")
_NOT_OPS = ("get_device", "return", "yield")
_MAX_ATTRIBUTES = 4000
"""Characters. Anything longer is a constant's values."""
_LOWER_BOUND = (
    "L1 figures from MLIR are a lower bound: they count tensors, and leave out circular buffers, "
    "scratch space, alignment and fragmentation."
)


def recognises(head: str, path: Path) -> bool:
    has_layout = re.search(
        r"^[ \t]*(#\S+\s*=|%|func\.|\"func\.).*#ttnn\.ttnn_(nd_)?layout<", head, re.MULTILINE
    )
    return bool(has_layout or (".mlir" in path.suffixes and re.search(r'["#!]ttnn\.', head)))


@dataclass
class _MlirOp:
    name: str
    kind: str
    operands: list[str]
    results: list[str]
    location: str
    attributes: str


@dataclass
class _Function:
    name: str
    types: dict[str, TensorType] = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)
    ops: list[_MlirOp] = field(default_factory=list)


def parse(text: str, path: Path) -> OpSequence:
    text = _COMMENT.sub(lambda match: match[1] or "", text)
    module = _Module(path)
    for line, start, body in _statements(text):
        module.add(line, start, body)
    functions = [f for f in module.functions if any(_runs(op) for op in f.ops)]
    layouts = [tensor.layout for f in functions for tensor in f.types.values() if tensor.layout]
    if not layouts:
        message = "has no op on a tensor with a TTNN layout. Run --ttir-to-ttnn-backend-pipeline on it first."
        raise InputError(message, path=path)
    chip, notes = _described_chip(text), [_LOWER_BOUND]
    if chip is None:
        chip, note = assumed_chip(layout.core_ranges for layout in layouts if layout.in_l1)
        notes.append(note)
    sequence = OpSequence(chip, Basis.LOWER_BOUND, notes=notes)
    seen: dict[str, int] = {}
    for function in functions:
        seen[function.name] = count = seen.get(function.name, 0) + 1
        prefix = f"{function.name}{f'#{count}' if count > 1 else ''}/" if len(functions) > 1 else ""
        _trace(function, prefix, module, sequence)
    unstrung = re.sub(_STRING, "", text)
    if unstrung.count("{") > unstrung.count("}"):
        sequence.warnings.append(
            "The file ends inside a function, so it seems cut short. Later ops are missing."
        )
    if module.untyped:
        sequence.warnings.append(
            f"No result type was found for {some_of(module.untyped)}; it is not counted."
        )
    if any(layout.in_l1 and layout.shard_bytes is None for layout in layouts):
        sequence.warnings.append(
            "Layouts marked ignorePhysicalLayout have an unknown size and are not counted."
        )
    return sequence


def _statements(text: str) -> Iterator[tuple[int, re.Match[str], str]]:
    starts = list(_STATEMENT.finditer(text))
    line, counted = 1, 0
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        yield line, start, text[start.end() : following.start() if following else None]


class _Module:
    def __init__(self, path: Path):
        self.path = path
        self.aliases: dict[str, str] = {}
        self.functions: list[_Function] = []
        self.untyped: list[str] = []
        self._types: dict[str, TensorType] = {}

    def add(self, line: int, start: re.Match[str], body: str) -> None:
        if start["alias"]:
            # A test file may define an alias again for each of its parts.
            self.aliases[start["alias"]] = self._resolved(body.strip())[:20_000]
            self._types.clear()
            return
        if start["op"] == "func.func":
            symbol = re.search(r'@"?([\w$.-]+)|sym_name = "([^"]*)', body)
            self.functions.append(_Function(symbol[1] or symbol[2] if symbol else f"line {line}"))
        if not self.functions:
            return
        function = self.functions[-1]
        location = re.search(r"\bloc\((.*)\)", body)
        body, tensors = self._without_tensors(re.sub(_STRING, '""', body), line)
        if start["block"] or start["op"] == "func.func":
            for value, index in re.findall(rf"({_VALUE})\s*:\s*§(\d+)", body):
                function.types[value] = tensors[int(index)]
                if not function.ops:
                    function.arguments.append(value)
            return
        results = [
            value + (f"#{index}" if count else "")
            for value, count in re.findall(rf"({_VALUE})(?::(\d{{1,4}}))?", start["results"] or "")
            for index in range(int(count or 1))
        ]
        signature = body.rpartition("->")[2] if "->" in body else body.rpartition(" : ")[2]
        made = re.findall(r"§(\d+)|![\w.]+", signature)
        if len(made) < len(results) and start["op"].startswith("ttnn."):
            self.untyped.append(f"{results[0]} on line {line}")
        for value, index in zip(results, made, strict=False):
            if index:
                function.types[value] = tensors[int(index)]
        operands = [value for value in re.findall(rf"{_VALUE}(?:#\d+)?", body) if value in function.types]
        results = [value for value in results if value in function.types]
        short = start["op"].rpartition(".")[2]
        name = f"{short}_{results[0][1:].partition('#')[0]}" if results else f"{short}_line{line}"
        place, attributes = location[1] if location else "", " ".join(body[:_MAX_ATTRIBUTES].split())
        function.ops.append(_MlirOp(name, start["op"], operands, results, place, attributes))

    def source_name(self, location: str) -> str | None:
        """The name by which pipeline options such as override-output-layout know an op."""
        found = re.match(r'(?:loc\()?"([^"]*)"(?!:)', self.aliases.get(location, location))
        return found[1] if found else None

    def _resolved(self, text: str) -> str:
        return _ALIAS.sub(lambda alias: self.aliases.get(alias[0], alias[0]), text)

    def _without_tensors(self, body: str, line: int) -> tuple[str, list[TensorType]]:
        """Replace each tensor type by § and its number, so that no arrow of an affine map is left."""
        if "!" in body:
            body = re.sub(r"![\w$-]++(?![.<])", lambda alias: self.aliases.get(alias[0], alias[0]), body)
        body = body.replace("§", "")
        tensors: list[TensorType] = []
        kept, position = [], 0
        while (start := body.find("tensor<", position)) >= 0:
            depth = 0
            for bracket in _BRACKET.finditer(body, start):
                depth += {"<": 1, ">": -1, "->": 0}[bracket[0]]
                if depth == 0:
                    break
            else:
                raise InputError(
                    "a tensor type is not closed. Is the file cut off?", path=self.path, line=line
                )
            kept.append(f"{body[position:start]}§{len(tensors)}")
            tensors.append(self._type(body[start : bracket.end()], line))
            position = bracket.end()
        return "".join(kept) + body[position:], tensors

    def _type(self, text: str, line: int) -> TensorType:
        if text not in self._types:
            resolved = self._resolved(text)
            try:
                if unknown := re.search(r"#[\w$-]++(?![.<])", resolved):
                    raise ValueError(f"{unknown[0]} is not defined. Include the lines at the top of the dump")
                self._types[text] = parse_tensor_type(resolved)
            except ValueError as error:
                raise InputError(f"cannot size {text[:80]}: {error}.", path=self.path, line=line) from None
        return self._types[text]


def _described_chip(text: str) -> Chip | None:
    description = re.search(r"system_desc<.*?\{\s*arch = (?:#[\w.]+)?<(\w+)>(.*)", text, re.DOTALL)
    if description is None:
        return None
    grid = re.search(r"\bgrid = (\d{1,2})x(\d{1,2})", description[2])
    size, base = (
        re.search(rf"\b{key} = (\d{{1,12}})", description[2]) for key in ("l1_size", "l1_unreserved_base")
    )
    if grid is None or size is None or base is None:
        return None
    return Chip(description[1], int(grid[1]), max(1, int(grid[2])), int(size[1]) - int(base[1]))


def _runs(op: _MlirOp) -> bool:
    return bool(op.operands or op.results) and not op.kind.endswith((*_NOT_OPS, "deallocate"))


def _merge_destinations(function: _Function) -> None:
    """Until early 2025 an op wrote into a `ttnn.empty` passed last, which is what was then deallocated."""
    empties: set[str] = set()
    filled: dict[str, str] = {}
    for op in function.ops:
        if op.kind == "ttnn.empty":
            empties.update(op.results)
        last = op.operands[-1] if len(op.operands) > 1 else ""
        if last in empties and [function.types[last]] == [function.types[value] for value in op.results]:
            filled[op.operands.pop()] = op.results[0]
        op.operands = [filled.get(value, value) for value in op.operands]
    function.ops = [op for op in function.ops if not filled.keys() & op.results]


def _trace(function: _Function, prefix: str, module: _Module, sequence: OpSequence) -> None:
    _merge_destinations(function)
    deallocates = any(op.kind == "ttnn.deallocate" for op in function.ops)
    last_use = {value: op for op in function.ops for value in (*op.results, *op.operands)}
    producers: dict[str, str] = {}
    live: dict[str, Holder] = {}
    taken: set[str] = set()

    def define(value: str) -> None:
        tensor = function.types[value]
        if (layout := tensor.layout) and layout.in_l1:
            size = layout.shard_bytes
            detail = f"{'x'.join(map(str, tensor.shape))} {tensor.dtype} {layout.memory_layout}"
            detail += "" if size is not None else ", size unknown"
            origin = f"{value} from {producers[value]}" if value in producers else value
            live[value] = Holder(origin, "other tensor", size or 0, layout.cores(sequence.chip.cols), detail)

    for value in function.arguments:
        define(value)
    for position, op in enumerate(function.ops):
        # Regions side by side may each have a value of the same name.
        name = prefix + op.name + (f"_{position}" if op.name in taken else "")
        taken.add(op.name)
        producers |= dict.fromkeys(op.results, name.removeprefix(prefix))
        for value in op.results:
            define(value)
        if _runs(op):
            columns = _columns(op, function) | {"origin": module.source_name(op.location)}
            made_by = [prefix + producers[value] if value in producers else None for value in op.operands]
            sharded = (live[value].cores for value in (*op.results, *op.operands) if value in live)
            l1 = L1Map(tuple(_seen_from(op, value, holder) for value, holder in live.items()))
            cores = next(filter(None, sharded), frozenset())
            sequence.ops.append(SequencedOp(name, l1, cores, columns, made_by))
            sequence.calls.append(_call(op, function, sequence.chip))
        for value in (*op.operands, *op.results):
            if op.kind == "ttnn.deallocate" or (not deallocates and last_use[value] is op):
                live.pop(value, None)
    if not deallocates:
        sequence.notes.append("In a function with no ttnn.deallocate, each tensor lives until its last use.")


def _seen_from(op: _MlirOp, value: str, holder: Holder) -> Holder:
    if value not in op.results and value not in op.operands:
        return holder
    role: Role = "output" if value in op.results else "input"
    label = f"output {value}" if role == "output" else f"input {holder.label}"
    return Holder(label, role, holder.bytes_per_core, holder.cores, holder.detail)


def _call(op: _MlirOp, function: _Function, chip: Chip) -> OpCall:
    def shard(value: str) -> StatedShard | None:
        layout = function.types[value].layout
        return layout.stated_shard(chip.cols) if layout else None

    return OpCall(op.attributes, tuple(map(shard, op.operands)), next(map(shard, op.results), None))


def _columns(op: _MlirOp, function: _Function) -> dict[str, object]:
    inputs = [function.types[value] for value in op.operands]
    output = function.types[op.results[0]] if op.results else None
    layout = output.layout if output else None
    return {
        "type": op.kind,
        "in_shapes": tuple(tensor.shape for tensor in inputs),
        "in_dtypes": tuple(tensor.dtype for tensor in inputs),
        "in_layouts": tuple(t.layout and ("TILE" if t.layout.tiled else "ROW_MAJOR") for t in inputs),
        "in_memory": tuple(tensor.layout and tensor.layout.placement for tensor in inputs),
        "out_shape": output.shape if output else None,
        "out_format": output.dtype if output else None,
        "out_memory": layout.placement if layout else None,
    }
