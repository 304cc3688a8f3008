"""The weights of PyBuda's kernel cycle model, which Tenstorrent fitted to single-core runs on silicon.

They restate tt-budabackend's newest `perf_lib/op_model` parameters. Blackhole has none of its own.
"""

from __future__ import annotations

from typing import NamedTuple

BlockWeights = dict[str, tuple[float, float]]
"""Cycles for each micro block and for each tile, by op type and then, after a space, by variant."""

_SHARED: BlockWeights = {
    "nop": (305, 56),
    "reduce": (76, 59),
    "reduce c": (0, 91),
    "splice": (132, 69),
}

GRAYSKULL: BlockWeights = _SHARED | {
    "add": (293.963, 50.434),
    "subtract": (293.602, 50.506),
    "multiply": (261.211, 54.838),
    "maximum": (30.743, 260.328),
    "exp": (0, 2666),
    "exp approx": (31.077, 668.076),
    "gelu": (64, 286),
    "gelu_derivative": (0, 3116),
    "gelu_derivative approx": (12.085, 822.246),
    "log": (0, 1413),
    "power": (140.924, 125.593),
    "reciprocal": (29, 915),
    "reciprocal approx": (31.810, 905.528),
    "sigmoid": (84.154, 174.760),
    "sqrt": (195, 159),
}

# Whole tiles, then the vector modes that compute only a tile's first row or first column.
_VECTOR_UNIT = {
    "abs": ((31.244, 171.497), (192.412, 73.143), (144.110, 96.426)),
    "cosine": ((13.262, 1547.504), (43.227, 220.566), (16.879, 793.940)),
    "dropout": ((19.460, 574.209), (155.957, 88.606), (26.959, 297.185)),
    "exp": ((9, 1771), (29.909, 255.082), (11.244, 906.005)),
    "exp approx": ((10.214, 812.812), (94.657, 129.132), (10.344, 426.868)),
    "gelu": ((7.921, 270.424), (195.863, 73.621), (73.396, 146.478)),
    "gelu_derivative": ((19.450, 2219.614), (15.232, 314.086), (14.230, 1130.111)),
    "gelu_derivative approx": ((19.504, 383.768), (194.160, 74.070), (62.794, 193.237)),
    "log": ((7.972, 718.102), (118.004, 116.197), (12.840, 377.465)),
    "lrelu": ((19.460, 321.992), (195.139, 73.713), (73.995, 161.403)),
    "power": ((54.373, 200.438), (195.320, 73.595), (123.482, 112.287)),
    "reciprocal": ((7.941, 910.089), (79.754, 141.757), (11.301, 473.706)),
    "reciprocal approx": ((10.229, 780.807), (99.906, 125.124), (10.308, 409.859)),
    "sigmoid": ((25.035, 266.466), (191.479, 73.626), (69.360, 146.807)),
    # The whole-tile pair repeats sqrt's and gives about half the measured time. It is what PyBuda uses.
    "sine": ((7.944, 910.089), (53.867, 253.536), (23.427, 874.371)),
    "sqrt": ((7.944, 910.089), (81.074, 139.171), (15.753, 459.312)),
    "square": ((20.078, 204.165), (192.391, 73.247), (120.058, 112.415)),
    "tanh": ((20.227, 204.141), (192.218, 73.258), (119.705, 112.440)),
}

WORMHOLE: BlockWeights = {
    **_SHARED,
    **{
        name + mode: pair
        for name, pairs in _VECTOR_UNIT.items()
        for mode, pair in zip(("", " r", " c"), pairs, strict=True)
    },
    "nop Int8": (300.795, 31.639),
    "nop Int32": (29.560, 282.237),
    "add": (234.254, 49.602),
    "add Int8": (295.730, 33.192),
    "add Int32": (40.377, 576.297),
    "subtract": (234.079, 49.685),
    "subtract Int8": (299.001, 32.399),
    "multiply": (222.047, 54.597),
    "multiply Int8": (295.994, 33.592),
    "maximum": (9.865, 333.840),
    "maximum Int8": (46.188, 339.954),
    "maximum Int32": (46.992, 599.918),
    "quantization": (45.736, 594.589),
    "dequantization": (60.107, 529.065),
    "dequantization Int32": (67.859, 669.090),
    "requantization": (61.691, 489.354),
    "requantization Int32": (45.868, 632.188),
}

