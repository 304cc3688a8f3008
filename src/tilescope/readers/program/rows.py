"""The op, core and edge tables of a program: a row for each call."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tilescope import wording
from tilescope.chips.formats import format_name
from tilescope.model.schema import EDGES
from tilescope.readers.l1 import Cores, L1Map, parse_cores
from tilescope.readers.op_calls import OpCall, StatedShard
from tilescope.readers.program import work
from tilescope.readers.program.blame import why
from tilescope.readers.program.calls import ProgramCall, ProgramRun
from tilescope.readers.program.memory import cores_in
from tilescope.readers.program.records import FormRecord, StatedMemory, StatedTensor

METRICS = ("pcc", "rel_rms", "gain", "non_finite")
WEIGHT_TYPES = ("float32", "bfloat16", "bfloat8_b", "bfloat4_b")


def op_table(program: ProgramRun, maps: Sequence[L1Map], shares: Mapping[ProgramCall, float]) -> pd.DataFrame:
    shared: dict[int, dict[str, Any]] = {}
    device = program.devices[0] if program.devices else None
    weights_seen: set[tuple[int, object]] = set()
    rows = []
    for call, l1 in zip(program.calls, maps, strict=True):
        form, done = call.form, call.done
        if id(form) not in shared:
            shared[id(form)] = _of_form(program, form)
        row = {
            "name": call.name,
            "source": call.source,
            "section": call.test,
            **shared[id(form)],
            "inputs": tuple(each.name for each in call.producers if each),
            "arithmetic": "unknown" if call.is_unknown else done and done.label,
            "l1_bytes": l1.total_bytes,
            "error_share": shares.get(call),
        }
        if device and device.l1_bank_bytes:
            row["l1_pct"] = 100 * l1.total_bytes / device.l1_bank_bytes
        if done:
            row["note"] = done.note
            if device and done.dram is not None:
                row["dram_bytes"] = done.dram * device.dram_banks
            for suffix, scores in (("", done.error), ("_alone", done.alone)):
                row |= {name + suffix: getattr(scores, name) for name in METRICS} if scores else {}
            if form.weight:
                value = done.reads[form.weight.input] if 0 <= form.weight.input < len(done.reads) else None
                identity = call.process, (call.name if value is None else value, form.weight.dtype)
                row["weight_bytes"] = 0 if identity in weights_seen else work.weight_bytes(form)
                weights_seen.add(identity)
        rows.append(row)
    table = pd.DataFrame(rows)
    numbers = [name for name in table if name.removesuffix("_alone") in (*METRICS, "error_share")]
    return table.astype(dict.fromkeys(numbers, float))


def _of_form(program: ProgramRun, form: FormRecord) -> dict[str, Any]:
    inputs, output, compute = form.inputs, next(iter(form.outputs), None), form.compute
    overridable = tuple("weight_format" if name == "weight_type" else name for name in form.can_override)
    row: dict[str, Any] = {
        "type": form.op,
        "device": 0,
        "callers": tuple(program.place(file, line) for file, line, _ in form.stack[1:]),
        "cores": len(shown_cores(form)) or None,
        "in_shapes": tuple(tensor.shape for tensor in inputs),
        "in_dtypes": tuple(tensor.dtype for tensor in inputs),
        "in_formats": ", ".join(tensor.dtype for tensor in inputs),
        "in_layouts": tuple(tensor.layout for tensor in inputs),
        "in_memory": tuple(_place(tensor) for tensor in inputs),
        "cb_bytes": form.cb_bytes,
        "math_phases": work.math_phases(form),
        "overridable": overridable,
        "overridden": tuple(form.overridden) or None,
        "why": why(form) or None,
    }
    if output:
        row |= {"out_shape": output.shape, "out_format": output.dtype, "out_layout": output.layout}
        row["out_memory"] = _place(output)
    if memory := _sharded(form):
        row["shards"] = f"{len(cores_in(memory.cores))} of {wording.shape(memory.shard_shape or ())}"
    if compute:
        row |= {
            name: getattr(compute, name) for name in ("fidelity", "fp32_dest", "l1_accumulate", "approximate")
        }
    if form.weight:
        row["weight_format"] = form.weight.dtype
    elif output and "weight_format" in overridable:
        row["weight_format"] = output.dtype
    if "weight_format" in overridable:
        row["legal_weight_formats"] = WEIGHT_TYPES
    return row


def _place(tensor: StatedTensor) -> str:
    return str(tensor.memory or "HOST")


def _sharded(form: FormRecord) -> StatedMemory | None:
    """The output's shards in L1, or else those of the first input that has any."""
    memories = (tensor.memory for tensor in (*form.outputs, *form.inputs))
    return next((each for each in memories if each and each.cores and each.buffer != "DRAM"), None)


def shown_cores(form: FormRecord) -> Cores:
    memory = _sharded(form)
    return cores_in(memory.cores if memory else form.cores)


def _cores_of(call: ProgramCall) -> Cores:
    """A call that was refused never ran, but ttnn's message may name its cores."""
    refusal = call.refusal
    return (refusal and refusal.memory and parse_cores(refusal.message)) or shown_cores(call.form)


def core_table(calls: Sequence[ProgramCall]) -> pd.DataFrame:
    """A long program has millions of rows here, so they are put together as arrays."""
    arrays: dict[Cores, np.ndarray] = {}
    pieces = []
    for call in calls:
        if (cores := _cores_of(call)) not in arrays:
            arrays[cores] = np.array(sorted(cores), dtype=np.int16).reshape(-1, 2)
        pieces.append(arrays[cores])
    places = np.concatenate(pieces)
    codes = np.repeat(np.arange(len(calls)), [len(piece) for piece in pieces])
    ops = pd.Categorical.from_codes(codes, [call.name for call in calls])
    return pd.DataFrame({"device": 0, "epoch": np.nan, "x": places[:, 0], "y": places[:, 1], "op": ops})


def edge_table(calls: Sequence[ProgramCall]) -> pd.DataFrame:
    rows = [
        (producer.name, call.name, operand, tensor.shape, format_name(tensor.dtype))
        for call in calls
        for operand, (producer, tensor) in enumerate(zip(call.producers, call.form.inputs, strict=False))
        if producer
    ]
    return pd.DataFrame(rows, columns=list(EDGES))


def op_calls(calls: Sequence[ProgramCall]) -> pd.Series:
    """What the Constraints tab needs beyond the op table."""
    forms = {id(call.form): call.form for call in calls}
    made = {key: _op_call(form) for key, form in forms.items()}
    return pd.Series([made[id(call.form)] for call in calls], index=[call.name for call in calls])


def _op_call(form: FormRecord) -> OpCall:
    texts = [
        f"{name}={value['text'] if isinstance(value, dict) and 'text' in value else json.dumps(value)}"
        for name, value in form.arguments.items()
    ]
    if compute := form.compute:
        flags = {"packer_l1_acc": compute.l1_accumulate, "math_approx_mode": compute.approximate}
        texts[:0] = [f"{name}={json.dumps(flag)}" for name, flag in flags.items() if flag is not None]
    output = _shard(form.outputs[0]) if form.outputs else None
    return OpCall("; ".join(texts), tuple(map(_shard, form.inputs)), output)


def _shard(tensor: StatedTensor) -> StatedShard | None:
    match tensor.memory:
        case StatedMemory(shard_shape=(height, width), cores=ranges, orientation=orientation) if cores_in(
            ranges
        ):
            return StatedShard((height, width), cores_in(ranges), orientation == "COL_MAJOR")
    return None
