"""A query as the texts of a form. Each control is named by the path of its field, as errors are."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from markupsafe import Markup

from tilescope.chips.floorplans import FLOOR_PLANS
from tilescope.constraints import Query, ops
from tilescope.constraints.query import Memory, Shard, by
from tilescope.views.kit import markup
from tilescope.views.kit.markup import h

Texts = Mapping[str, str]

_MEMORIES = {"dram": "DRAM", "l1": "L1 interleaved"} | {name: f"{name}-sharded" for name in ops.SHARDINGS}
_DEFAULT = {"": "default"}
_TYPE = "program_config.type"


def texts_of(query: Query) -> dict[str, str]:
    texts = {"op": query.op, "arch": query.arch, "output_dtype": query.output_dtype or ""}
    texts |= _memory_texts("output_memory", query.output_memory)
    for index, tensor in enumerate(query.inputs):
        at = f"inputs[{index}]"
        texts |= {f"{at}.shape": by(tensor.shape), f"{at}.dtype": tensor.dtype, f"{at}.layout": tensor.layout}
        texts |= _memory_texts(f"{at}.memory", tensor.memory)
    for group in ("program_config", "compute_config", "attrs"):
        for key, value in (getattr(query, group) or {}).items():
            texts[f"{group}.{key}"] = by(value) if isinstance(value, tuple) else str(value)
    return texts


def query_of(texts: Texts) -> Query:
    """Only the controls that the chosen op shows are read. Raises InputError."""
    op = ops.OPS[texts["op"]]
    inputs = [
        {
            "shape": _sizes(texts.get(f"inputs[{index}].shape", "")),
            "dtype": texts.get(f"inputs[{index}].dtype"),
            "layout": texts.get(f"inputs[{index}].layout"),
            "memory": _memory(texts, f"inputs[{index}].memory"),
        }
        for index in range(len(op.operands))
    ]
    while len(inputs) > op.required and inputs[-1]["shape"] is None:
        inputs.pop()
    row: dict[str, Any] = {"op": texts["op"], "arch": texts["arch"], "inputs": inputs}
    row["output_memory"] = None if op.in_place else _memory(texts, "output_memory")
    row["output_dtype"] = (op.takes_dtype and texts.get("output_dtype")) or None
    for group, fields in _groups(texts).items():
        row[group] = {
            key: _value(text, kind)
            for key, kind in fields.kinds.items()
            if (text := texts.get(f"{group}.{key}", "").strip())
        } or None
    if "program_config" in row:
        row["program_config"] = {"type": texts[_TYPE], **(row["program_config"] or {})}
    return Query.parse(row)


def op_controls(texts: Texts) -> list[Markup]:
    chips = {arch: FLOOR_PLANS[arch].title for arch in ops.ARCHS}
    return [_select(texts, "op", list(ops.OPS)), _select(texts, "arch", chips)]


def tensor_controls(texts: Texts) -> Markup:
    op = ops.OPS[texts["op"]]
    cells: list[Any] = []
    for index, operand in enumerate(op.operands):
        at = f"inputs[{index}]"
        cells += [
            h("span.muted", operand),
            _input(texts, f"{at}.shape", "1x32x64" if index < op.required else "none"),
            _select(texts, f"{at}.dtype", list(ops.DTYPES)),
            _select(texts, f"{at}.layout", ops.LAYOUTS),
            *_memory_controls(texts, f"{at}.memory", _MEMORIES),
        ]
    if not op.in_place:
        dtypes = _DEFAULT | {name: name for name in ops.DTYPES}
        cells += [
            h("span.muted", "output"),
            h("span"),
            _select(texts, "output_dtype", dtypes) if op.takes_dtype else h("span"),
            h("span"),
            *_memory_controls(texts, "output_memory", _DEFAULT | _MEMORIES),
        ]
    return h("div.tensors", cells)


def config_controls(texts: Texts) -> Markup | None:
    """Folded away under a summary of what is set."""
    op, groups = ops.OPS[texts["op"]], _groups(texts)
    controls: dict[str, list[Markup]] = {"program_config": [], "compute_config": [], "attrs": []}
    chosen = [texts[_TYPE]] if "program_config" in groups else []
    if op.program_configs:
        kinds = _DEFAULT | {kind: kind for kind in op.program_configs}
        controls["program_config"].append(
            markup.field("program_config", _select(texts, _TYPE, kinds), above=True)
        )
    for group, fields in groups.items():
        for key, kind in fields.kinds.items():
            name = f"{group}.{key}"
            words = ("True", "False") if kind == "flag" else kind if isinstance(kind, tuple) else ()
            control = _input(texts, name, "8x8" if kind == "grid" else "")
            if words:
                blank = {"": "choose"} if key in fields.required else _DEFAULT
                control = _select(texts, name, blank | {word: word for word in words})
            controls[group].append(
                markup.field("grid, x × y" if kind == "grid" else key, control, above=True)
            )
            if texts.get(name) and group != "program_config":
                chosen.append(f"{key}={texts[name]}")
    rows = [controls["program_config"], controls["compute_config"] + controls["attrs"]]
    if not any(rows):
        return None
    summary = h(
        "summary.clip", "Configs and attributes: ", h("span.muted", ", ".join(chosen) or "ttnn's defaults")
    )
    return h("details", summary, (h("div.row.wrap", each) for each in rows if each))


def _groups(texts: Texts) -> dict[str, ops.Fields]:
    op = ops.OPS[texts["op"]]
    groups = {"attrs": op.attrs}
    if texts.get(_TYPE) in op.program_configs:
        groups["program_config"] = ops.PROGRAM_CONFIGS[texts[_TYPE]]
    if op.takes_compute_config:
        groups["compute_config"] = ops.COMPUTE_CONFIG
    return groups


def _select(texts: Texts, name: str, options: Iterable[str]) -> Markup:
    return markup.select(name, options, texts.get(name, ""), "edit")


def _input(texts: Texts, name: str, placeholder: str) -> Markup:
    return markup.text_input(
        name, texts.get(name, ""), "edit", placeholder=placeholder, data_enter="ask", data_live=True
    )


def _memory_controls(texts: Texts, at: str, options: Mapping[str, str]) -> list[Markup]:
    shard = texts.get(at) in ops.SHARDINGS and [
        markup.field("shard", _input(texts, f"{at}.shard_shape", "h × w")),
        markup.field("on cores", _input(texts, f"{at}.grid_xy", "x × y")),
        _select(texts, f"{at}.orientation", ops.ORIENTATIONS),
    ]
    return [_select(texts, at, options), h("div.row", shard)]


def _memory_texts(at: str, memory: Memory | None) -> dict[str, str]:
    if not isinstance(memory, Shard):
        return {at: memory or ""}
    sizes = {f"{at}.grid_xy": by(memory.grid_xy or ()), f"{at}.shard_shape": by(memory.shard_shape or ())}
    return {at: memory.sharding, f"{at}.orientation": memory.orientation, **sizes}


def _memory(texts: Texts, at: str) -> Any:
    if texts.get(at) not in ops.SHARDINGS:
        return texts.get(at) or None
    sizes = {key: _sizes(texts.get(f"{at}.{key}", "")) for key in ("grid_xy", "shard_shape")}
    return {"sharding": texts[at], "orientation": texts.get(f"{at}.orientation"), **sizes}


def _sizes(text: str) -> Any:
    """32x64, 32 × 64 or [32, 64]. Anything else stays text, for the query's own check to name."""
    if not re.fullmatch(r"[\[(\s]*\d{1,12}([\sxX×,*]+\d{1,12})*[\]),\s]*", text):
        return text.strip() or None
    return [int(size) for size in re.findall(r"\d+", text)]


def _value(text: str, kind: ops.Kind) -> Any:
    if kind == "grid":
        return _sizes(text)
    if kind == "flag":
        return text == "True"
    with contextlib.suppress(ValueError):
        return float(text)
    return text
