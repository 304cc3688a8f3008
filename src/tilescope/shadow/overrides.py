"""Applies the user's overrides to a real call, and says why a call has the compute config that it has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import ttnn

from tilescope.numerics.convert import from_host
from tilescope.shadow import describe
from tilescope.shadow.call import FORMATS, Compute
from tilescope.shadow.rehearsal import Plan, compute_config, compute_parameter
from tilescope.shadow.settings import COMPUTE_FIELDS, FIELDS, Override
from tilescope.shadow.signatures import BoundCall
from tilescope.shadow.source_lines import Stack
from tilescope.shadow.store import Content, Shadow, Slot

_MATMULS = ("ttnn.matmul", "ttnn.linear")
_WEIGHT_PARAMETERS = {
    "ttnn.matmul": "input_tensor_b",
    "ttnn.linear": "input_tensor_b",
    "ttnn.experimental.minimal_matmul": "weight_tensor",
}
_PREFILL_ATTENTION = "ttnn.transformer.scaled_dot_product_attention"
_FAST_MODE = "fast_and_approximate_mode"
Wanted = dict[str, tuple[Any, int]]
"""For each field, its value and the position of the rule that gave it."""


def _precedence(rule: Override, op: str, stack: Stack) -> tuple[int, bool] | None:
    if rule.op is not None and not f".{op}".endswith(f".{rule.op}"):
        return None
    if rule.line is None and rule.file is None:
        return 0, rule.op is not None
    for depth, line in enumerate(stack):
        in_file = rule.file is None or f"/{line.file}".endswith("/" + rule.file.removeprefix("./"))
        if in_file and rule.line in (None, line.line):
            return (1 if rule.line is None else 1000 - depth), rule.op is not None
    return None


def wanted_for(rules: Sequence[Override], op: str, stack: Stack, *, by_name: bool = False) -> Wanted:
    """What the rules ask of this call. With `by_name`, only rules that name the op count."""
    ranked = [(_precedence(rule, op, stack), position) for position, rule in enumerate(rules)]
    wanted = {}
    for (_, names_op), position in sorted((rank, position) for rank, position in ranked if rank is not None):
        for name in FIELDS:
            if (value := getattr(rules[position], name)) is not None and (names_op or not by_name):
                wanted[name] = value, position
    return wanted


def _with_loading_line(wanted: Wanted, rules: Sequence[Override], op: str, loaded_at: Stack) -> Wanted:
    """A line that loaded a weight sets its type, unless a line that uses it does.

    The type is changed where the weight is multiplied, so an input that the same line sends keeps its own.
    """
    _, using = wanted.get("weight_type", (None, None))
    if using is not None and rules[using].line is not None:
        return wanted
    by_line = [rule if rule.op is None and rule.line is not None else Override() for rule in rules]
    loading = wanted_for(by_line, op, loaded_at).get("weight_type")
    return {**wanted, "weight_type": loading} if loading else wanted


@dataclass
class Changes:
    """What was done to one call, in the journal's terms."""

    overridden: dict[str, Any] = field(default_factory=dict)
    rules: list[int] = field(default_factory=list)
    can_override: list[str] = field(default_factory=list)
    weight: dict[str, Any] | None = None

    def take(self, wanted: Wanted, name: str, current: Any) -> Any:
        """The value that this field is to have."""
        self.can_override.append(name)
        value, rule = wanted.get(name, (current, None))
        if rule is not None and rule not in self.rules:
            self.rules.append(rule)
        if value != current:
            self.overridden[name] = {"from": current, "to": value}
        return value


def _copy_of(config: Any, blank: Any, **changes: Any) -> Any:
    for name in describe.field_names(config):
        if getattr(type(config), name).fset is not None and (value := getattr(config, name)) is not None:
            setattr(blank, name, value)
    for name, value in changes.items():
        setattr(blank, name, value)
    return blank


def _has_fast_mode(bound: BoundCall) -> bool:
    """On a binary op the same flag chooses between two units, and is no approximation."""
    return bound.takes(_FAST_MODE) and not bound.takes("input_tensor_b")