REDUCE_Z = (287, 268)
"""For each tile, and for each step along z."""

GRAYSKULL_MATMUL = (1321, 56, 36)
"""For each spill of partial sums, each micro block, and each fidelity phase of a tile product."""

MATMUL = {
    ("float", False): (15.5161, 47.701, 93.197, 3.3329),
    ("bfp", False): (14.1628, 22.113, 192.765, 3.9723),
    ("int", False): (17.0031, 160.820, 152.672, 0.0),
    ("float", True): (15.7398, 0.0, 20.923, 3.3936),
    ("bfp", True): (14.0376, 26.619, 70.013, 4.6642),
    ("int", True): (15.7398, 0.0, 20.923, 3.3936),
}
"""By output kind and L1 accumulation: for each phase, spilled tile, and unpacked micro block and tile."""

DEPTHWISE_PHASE = 79

UNARY = frozenset({"nop", "datacopy", *(name.removesuffix(" approx") for name in _VECTOR_UNIT)})

FUSED_BY_TILE = {
    "add": 20,
    "multiply": 20,
    "nop": 56,
    "exp": 700,
    "exp approx": 357,
    "gelu": 286,
    "gelu_derivative": 3116,
    "gelu_derivative approx": 1500,
    "log": 1413,
    "reciprocal": 915,
    "reciprocal approx": 606,
    "sigmoid": 168,
    "sqrt": 159,
}
"""The older model of a fused op: cycles for each tile of a part."""
FUSED_OTHER_TILE = 40


class _SparseByTiles(NamedTuple):
    phase: int
    grayskull_phase: int
    wait: int
    reload: int
    pack: int
    decode_ublock: int
    decode_tile: int


SPARSE_BY_TILES = _SparseByTiles(18, 36, wait=20, reload=20, pack=25, decode_ublock=8, decode_tile=12)
"""The first formula for sparse matmuls."""

SPARSE_DECODE = (80, 100)
"""In the second: for each micro block, and for each strip."""
SPARSE_FIDELITY = {"HiFi3": 1.2, "HiFi4": 1.7}
"""How much longer than at HiFi2 the multiplying takes."""
SPARSE_U_KTS = (1, 4, 8)

SparseStages = dict[tuple[int, int], tuple[tuple[int, int, int], ...]]
"""By micro block, the cycles to multiply, reload and pack a tile, each at the three `SPARSE_U_KTS`.

The other micro blocks of eight tiles take as long as 2x4.
"""

SPARSE_HIFI2: SparseStages = {
    (1, 1): ((335, 100, 55), (142, 140, 140), (150, 123, 120)),
    (1, 2): ((125, 50, 38), (110, 110, 110), (100, 90, 80)),
    (2, 1): ((125, 55, 55), (110, 110, 110), (100, 90, 80)),
    (1, 4): ((38, 38, 38), (50, 50, 50), (50, 50, 50)),
    (2, 2): ((38, 38, 38), (50, 50, 50), (50, 50, 50)),
    (4, 1): ((55, 55, 55), (45, 45, 45), (40, 40, 40)),
    (8, 1): ((55, 55, 55), (45, 45, 45), (35, 35, 35)),
    (2, 4): ((38, 37, 38), (45, 45, 45), (42, 40, 40)),
}

SPARSE_LOFI: SparseStages = {
    (1, 1): ((335, 100, 55), (140, 136, 140), (150, 117, 115)),
    (1, 2): ((125, 50, 26), (110, 110, 110), (100, 90, 80)),
    (2, 1): ((125, 55, 55), (110, 110, 110), (100, 90, 80)),
    (1, 4): ((26, 26, 26), (50, 50, 50), (50, 50, 50)),
    (2, 2): ((26, 26, 26), (50, 50, 50), (50, 50, 50)),
    (4, 1): ((55, 55, 55), (45, 45, 45), (35, 35, 35)),
    (8, 1): ((55, 55, 55), (45, 45, 45), (35, 35, 35)),
    (2, 4): ((26, 26, 26), (45, 45, 45), (40, 36, 35)),
}
