"""Runs an op's model on each chip, stores what it gives, and measures the errors."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilescope.numerics.metrics import measure
from tilescope.shadow.call import (
    BIT_EXACT,
    GOLDEN,
    MODELLED,
    OPAQUE,
    PLACEMENT,
    Chip,
    ModelCall,
    TensorOperand,
    Unmodelled,
    ValueModel,
    Values,
)
from tilescope.shadow.signatures import map_tensors
from tilescope.shadow.step import OpStep
from tilescope.shadow.store import Content, Slot, array_type

Error = dict[str, Any]
NO_ERROR: Error = {"pcc": 1.0, "rel_rms": 0.0, "gain": 1.0, "non_finite": 0}
_LABELS_FROM_BEST = (BIT_EXACT, MODELLED, GOLDEN)
_BLOCK_FLOATS = ("bfloat8_b", "bfloat4_b")


@dataclass
class StepOutcome:
    label: str
    note: str | None = None
    error: Error | None = None
    alone: Error | None = None
    unknown_from: int | None = None
    written: list[Slot] = field(default_factory=list)
    """The outputs, and then the tensors changed in place."""


@dataclass
class _Pass:
    call: ModelCall
    results: list[Values | None]
    """For each output: its values, or None if they are opaque or were written in place."""
    writes: list[tuple[Slot, Values, Any]]

    def arrays(self) -> list[Values | None]:
        return [*self.results, *(values for _, values, _ in self.writes)]


def error_between(device: Values | None, reference: Values | None) -> Error | None:
    if device is None or reference is None or device.shape != reference.shape or not device.size:
        return None
    pair = [np.ascontiguousarray(each, np.float32) for each in (device, reference)]
    errors = measure(*pair)
    figures = {"pcc": errors.pcc, "rel_rms": errors.rel_rms, "gain": errors.gain}
    if errors.is_judged_by_error:
        figures["judged_pcc"] = errors.judged_pcc
    finite = {
        name: None if each is None or not math.isfinite(each) else each for name, each in figures.items()
    }
    return {**finite, "non_finite": errors.non_finite}


def worst(errors: Iterable[Error | None]) -> Error | None:
    def badness(error: Error) -> tuple[bool, float]:
        return error["non_finite"] > 0, math.inf if error["rel_rms"] is None else error["rel_rms"]

    return max(filter(None, errors), key=badness, default=None)


def error_of(slot: Slot) -> Error | None:
    """How far a tensor's device values are from its reference, on the worst chip."""
    contents = {slot.shadow.chips.get(chip): chip for chip in slot.chips}
    return worst(
        error_between(slot.values(chip), slot.values(chip, reference=True))
        for content, chip in contents.items()
        if content is not None and content.device is not None
    )


def _operand(slot: Slot, chip: Chip | None = None, *, reference: bool = False) -> TensorOperand:
    facts = slot.facts
    operand = TensorOperand(
        slot.shape, facts["padded_shape"], slot.dtype, facts["layout"] == "TILE", facts["memory"]
    )
    if chip is not None:
        operand.read_chip = functools.partial(slot.values, reference=reference)
        operand.read = functools.partial(operand.read_chip, chip)
        if content := slot.shadow.chips.get(chip):
            operand.note = content.reference_note if reference else content.device_note
    return operand


def _as_array(result: Any, dtype: str) -> Values:
    if hasattr(result, "detach"):
        result = (result.float() if result.is_floating_point() else result).detach().numpy()
    return np.asarray(result, array_type(dtype))


def _fitted(result: Any, slot: Slot) -> Values:
    values = _as_array(result, slot.dtype)
    if values.size != math.prod(slot.shape):
        raise ValueError(f"the model gave shape {values.shape}, where ttnn's tensor has {slot.shape}")
    return values if values.shape == slot.shape else values.reshape(slot.shape)


