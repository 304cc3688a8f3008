"""Calls on host tensors. ttnn computes their values itself, so only references and notes are carried."""

from __future__ import annotations

import contextlib
from typing import Any

from tilescope.shadow import describe
from tilescope.shadow.call import FORMATS, MODELS
from tilescope.shadow.evaluation import evaluate
from tilescope.shadow.host_tensors import HostTensors, float32_twin, shard_values
from tilescope.shadow.rehearsal import Plan
from tilescope.shadow.signatures import BoundCall, tensors_in
from tilescope.shadow.step import OpStep
from tilescope.shadow.store import Shadow, Slot

__tracebackhide__ = True


def _inherits_unknown(hosts: HostTensors, bound: BoundCall, outputs: list[Any]) -> bool:
    causes = [cause for _, each in bound.tensors if (cause := hosts.unknown_from(each)) is not None]
    for output in outputs if causes else ():
        hosts.remember_unknown(output, causes[0])
    return bool(causes)


def call_with_model(hosts: HostTensors, op: str, bound: BoundCall) -> Any:
    result = bound.run()
    outputs = [each for each in tensors_in(result) if not describe.is_on_device(each)]
    model = MODELS.get(op)
    if not outputs or _inherits_unknown(hosts, bound, outputs) or model is None:
        return result
    is_remembered = any(hosts.shadow(tensor) for _, tensor in bound.tensors)
    if is_remembered if model.moves else model.host:
        inputs = [(name, hosts.slot(tensor)) for name, tensor in bound.tensors]
        step = OpStep.of(op, bound, inputs, Plan(), "wormhole_b0")
        step.place([Slot(Shadow(), describe.tensor(each), ()) for each in outputs])
        # If the model cannot follow, the reference starts again from the tensor's real values.
        with contextlib.suppress(Exception):
            evaluate(step)
            for output, slot in zip(outputs, step.outputs, strict=True):
                hosts.remember(output, slot.shadow)
    return result


def rearrange(hosts: HostTensors, bound: BoundCall) -> Any:
    """Call a function that only moves values. The same call on float32 twins moves the references."""
    result = bound.run()
    sources, outputs = [each for _, each in bound.tensors], tensors_in(result)
    known = [shadow for shadow in map(hosts.shadow, sources) if shadow]
    if not known or _inherits_unknown(hosts, bound, outputs):
        return result
    if all(describe.type_name(each.dtype) in FORMATS for each in sources):
        # ttnn may refuse a twin, as when it has another tile. The reference then starts again.
        with contextlib.suppress(RuntimeError):
            twins = bound.run(lambda host: float32_twin(host, hosts.references(host) or shard_values(host)))
            for host, twin in zip(outputs, tensors_in(twins), strict=True):
                if host.shape == twin.shape:
                    hosts.remember_references(host, shard_values(twin), known[0])
    return result
