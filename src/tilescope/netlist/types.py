"""A PyBuda netlist in memory. Pairs are (row, column) and sizes are in tiles, as in the file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilescope.chips.op_types import MATMUL
from tilescope.netlist.sparse import Sparsity

Pair = tuple[int, int]
HOST = "HOST"
"""The `source` of a queue that the host fills."""


class Shape(NamedTuple):
    """A whole tensor in tiles."""

    z: int
    rows: int
    cols: int

    @property
    def tiles(self) -> int:
        return self.z * self.rows * self.cols


class Block(NamedTuple):
    """What one core makes for one input: `t` macro blocks, each `mblock` micro blocks of `ublock` tiles."""

    t: int
    mblock_m: int
    mblock_n: int
    ublock_rt: int
    ublock_ct: int

    @property
    def rows(self) -> int:
        return self.mblock_m * self.ublock_rt

    @property
    def cols(self) -> int:
        return self.mblock_n * self.ublock_ct

    @property
    def ublocks(self) -> int:
        return self.mblock_m * self.mblock_n

    @property
    def ublock_tiles(self) -> int:
        return self.ublock_rt * self.ublock_ct

    @property
    def tiles(self) -> int:
        """In one macro block."""
        return self.mblock_m * self.mblock_n * self.ublock_rt * self.ublock_ct

    def over(self, grid: Pair) -> Shape:
        return Shape(self.t, grid[0] * self.rows, grid[1] * self.cols)


class Tm(NamedTuple):
    """A tensor manipulation on an edge: `Tm("transpose")`, `Tm("hslice", 4)`, `Tm("broadcast", 8, "r")`.

    The other kinds are vslice, hstack, vstack, tile_broadcast (axis only), and pad and unpad (`tiles` only).
    """

    kind: str
    factor: int = 1
    axis: str = ""
    tiles: Pair = (0, 0)


def transformed(shape: Shape, tms: Iterable[Tm]) -> Shape:
    """The shape that a consumer sees. A factor that does not divide its axis rounds down."""
    z, rows, cols = shape
    for kind, factor, axis, tiles in tms:
        if kind == "transpose":
            rows, cols = cols, rows
        elif kind == "hslice":
            z, cols = z * factor, cols // factor
        elif kind == "vslice":
            z, rows = z * factor, rows // factor
        elif kind == "hstack":
            z, cols = z // factor, cols * factor
        elif kind == "vstack":
            z, rows = z // factor, rows * factor
        elif kind == "broadcast":
            z *= factor if axis == "z" else 1
            rows *= factor if axis == "r" else 1
            cols *= factor if axis == "c" else 1
        elif kind == "pad":
            rows, cols = rows + tiles[0], cols + tiles[1]
        elif kind == "unpad":
            rows, cols = rows - tiles[0], cols - tiles[1]
    return Shape(z, rows, cols)


@dataclass(slots=True)
class Operand:
    source: str
    """An op or a queue."""
    df: str
    tms: tuple[Tm, ...] = ()
    min_buffer_tiles: int = 0
    """`input_buf_min_size_tiles`: fork-join buffering on each core."""
    kernel_broadcast_tiles: int = 0
    """If not 0, the kernel keeps this many tiles and repeats them."""


@dataclass(frozen=True, slots=True)
class FusedPart:
    name: str
    type: str
    inputs: tuple[str, ...]
    """Each is `input<i>`, `intermed<i>` or `dest`."""
    output: str
    """`dest`, `intermed<i>` or `output`."""
    block: Block | None = None
    """None if it is the fused op's own. Its `t` is not used."""
    tms: tuple[tuple[Tm, ...], ...] = ()
    """For each input, or empty."""
    m_k: int = 1
    u_kt: int = 1


@dataclass(frozen=True, slots=True)
class Fused:
    schedules: tuple[tuple[FusedPart, ...], ...]
    intermediates: int = 0

    @property
    def parts(self) -> list[FusedPart]:
        return [part for schedule in self.schedules for part in schedule]


@dataclass(slots=True)
class Op:
    name: str
    type: str
    inputs: list[Operand]
    grid: Pair
    """Logical, before any transposition."""
    block: Block
    out_df: str = "Float16_b"
    intermed_df: str = "Float16_b"
    acc_df: str = "Float16_b"
    fidelity: str = "HiFi3"
    loc: Pair | None = None
    """None until placed, and for Ethernet ops, which take no worker core."""
    transposed: bool = False
    ublock_order: str = "r"
    buf_size_mb: int = 2
    """The output buffer, in macro blocks."""
    m_k: int = 0
    u_kt: int = 0
    """The inner dimension is `m_k` steps of `u_kt` tiles. Both are 0 for an op that has none."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """As in the file, less `m_k`, `u_kt`, `kernel_broadcast` and `fused_op_id`, which have fields."""
    fused: Fused | None = None
    untilize_output: bool = False
    gradient_op: bool = False
    tile_dim: Pair = (32, 32)
    sparsity: Sparsity | None = field(default=None, compare=False)
    """What a sparse matmul picks. The file does not hold it."""

    @property
    def shape(self) -> Shape:
        return self.block.over(self.grid)

    @property
    def is_sparse(self) -> bool:
        return self.type == MATMUL and bool(self.attributes.get("identity"))

    @property
    def footprint(self) -> Pair:
        """The rows and columns covered on the chip."""
        return (self.grid[1], self.grid[0]) if self.transposed else self.grid

    @property
    def cores(self) -> list[Pair]:
        """The place on the chip of each logical core, row by row."""
        if self.loc is None:
            return []
        top, left = self.loc
        logical = [(r, c) for r in range(self.grid[0]) for c in range(self.grid[1])]
        return [(top + c, left + r) if self.transposed else (top + r, left + c) for r, c in logical]


@dataclass(slots=True)
class Queue:
    name: str
    source: str
    """The op that fills it, or `HOST`."""
    grid: Pair
    block: Block
    df: str
    entries: int = 1
    type: str = "queue"
    """`queue` is first in, first out; `ram` holds parameters."""
    loc: str = "dram"
    """`dram` or `host`."""
    devices: tuple[int, ...] = (0,)
    ublock_order: str = "r"
    addresses: tuple[Pair, ...] = ()
    """Channel and address for each cell of the grid."""
    role: str = ""
    """input, output, parameter, constant, epoch_to_epoch or buffering. In the file it is only a comment."""
    dynamic: bool = False
    """The program allocates it for as long as it is in use, so other queues may have its addresses."""

    @property
    def shape(self) -> Shape:
        return self.block.over(self.grid)


@dataclass(slots=True)
class Graph:
    """One epoch on one chip, or on several that run it on different data."""

    name: str
    epoch: int
    """The temporal epoch. Graphs that share one run together."""
    ops: list[Op]
    input_count: int = 1
    devices: tuple[int, ...] = (0,)
    preloaded: set[str] = field(default_factory=set)
    """Queues read into L1 once, before the first input (`prologue: true`)."""


@dataclass(slots=True)
class Netlist:
    arch: str
    """A key of `chips.devices.DEVICES`."""
    queues: dict[str, Queue]
    graphs: list[Graph]
    """In order of time."""
    listed_archs: tuple[str, ...] = ()
    """As the file has them. Hand-written netlists name several."""
    programs: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)

    def ops(self) -> Iterator[Op]:
        return (op for graph in self.graphs for op in graph.ops)

    def epochs(self) -> dict[int, list[Graph]]:
        epochs: dict[int, list[Graph]] = {}
        for graph in self.graphs:
            epochs.setdefault(graph.epoch, []).append(graph)
        return epochs
