"""What the estimate of throughput leaves out, and what it comes to in tokens."""

from __future__ import annotations

import math

from tilescope.golden.importer.decoding import is_cache
from tilescope.golden.importer.model import Model
from tilescope.golden.ir.graph import Node, OpGraph
from tilescope.netlist import TILE_BYTES
from tilescope.wording import count, number, size, some_of


def cut_warnings(graph: OpGraph) -> list[str]:
    """A host op cuts the graph if device ops come both before and after it."""
    nodes = graph.nodes.values()
    after_device: set[str] = set()
    for node in nodes:
        if node.kind == "op" or after_device.intersection(node.sources):
            after_device.add(node.name)
    before_device: set[str] = set()
    for node in reversed(list(nodes)):
        if node.kind == "op" or node.name in before_device:
            before_device.update(node.sources)
    cuts = [node for node in nodes if node.kind == "host" and node.name in after_device & before_device]
    if not cuts:
        return []
    sent = {name for node in cuts for name in node.sources if graph.nodes[name].kind == "op"}
    returned = [
        node for node in cuts if any(graph.nodes[name].kind == "op" for name in graph.consumers[node.name])
    ]
    moved_bytes = sum(map(_bytes, [*(graph.nodes[name] for name in sent), *returned]))
    return [
        f"The graph is cut by {count(len(cuts), 'host op')} ({some_of([node.name for node in cuts], 2)}). "
        f"Throughput leaves out the host's time, the {size(moved_bytes)} that each input sends there and "
        "back, and the device's wait for it, so a card would be slower."
    ]


def _bytes(node: Node) -> int:
    return math.prod(node.tiles) * TILE_BYTES.get(node.out_format, TILE_BYTES["Float32"])


def decode_rate(model: Model, inputs_per_s: float, microbatch: int) -> tuple[float, str] | None:
    """If the model is one decode step: its tokens per second, and a sentence about them."""
    cache = next(filter(is_cache, model.inputs), None)
    if cache is None or len(model.shapes.get("input_ids", ())) != 2:
        return None
    (batch, tokens), length = model.shapes["input_ids"], model.shapes[cache][-2]
    rate, sequences = inputs_per_s * batch * tokens, batch * microbatch
    shared = f" over {sequences:,} sequences at once, which is {number(rate / sequences)} for each"
    return rate, (
        f"One decode step with a KV cache of {count(length, 'token')} gives {number(rate)} tokens/s"
        f"{shared if sequences > 1 else ''} (estimated). That leaves out sampling, storing the new keys and "
        "values, and changing epochs. TILESCOPE_MICROBATCH sets the number of sequences."
    )