def _with_attention_exp(op: str, bound: BoundCall, compute: Compute, changes: Changes) -> BoundCall:
    """Attention's `exp` is approximate unless its program config says otherwise."""
    config = bound.given.get("program_config")
    if isinstance(config, ttnn.SDPAProgramConfig):
        current = config.exp_approx_mode is not False
    elif op == _PREFILL_ATTENTION and compute.fp32_dest:
        current = True
    else:
        return bound
    if current == compute.approximate:
        return bound
    # These are the grid and the chunks that prefill uses when it has no program config.
    grid = bound.tensors[0][1].device().compute_with_storage_grid_size()
    plain = ttnn.SDPAProgramConfig(compute_with_storage_grid_size=grid, q_chunk_size=32, k_chunk_size=32)
    changes.overridden["exp_approx_mode"] = {"from": current, "to": compute.approximate}
    return bound.changed(program_config=_copy_of(config or plain, plain, exp_approx_mode=compute.approximate))


def with_compute(op: str, bound: BoundCall, plan: Plan, wanted: Wanted, changes: Changes) -> BoundCall:
    """The call with the wanted compute config. `plan` is that of the call as the program made it."""
    parameter = compute_parameter(bound)
    if parameter is not None and plan.compute is not None:
        fields = {name: changes.take(wanted, name, getattr(plan.compute, name)) for name in COMPUTE_FIELDS}
        if (compute := replace(plan.compute, **fields)) != plan.compute:
            bound = bound.changed(**{parameter: compute_config(compute, bound.given.get(parameter))})
        if "approximate" in wanted:
            bound = _with_attention_exp(op, bound, compute, changes)
    elif _has_fast_mode(bound):
        current = bool(bound.with_defaults()[_FAST_MODE])
        if (value := changes.take(wanted, "approximate", current)) != current:
            bound = bound.changed(**{_FAST_MODE: value})
    return bound


def converted(slot: Slot, dtype: str) -> Shadow:
    """The shadow that the weight would have, had the host converted its float32 values to `dtype`."""
    source = slot.shadow
    if dtype not in source.converted:
        contents: dict[Content, Content] = {}
        for chip in slot.chips:
            if source.chips[chip] not in contents:
                reference = np.ascontiguousarray(slot.values(chip, reference=True))
                values = from_host(reference, FORMATS[dtype])
                contents[source.chips[chip]] = Content(values, reference, slot.facts["padded_shape"])
        chips = {chip: contents[source.chips[chip]] for chip in slot.chips}
        source.converted[dtype] = Shadow(chips, source.buffer, source.loaded_at, overridden=True)
    source.converted[dtype].value_ids = source.value_ids
    return source.converted[dtype]


def _weight_facts(slot: Slot, position: int, dtype: str) -> dict[str, Any]:
    line = slot.shadow.loaded_at[0] if slot.shadow.loaded_at else None
    place = {"file": line.file if line else None, "line": line.line if line else None}
    return {"input": position, "dtype": dtype, "elements": int(np.prod(slot.shape)), **place}


def _with_conv_weight(
    bound: BoundCall, slot: Slot, position: int, wanted: Wanted, changes: Changes
) -> BoundCall:
    config = bound.given.get("conv_config") or ttnn.Conv2dConfig()
    chosen = describe.type_name(config.weights_dtype) if config.weights_dtype else slot.dtype
    # A weight on the device was prepared by an earlier call, and has the type that it was given there.
    if slot.on_device and wanted.get("weight_type", (None,))[0] != slot.dtype:
        changes.weight = _weight_facts(slot, position, slot.dtype)
        return bound
    dtype = changes.take(wanted, "weight_type", chosen)
    changes.weight = _weight_facts(slot, position, dtype)
    if dtype == chosen:
        return bound
    return bound.changed(
        conv_config=_copy_of(config, ttnn.Conv2dConfig(), weights_dtype=getattr(ttnn, dtype))
    )


