"""A key for each tensor, made from all that its values depend on and nothing else.

So a toggle that moves an op to other cores changes no key, and one that changes an op's arithmetic changes
its key and those of the ops after it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from tilescope.golden.execution.arithmetic import Setup
from tilescope.golden.ir.graph import Node, OpGraph, digest

_DEVICE_ONLY = frozenset({"m_k", "u_kt", "l1_acc", "approximate_mode", "srnd_fpu_en"})
"""Attributes that float32 ignores. `Setup` holds what they come to on the device."""


@dataclass(frozen=True)
class Keys:
    reference: dict[str, str]
    device: dict[str, str]
    """Equal to the reference's for a tensor that the device has had no hand in."""
    alone: dict[str, str]
    """For each device op, run on reference inputs."""


def _meaning(node: Node) -> tuple[object, ...]:
    """What the node computes in float32, given its inputs."""
    return (
        node.type,
        node.shape,
        node.token,
        [item for item in node.attrs.items() if item[0] not in _DEVICE_ONLY],
        [(edge.shape, [(tm.kind, tm.factor) for tm in edge.tms]) for edge in node.inputs],
        [(part.name, part.sources, _meaning(part)) for part in node.parts],
    )


def fingerprint(graph: OpGraph, inputs_token: str, setups: Mapping[str, Setup]) -> Keys:
    """An op with no setup is computed in float32."""
    keys = Keys({}, {}, {})
    for name, node in graph.nodes.items():
        if not node.inputs:
            token = f"{inputs_token} {name}" if node.kind == "input" else node.token
            keys.reference[name] = keys.device[name] = digest(token, node.shape)
            continue
        true_inputs = [keys.reference[edge.source] for edge in node.inputs]
        device_inputs = [keys.device[edge.source] for edge in node.inputs]
        own = keys.reference[name] = digest(_meaning(node), true_inputs)
        if name in setups:
            setup = graph.in_formats(node), node.out_format, *setups[name]
            own = keys.alone[name] = digest(own, setup)
        elif device_inputs == true_inputs:
            keys.device[name] = own
            continue
        keys.device[name] = digest(own, device_inputs)
    return keys
