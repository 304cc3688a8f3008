"""Data formats and fidelity: the defaults, AMP, per-op overrides, and the repairs that keep them legal."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from tilescope.chips.formats import FORMATS, untilized
from tilescope.chips.op_types import MATMUL, SPARSE_MATMUL
from tilescope.errors import InputError
from tilescope.golden.ir.graph import Node, OpGraph
from tilescope.golden.ir.options import PassOptions
from tilescope.golden.passes.amp import LIGHT, RECIPES, AmpRule
from tilescope.knobs import KnobValues
from tilescope.knobs.overrides import KNOB, OpOverride, OpOverrides
from tilescope.knobs.spelling import nearest
from tilescope.model.module_paths import is_within, respelt
from tilescope.wording import some_of

_FAMILIES = {
    "B": ("Float32", "Float16_b", "Bfp8_b", "Bfp4_b", "Bfp2_b"),
    "A": ("Float16", "Bfp8", "Bfp4", "Bfp2"),
}


class FormatOptions(PassOptions):
    def __init__(self, knobs: KnobValues, arch: str) -> None:
        self.has_float32 = arch != "grayskull"
        self.default = default = knobs.text("PYBUDA_DEFAULT_DF") or None
        modelled = _FAMILIES["B"] + _FAMILIES["A"]
        if default and default not in modelled:
            raise InputError(
                f"The golden device has no {default}. Set PYBUDA_DEFAULT_DF to one of {', '.join(modelled)}."
            )
        self.amp_recipe = knobs.number("PYBUDA_AMP_LEVEL") or 0
        if default and self.amp_recipe in RECIPES:
            self.amp_recipe = 1 if FORMATS[default].family == "B" else 2
        self.amp_light = knobs.number("PYBUDA_AMP_LIGHT") or 0
        self.fidelity = knobs.text("TILESCOPE_FIDELITY") or "HiFi3"
        self.fp32_dest = self.has_float32 and knobs.flag("TILESCOPE_FP32_DEST")
        # PyBuda tests the knob's presence for an op on its own, and its number for a fused op.
        self.approximate = knobs.flag("PYBUDA_EXP_APPROX")
        self.approximate_fused = self.approximate and bool(knobs.number("PYBUDA_EXP_APPROX"))
        self.stochastic = self.has_float32 and knobs.flag("PYBUDA_ENABLE_STOCHASTIC_ROUNDING")
        self.cap_sparse_fidelity = not knobs.flag("PYBUDA_DISABLE_CAP_SPARSE_MM_FIDELITY")
        self.outputs_on_host = knobs.flag("PYBUDA_ENABLE_OUTPUT_QUEUES_ON_HOST")
        may_spread = arch != "grayskull" and not knobs.flag("PYBUDA_N300_DATA_PARALLEL")
        self.nop_before_every_output = may_spread and (knobs.number("PYBUDA_OVERRIDE_NUM_CHIPS") or 1) > 1
        self.overrides = knobs.text(KNOB)


def in_family(data_format: str, family: str | None) -> str:
    """The format of the same width with the other exponent. Float32 has only Float16 to go to."""
    if FORMATS[data_format].family == family:
        return data_format
    if data_format == "Float32":
        return "Float16"
    return f"{data_format}_b" if family == "B" else data_format.removesuffix("_b")


def _half(data_format: str) -> str:
    return in_family("Float16_b", FORMATS[data_format].family)


def weights(graph: OpGraph, node: Node) -> list[Node]:
    return [graph.nodes[edge.source] for edge in node.inputs if graph.nodes[edge.source].kind == "parameter"]


def override_of(node: Node, overrides: OpOverrides) -> OpOverride:
    return overrides.for_op(node.name, node.other_names)


def _untilizes(graph: OpGraph, node: Node, options: FormatOptions) -> bool:
    """Whether it writes an output itself, and no nop will do that for it."""
    has_nop = options.nop_before_every_output or graph.needs_output_nop(node)
    return node.name in graph.leaving and not (options.outputs_on_host and has_nop)


def legal_formats(graph: OpGraph, node: Node, options: FormatOptions) -> list[str]:
    """The formats that an op's output or a weight can be given without a repair undoing the choice."""
    if node.format_source:
        return [node.out_format]
    readers = (graph.nodes[name] for name in graph.consumers[node.name])
    spliced_with = {edge.source for op in readers if op.type == "splice" for edge in op.inputs} - {node.name}
    least_bits = max((FORMATS[graph.nodes[name].out_format].bits for name in spliced_with), default=0)
    return [
        name
        for name in _FAMILIES[FORMATS[node.out_format].family or "B"]
        if FORMATS[name].bits >= least_bits
        and (options.has_float32 or name != "Float32")
        and not (_untilizes(graph, node, options) and FORMATS[name].is_block_float)
    ]