def with_weight(
    op: str,
    bound: BoundCall,
    inputs: list[tuple[str, Slot]],
    rules: Sequence[Override],
    wanted: Wanted,
    changes: Changes,
) -> BoundCall:
    """The call with its weight in the wanted type. The weight's slot in `inputs` is replaced to match."""
    is_conv = bound.takes("conv_config")
    parameter = "weight_tensor" if is_conv else _WEIGHT_PARAMETERS.get(op)
    position = next((at for at, (name, _) in enumerate(inputs) if name == parameter), None)
    if parameter is None or position is None:
        return bound
    slot = inputs[position][1]
    if is_conv:
        return _with_conv_weight(bound, slot, position, wanted, changes)
    is_loaded = slot.shadow.loaded_at is not None and slot.unknown_from is None
    if not is_loaded or slot.dtype not in FORMATS or slot.facts["layout"] != "TILE":
        return bound
    wanted = _with_loading_line(wanted, rules, op, slot.shadow.loaded_at or ())
    dtype = changes.take(wanted, "weight_type", slot.dtype)
    changes.weight = _weight_facts(slot, position, dtype)
    if dtype == slot.dtype:
        return bound
    weight = bound.given[parameter]
    other = ttnn._ttnn.operations.core.allocate_tensor_on_device(
        weight.shape, getattr(ttnn, dtype), weight.layout, weight.device(), weight.memory_config()
    )
    inputs[position] = parameter, Slot(converted(slot, dtype), describe.tensor(other), slot.chips)
    return bound.changed(**{parameter: other})


def _plain_matmul_fidelity(bound: BoundCall) -> str:
    """What ttnn gives these two inputs when nothing else is passed."""
    matmul = ttnn._ttnn.operations.matmul
    inputs = bound.given["input_tensor_a"], bound.given["input_tensor_b"]
    attributes = matmul.create_matmul_attributes(*inputs, matmul.MatmulParams(), [])
    return str(attributes.compute_kernel_config.math_fidelity.name)


def _why_default(op: str, bound: BoundCall, compute: Compute) -> str:
    if op in _MATMULS and compute.fidelity == "LoFi":
        causes = [name for name in ("core_grid", "program_config") if bound.given.get(name) is not None]
        plain = _plain_matmul_fidelity(bound)
        if causes and plain != "LoFi":
            return (
                f"Passing {'= and '.join(causes)}= without a compute_kernel_config makes "
                f"this matmul LoFi. Without it, it is {plain}."
            )
        if plain == "LoFi":
            return "With both inputs in block floats and no compute_kernel_config, a matmul is LoFi."
    mode = ", in approximate mode" if compute.approximate else ""
    width = 32 if compute.fp32_dest else 16
    return f"No compute config was given, so ttnn chose {compute.fidelity} with a {width}-bit dest{mode}."


def compute_facts(op: str, original: BoundCall, plan: Plan, changes: Changes) -> dict[str, Any] | None:
    """The journal's `compute` for a call that the program wrote as `original`, and that ran with `plan`."""
    is_overridden = not changes.overridden.keys().isdisjoint(COMPUTE_FIELDS)
    parameter = compute_parameter(original)
    if plan.compute is not None:
        facts: dict[str, Any] = asdict(plan.compute)
    elif _has_fast_mode(original):
        parameter = _FAST_MODE
        given = bool(original.with_defaults()[_FAST_MODE])
        facts = {**dict.fromkeys(COMPUTE_FIELDS), "approximate": given != is_overridden}
    else:
        return None
    is_given = parameter is not None and original.given.get(parameter) is not None
    facts["origin"] = "override" if is_overridden else "given" if is_given else "default"
    facts["why"] = None
    if facts["origin"] == "default" and plan.compute is not None and parameter is not None:
        facts["why"] = _why_default(op, original, plan.compute)
    for kernel in plan.kernels:
        if "in0_block_w" in kernel.arguments:
            facts["in0_block_w"] = kernel.arguments["in0_block_w"]
    return facts
