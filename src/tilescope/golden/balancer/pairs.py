"""A convolution's or a pooling's sparse matmul and the op that reads it, which PyBuda keeps together."""

from __future__ import annotations

from tilescope.chips.op_types import SPARSE_MATMUL
from tilescope.golden.balancer.network import Network


def partner_of(network: Network, name: str) -> str:
    """For a sparse matmul, the op that it is paired with. Otherwise, or if it has none, an empty string."""
    node, readers = network.nodes[name], network.readers[name]
    if node.type != SPARSE_MATMUL or len(readers) != 1:
        return ""
    reader = network.nodes[readers[0].consumer]
    can_pair = reader.kind == "op" and (reader.op_kind.is_product or reader.type == "reduce")
    waits_for_no_other = all(network.nodes[each].data is not None for each in reader.sources if each != name)
    return (
        reader.name if can_pair and waits_for_no_other and reader.original_name == node.original_name else ""
    )