def _has_capped_fidelity(node: Node, options: FormatOptions) -> bool:
    """More phases add nothing to a product with ones and zeros."""
    return options.cap_sparse_fidelity and node.type == SPARSE_MATMUL and node.attrs["picker"].scales is None


def assign_formats(graph: OpGraph, options: FormatOptions) -> OpGraph:
    choice = _FormatChoices(graph, options)
    overrides = OpOverrides.parse(options.overrides).among(graph.modules)
    for rule in RECIPES.get(options.amp_recipe, ()):
        for node in filter(rule.matches, graph.ops):
            choice.apply_rule(rule, node)
    for node in graph.ops:
        if options.amp_light and node.type in (MATMUL, SPARSE_MATMUL):
            choice.lighten(node, *LIGHT[options.amp_light])
        choice.apply_override(override_of(node, overrides), node)
    choice.repair()
    return graph.with_nodes(map(choice.applied_to, graph.nodes.values()))


class _FormatChoices:
    """Every node's settings by name, while rules overwrite one another."""

    def __init__(self, graph: OpGraph, options: FormatOptions) -> None:
        self.graph, self.options = graph, options
        floats = (node for node in graph.nodes.values() if FORMATS[node.out_format].family)
        self.out = {node.name: self._on_chip(self._under_default(node.out_format)) for node in floats}
        self.acc = {node.name: self._dest_for(self.out[node.inputs[0].source]) for node in graph.ops}
        self.intermed = dict(self.acc)
        self.fidelity = dict.fromkeys(self.acc, options.fidelity)
        if options.fidelity == "LoFi":  # One phase would lose bits of the values that are only to be moved.
            self.fidelity |= {node.name: "HiFi2" for node in graph.ops if node.type == SPARSE_MATMUL}

    def _under_default(self, data_format: str) -> str:
        """A tensor narrower than the default keeps its width, and only changes family."""
        default = FORMATS[self.options.default or data_format]
        is_narrower = FORMATS[data_format].bits < default.bits
        return in_family(data_format, default.family) if is_narrower else default.name

    def _dest_for(self, first_operand: str) -> str:
        return "Float32" if self.options.fp32_dest or first_operand == "Float32" else _half(first_operand)

    def _on_chip(self, data_format: str) -> str:
        return "Float16_b" if data_format == "Float32" and not self.options.has_float32 else data_format

    def apply_rule(self, rule: AmpRule, node: Node) -> None:
        tables = (self.out, self.intermed, self.acc, self.fidelity)
        for table, value in zip(tables, (rule.out, rule.intermed, rule.acc, rule.fidelity), strict=True):
            table[node.name] = value or table[node.name]
        for edge in node.inputs[rule.operands] if rule.operands else ():
            if rule.in_format and self.graph.nodes[edge.source].kind in rule.kinds:
                self.out[edge.source] = rule.in_format

    def lighten(self, node: Node, data_format: str, fidelity: str) -> None:
        self.fidelity[node.name] = fidelity
        family = FORMATS[self.out[node.sources[0]]].family
        for source in node.sources[1:]:
            if self.graph.nodes[source].kind == "parameter":
                self.out[source] = in_family(data_format, family)

    def apply_override(self, override: OpOverride, node: Node) -> None:
        name = node.name
        self.out[name] = self._on_chip(override.out_format or self.out[name])
        self.fidelity[name] = override.fidelity or self.fidelity[name]
        if override.weight_format:
            for weight in weights(self.graph, node):
                self.out[weight.name] = self._on_chip(override.weight_format)
        if override.fp32_dest is not None:
            dest = "Float32" if override.fp32_dest else "Float16_b"
            self.acc[name] = self.intermed[name] = self._on_chip(dest)

    def repair(self) -> None:
        self._share_families()
        for node in self.graph.ops:
            sources = node.sources
            family = FORMATS[self.out[sources[0]]].family
            for table in (self.acc, self.intermed):
                if table[node.name] != "Float32":
                    table[node.name] = in_family(table[node.name], family)
            if node.type == "splice":
                widest = max((self.out[source] for source in sources), key=lambda name: FORMATS[name].bits)
                self.out.update(dict.fromkeys(sources, widest))
            if node.format_source:
                self.out[node.name] = self.out[node.format_source]
            if node.format_source and node.type != "nop":
                self.intermed[node.name] = self.out[node.name]
            if _has_capped_fidelity(node, self.options):
                self.fidelity[node.name] = "HiFi2"
            if _untilizes(self.graph, node, self.options):
                self.out[node.name] = untilized(self.out[node.name])

    def _share_families(self) -> None:
        """An op's operands must share a family, which ties tensors into sets. In each, the majority wins."""
        parent = {name: name for name in self.out}

        def root(name: str) -> str:
            while parent[name] != name:
                parent[name] = parent[parent[name]]
                name = parent[name]
            return name

        for node in self.graph.ops:
            tied = [name for name in node.sources if name in parent] + (
                [node.name] if node.format_source else []
            )
            for name in tied[1:]:
                parent[root(name)] = root(tied[0])
        votes: dict[str, Counter[str | None]] = defaultdict(Counter)
        for name, data_format in self.out.items():
            if self.graph.nodes[name].kind != "constant":
                votes[root(name)][FORMATS[data_format].family] += 1
        tie_first = "AB" if self.options.default in _FAMILIES["A"] else "BA"
        for name, data_format in self.out.items():
            self.out[name] = in_family(data_format, max(tie_first, key=votes[root(name)].__getitem__))

    def applied_to(self, node: Node) -> Node:
        name = node.name
        if node.kind != "op":
            return replace(node, out_format=self.out.get(name, node.out_format))
        shared: dict[str, Any] = {
            "intermed_format": self.intermed[name],
            "acc_format": self.acc[name],
            "fidelity": self.fidelity[name],
        }
        flags = self._flags(node)
        parts = tuple(
            replace(
                part,
                out_format=self.out[name] if part is node.parts[-1] else self.intermed[name],
                attrs={**part.attrs, **flags} if part.op_kind.can_approximate else part.attrs,
                **shared,
            )
            for part in node.parts
        )
        return replace(node, out_format=self.out[name], attrs={**node.attrs, **flags}, parts=parts, **shared)

    def _flags(self, node: Node) -> dict[str, bool]:
        options = self.options
        approximates_alone = options.approximate and node.op_kind.can_approximate
        if options.approximate_fused if node.parts else approximates_alone:
            return {"approximate_mode": True}
        rounds = node.op_kind.can_round_stochastically and self.acc[node.name] != "Float32"
        return {"srnd_fpu_en": True} if options.stochastic and rounds else {}