def _run(step: OpStep, model: ValueModel, chip: Chip, *, exact: bool, reference: bool) -> _Pass:
    call = ModelCall(
        step.op,
        map_tensors(step.arguments, functools.partial(_operand, chip=chip, reference=reference), Slot),
        [_operand(slot) for slot in step.outputs],
        exact=exact,
        given_names=step.given_names,
        arch=step.arch,
        device_ops=step.plan.device_ops,
        kernels=step.plan.kernels,
        chip=chip,
        chips=step.chips,
        golden_function=step.golden,
        positional_count=step.positional_count,
        label=model.label,
    )
    returned = model.function(call)
    writes = []
    for name, values, index in call.writes:
        slot = step.arguments[name]
        writes.append(
            (slot, _fitted(values, slot) if index is None else _as_array(values, slot.dtype), index)
        )
    if returned is None:
        returned = [None] * len(step.outputs)
    elif not isinstance(returned, list | tuple):
        returned = [returned]
    if len(returned) != len(step.outputs):
        raise ValueError(f"the model gave {len(returned)} results, where ttnn gave {len(step.outputs)}")
    known = {slot.shadow for _, slot in step.inputs}
    if any(
        each is None and slot.shadow not in known for each, slot in zip(returned, step.outputs, strict=True)
    ):
        raise ValueError("the model gave no values for a new tensor")
    results = [
        None if each is None or each is OPAQUE else _fitted(each, slot)
        for each, slot in zip(returned, step.outputs, strict=True)
    ]
    return _Pass(call, results, writes)


def _loses_nothing(step: OpStep, model: ValueModel) -> bool:
    """Moving values is exact unless they change type, or are regrouped under new shared exponents."""
    types = {slot.dtype for slot in (*step.outputs, *(slot for _, slot in step.inputs))}
    floats = {each for each in types if array_type(each) is np.float32}
    return model.moves and len(floats) <= 1 and floats.isdisjoint(_BLOCK_FLOATS)


def _inputs_are_exact(step: OpStep, chip: Chip, model: ValueModel) -> bool:
    contents = [slot.shadow.chips.get(chip) for _, slot in step.inputs]
    return not model.across_chips and all(
        each is None or (each.device is each.reference and each.device_note is None) for each in contents
    )


def _errors(device: _Pass, exact: _Pass) -> Error | None:
    return worst(error_between(*pair) for pair in zip(device.arrays(), exact.arrays(), strict=False))


def _evaluate_chip(
    step: OpStep, model: ValueModel, chip: Chip
) -> tuple[_Pass, _Pass, Error | None, Error | None]:
    device = _run(step, model, chip, exact=False, reference=False)
    if unused := [
        name for name in step.not_default if name not in device.call.used and name not in PLACEMENT
    ]:
        raise Unmodelled(f"its model takes no account of {' or '.join(f'{name}=' for name in unused)}")
    reference = _run(step, model, chip, exact=True, reference=True)
    error = _errors(device, reference)
    if _inputs_are_exact(step, chip, model):
        return device, reference, error, error
    if _loses_nothing(step, model):
        return device, reference, error, NO_ERROR
    return device, reference, error, _errors(device, _run(step, model, chip, exact=True, reference=False))


def _to_keep(values: Values | None, overwritable: Sequence[Values]) -> Values | None:
    """A copy if `values` could be overwritten later, or is a small view that would keep a large array."""
    if values is None:
        return None
    is_small_view = isinstance(values.base, np.ndarray) and values.base.nbytes > 2 * values.nbytes
    if is_small_view or any(np.may_share_memory(values, each) for each in overwritable):
        return values.copy()
    return values


def _write_part(slot: Slot, chip: Chip, values: Values, index: Any, *, reference: bool) -> None:
    content = slot.shadow.chips.get(chip)
    if content is None or not content.private or content.device is None or content.device.shape != slot.shape:
        arrays = [np.array(slot.values(chip, reference=each), order="C") for each in (False, True)]
        content = Content(arrays[0], arrays[1], slot.facts["padded_shape"], private=True)
        slot.shadow.chips[chip] = content
    target = content.reference if reference else content.device
    assert target is not None
    target[... if index is None else index] = values


def _write_in_place(chip: Chip, device: _Pass, reference: _Pass) -> None:
    for is_reference, each in ((False, device), (True, reference)):
        for slot, values, index in each.writes:
            if index is None and not is_reference and slot.unknown_from is not None:
                slot.shadow.chips.pop(chip, None)
            _write_part(slot, chip, values, index, reference=is_reference)


