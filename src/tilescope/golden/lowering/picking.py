"""Sparse matmuls, which pick rows: the only way in which the device moves values within a tile."""

from __future__ import annotations

import numpy as np

from tilescope.chips.formats import TILE
from tilescope.chips.op_types import SPARSE_MATMUL
from tilescope.golden.ir.graph import Edge
from tilescope.golden.lowering.builder import Builder
from tilescope.golden.lowering.values import OnnxValue, constant
from tilescope.netlist.picker import NOTHING, Picker


def padded(size: int) -> int:
    """Up to whole tiles."""
    return size + -size % TILE


def pick_rows(b: Builder, picker: Picker, rows: Edge, name: str = "") -> OnnxValue:
    """Its other two operands stand for the stored tiles and their indices, which the balancer sizes."""
    name = name or b.name(SPARSE_MATMUL)
    scales = np.ones(1) if picker.scales is None else picker.scales[: picker.rows]
    tiles = b.store(constant(scales.reshape(1, -1, 1)), f"lc.input_tensor.{name}.0")
    indices = b.store(constant(np.zeros((1, 1, 1))), f"lc.input_tensor.{name}.1")
    b.set_format(tiles, "Bfp2_b" if picker.scales is None else "Float16_b")
    b.set_format(indices, "RawUInt32")
    edges = [Edge(tiles.name, (1, len(scales), 1)), rows, Edge(indices.name, (1, 1, 1))]
    return b.op(SPARSE_MATMUL, edges, (rows.shape[0], picker.rows, rows.shape[2]), name, picker=picker)


def regroup_rows(b: Builder, rows: Edge, groups: int, kept: int, pitches: tuple[int, int]) -> OnnxValue:
    """Keep the first rows of each group. The groups lie one pitch apart before, and the other after."""
    before, after = pitches
    group, within = np.ogrid[:groups, :after]
    sources = np.where(within < kept, group * before + within, NOTHING)
    sources[sources >= rows.shape[1]] = NOTHING
    return pick_rows(b, Picker(sources.ravel(), rows.shape[1]), rows)