def _why_unmatched(pattern: str, graph: OpGraph) -> str:
    start = f"The override for {pattern} matches no op"
    if any(node.kind == "host" and is_within(node.module, pattern) for node in graph.nodes.values()):
        return f"{start} on the device. That module runs on the host, in float32."
    if meant := respelt(pattern, set(graph.modules.values())):
        return f"{start}. Did you mean {meant}?"
    steps = {step for path in graph.modules.values() for step in path.split(".") if step}
    unknown = [step for step in re.findall(r"\w+", pattern) if step not in steps]
    if unknown and (meant := nearest(unknown[0], sorted(steps))):
        return f"{start}. Did you mean {pattern.replace(unknown[0], meant)}?"
    return f"{start}. Take names or modules from the op table: knobs that fuse or decompose ops change names."


def override_warnings(graph: OpGraph, options: FormatOptions) -> list[str]:
    """Say which overrides name no op, and which the repairs undid. `graph` has its formats."""
    overrides = OpOverrides.parse(options.overrides).among(graph.modules)
    warnings = [_why_unmatched(pattern, graph) for pattern in overrides.unmatched(graph.modules)]
    cautions = filter(None, map(overrides.other_meaning, overrides.entries))
    warnings += [f"The override for {caution}, with the dot in front." for caution in cautions]
    refused: dict[str, list[str]] = defaultdict(list)
    for node in graph.ops:
        wanted, held = override_of(node, overrides), weights(graph, node)
        if wanted.out_format not in (None, node.out_format):
            legal = ", ".join(legal_formats(graph, node, options))
            refused[f"out_format {wanted.out_format}: the legal formats there are {legal}"].append(node.name)
        if wanted.weight_format and any(weight.out_format != wanted.weight_format for weight in held):
            legal = ", ".join(legal_formats(graph, held[0], options))
            refused[f"weight_format {wanted.weight_format}: the legal formats there are {legal}"].append(
                node.name
            )
        if not held and "weight_format" in overrides.entries.get(node.name, {}):
            refused["weight_format: it has no weights"].append(node.name)
        if wanted.fidelity not in (None, node.fidelity) and _has_capped_fidelity(node, options):
            refused["fidelity: set PYBUDA_DISABLE_CAP_SPARSE_MM_FIDELITY=1 first"].append(node.name)
        if (wanted.l1_accumulate, wanted.approximate) != (None, None):
            refused["l1_accumulate or approximate: those are for TT-NN programs"].append(node.name)
        if wanted.fp32_dest and node.acc_format != "Float32":
            refused["fp32_dest: Grayskull has no 32-bit dest"].append(node.name)
    return warnings + [f"{some_of(ops, 1)} cannot take the override {why}." for why, ops in refused.items()]
