"""The format of golden.json, the outcome of a golden compile. Writing it loads no pandas."""

import json
from pathlib import Path
from typing import Required, TypedDict

import msgspec

from tilescope.io.files import write_atomic
from tilescope.io.stored import StoredFormat
from tilescope.model.status import Status

FILE_NAME = "golden.json"
VERSION_KEY = "tilescope_golden"


class GraphCheck(msgspec.Struct, frozen=True):
    """How a stage's graph, in float32, compares with onnxruntime."""

    tensors: int
    worst_rel_rms: float | None
    """None if it is infinite."""
    mismatch: str | None
    """A sentence about the first tensor that differs."""


class GoldenOp(TypedDict, total=False):
    """What the compile knows about an op that PyBuda's files cannot carry."""

    name: Required[str]
    type: str
    host: bool
    origin: tuple[str, ...]
    module: str | None
    in_shapes: tuple[tuple[int, ...], ...]
    out_shape: tuple[int, ...]
    # Host ops only.
    cores: int
    inputs: tuple[str, ...]
    out_format: str
    # Device ops only.
    fused_parts: tuple[str, ...]
    part_modules: tuple[str, ...]
    weight_format: str | None
    legal_formats: tuple[str, ...]
    legal_weight_formats: tuple[str, ...]
    can_fp32_dest: bool
    legal_grids: tuple[str, ...]
    t_stream: tuple[int, int]
    padded_tiles: tuple[int, int]
    candidates: dict[str, list[str]]


class GoldenSummary(msgspec.Struct, tag_field=VERSION_KEY, tag=1):
    """docs/golden-device.md says what each field means."""

    status: Status = Status.RUNNING
    error: str | None = None
    bad_input: bool = False
    pcc: float | None = None
    rel_rms: float | None = None
    gain: float | None = None
    accuracy: dict[str, float] = {}
    inputs_per_s: float | None = None
    throughput_agreement: str = ""
    epochs: int | None = None
    peak_l1_pct: float | None = None
    microbatch: int | None = None
    dram_used_pct: float | None = None
    tokens_per_s: float | None = None
    ignored_knobs: list[str] = []
    ignored_because: dict[str, str] = {}
    idle_knobs: list[str] = []
    findings: list[str] = []
    warnings: list[str] = []
    notes: list[str] = []
    inputs_token: str | None = None
    graph_token: str | None = None
    input_shapes: dict[str, list[int]] = {}
    checks: dict[str, GraphCheck] = {}
    fusing_nodes: int | None = None
    fusing_index: dict[str, int] = {}
    ops: list[GoldenOp] = []
    modules_of_added_ops: dict[str, str] = {}

    def write(self, folder: Path) -> None:
        """A field to a line: `indent` would take the slow encoder through every op."""
        lines = (f' "{name}": {json.dumps(value)}' for name, value in msgspec.to_builtins(self).items())
        write_atomic(folder / FILE_NAME, "{\n" + ",\n".join(lines) + "\n}\n")


FORMAT = StoredFormat(
    GoldenSummary, "a whole golden.json", "Run the compile again.", version_key=VERSION_KEY, max_bytes=2**28
)