def _new_contents(step: OpStep, device: _Pass, reference: _Pass, overwritable: list[Values]) -> list[Content]:
    contents = []
    for position, slot in enumerate(step.outputs):
        content = Content(
            _to_keep(device.results[position], overwritable),
            _to_keep(reference.results[position], overwritable),
            slot.facts["padded_shape"],
            device.call.kept.get(position),
            reference.call.kept.get(position),
        )
        contents.append(content)
    return contents


def _carry_notes(step: OpStep, chip: Chip, content: Content) -> None:
    source = step.inputs[0][1].shadow.chips.get(chip)
    if source is not None and content.device_note is None:
        content.device_note, content.reference_note = source.device_note, source.reference_note


def _is_view(step: OpStep, model: ValueModel) -> bool:
    """A pad may keep its buffer too, but it writes into the tiles' padding."""
    if not model.moves or len(step.inputs) != 1 or len(step.outputs) != 1 or "pad" in step.op:
        return False
    return step.outputs[0].shadow is step.inputs[0][1].shadow


def _moves_opaque_values(step: OpStep, model: ValueModel) -> bool:
    if not model.moves or len(step.inputs) != 1 or len(step.outputs) != 1:
        return False
    source = step.inputs[0][1]
    return any(each.device is None and each.device_note is not None for each in source.shadow.chips.values())


def evaluate(step: OpStep) -> StepOutcome:
    """Compute the step's tensors. Raises `Unmodelled`, `BadIndex` or `UnknownInput` where that cannot be."""
    model = step.model
    if model is None:
        raise Unmodelled("there is no model of it")
    if _is_view(step, model):
        view = step.outputs[0]
        if view.unknown_from is not None:
            view.values(view.chips[0])
        return StepOutcome(BIT_EXACT, None, error_of(view), NO_ERROR, written=[view])
    if _moves_opaque_values(step, model):
        step.outputs[0].shadow.chips.update(step.inputs[0][1].shadow.chips)
        return StepOutcome(model.label, written=list(step.outputs))

    # Chips that hold the very same inputs, as they do for replicated tensors, are computed once.
    by_inputs: dict[Any, list[Chip]] = {}
    for chip in step.chips:
        key = chip if model.across_chips else tuple(slot.shadow.chips.get(chip) for _, slot in step.inputs)
        by_inputs.setdefault(key, []).append(chip)
    with np.errstate(all="ignore"):
        results = [(chips, *_evaluate_chip(step, model, chips[0])) for chips in by_inputs.values()]

    source_line = step.inputs[0][1].shadow.loaded_at if model.moves and len(step.inputs) == 1 else None
    overridden = step.overridden or any(slot.shadow.overridden for _, slot in step.inputs)
    private = [each for _, slot in step.inputs for each in slot.shadow.chips.values() if each.private]
    overwritable = [array for each in private for array in (each.device, each.reference) if array is not None]
    input_shadows = {slot.shadow for _, slot in step.inputs}
    written = list(step.outputs)
    for chips, device, reference, error, _ in results:
        contents = _new_contents(step, device, reference, overwritable)
        for chip in chips:
            _write_in_place(chip, device, reference)
        for slot, content in zip(step.outputs, contents, strict=True):
            if content.device is None and slot.shadow in input_shadows:
                continue
            if error == NO_ERROR and content.device is not None and _are_equal(content):
                content.reference = content.device
            if model.moves and len(step.inputs) == 1:
                _carry_notes(step, chips[0], content)
            slot.shadow.chips.update(dict.fromkeys(chips, content))
        for slot, _, _ in device.writes:
            if all(slot.shadow is not each.shadow for each in written):
                written.append(slot)
    for slot in written:
        slot.shadow.changed()
        slot.shadow.loaded_at, slot.shadow.overridden = source_line, overridden
    calls = [device.call for _, device, *_ in results]
    return StepOutcome(
        max((each.label for each in calls), key=_LABELS_FROM_BEST.index),
        next((each.note for each in calls if each.note), None),
        worst(each[3] for each in results),
        worst(each[4] for each in results),
        written=written,
    )


def _are_equal(content: Content) -> bool:
    return np.array_equal(np.asarray(content.device), np.asarray(content.reference))
