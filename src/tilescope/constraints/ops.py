"""The ops and configs that a query may name, and the type of each of their fields."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tilescope.chips.formats import FIDELITY_PHASES

ARCHS = ("wormhole_b0", "blackhole")
LAYOUTS = ("tile", "row_major")
SHARDINGS = ("height", "width", "block")
ORIENTATIONS = ("row_major", "col_major")
DTYPES = {
    "bf16": "bfloat16",
    "bfp8_b": "bfloat8_b",
    "bfp4_b": "bfloat4_b",
    "fp32": "float32",
    "int32": "int32",
    "uint32": "uint32",
    "uint16": "uint16",
    "uint8": "uint8",
}
"""The name in a query, and ttnn's."""

Kind = str | tuple[str, ...]
"""`count`, `integer`, `number`, `flag`, `pair`, `grid`, or the words allowed."""

MOVE = "to_memory_config"
GRID = "compute_with_storage_grid_size"
MATMUL_2D = "MatmulMultiCoreReuseMultiCastProgramConfig"
MATMUL_1D = "MatmulMultiCoreReuseMultiCast1DProgramConfig"
MATMUL_BATCHED = "MatmulMultiCoreReuseProgramConfig"
NORM_SHARDED = "LayerNormShardedMultiCoreProgramConfig"
SOFTMAX_SHARDED = "SoftmaxShardedMultiCoreProgramConfig"


@dataclass(frozen=True)
class Fields:
    required: Mapping[str, Kind] = field(default_factory=dict)
    optional: Mapping[str, Kind] = field(default_factory=dict)
    defaults: Mapping[str, object] = field(default_factory=dict)
    """For optional fields that ttnn's constructor insists on."""

    @property
    def kinds(self) -> dict[str, Kind]:
        return {**self.required, **self.optional}


_MATMUL = {GRID: "grid"} | dict.fromkeys(
    ("in0_block_w", "out_subblock_h", "out_subblock_w", "per_core_M", "per_core_N"), "count"
)
_MULTICAST: dict[str, Kind] = {
    "out_block_h": "count",
    "out_block_w": "count",
    "fuse_batch": "flag",
    "fused_activation": ("relu", "silu", "sigmoid", "tanh", "gelu"),
}
_BLOCKS = {GRID: "grid"} | dict.fromkeys(("subblock_w", "block_h", "block_w"), "count")

PROGRAM_CONFIGS = {
    MATMUL_2D: Fields(_MATMUL, _MULTICAST | {"transpose_mcast": "flag"}, {"transpose_mcast": False}),
    MATMUL_1D: Fields(_MATMUL | {"mcast_in0": "flag"}, _MULTICAST, {"fuse_batch": True}),
    MATMUL_BATCHED: Fields(_MATMUL),
    NORM_SHARDED: Fields(_BLOCKS, {"inplace": "flag"}, {"inplace": False}),
    SOFTMAX_SHARDED: Fields(_BLOCKS),
}
COMPUTE_CONFIG = Fields(
    optional={"math_fidelity": tuple(FIDELITY_PHASES)}
    | dict.fromkeys(("fp32_dest_acc_en", "packer_l1_acc", "math_approx_mode", "dst_full_sync_en"), "flag")
)


@dataclass(frozen=True)
class OpSignature:
    family: str
    operands: tuple[str, ...]
    """Names of the inputs. Those after the first `required` are optional, and passed by keyword."""
    required: int = 1
    program_configs: tuple[str, ...] = ()
    attrs: Fields = field(default_factory=Fields)
    takes_dtype: bool = False
    takes_compute_config: bool = False
    in_place: bool = False


_MATMUL_OP = OpSignature(
    "matmul",
    ("x", "weight"),
    required=2,
    program_configs=(MATMUL_2D, MATMUL_1D, MATMUL_BATCHED),
    attrs=Fields(optional={"transpose_a": "flag", "transpose_b": "flag", "core_grid": "grid"}),
    takes_dtype=True,
    takes_compute_config=True,
)
_NORM = OpSignature(
    "norm",
    ("x", "weight", "bias"),
    program_configs=(NORM_SHARDED,),
    attrs=Fields(optional={"epsilon": "number"}),
    takes_compute_config=True,
)
_ACTIVATIONS = ("relu", "gelu", "exp", "silu", "sigmoid", "tanh")
_UNARY = (*_ACTIVATIONS, "sqrt", "rsqrt", "log", "reciprocal", "abs", "neg")
_BINARY = ("add", "subtract", "multiply", "divide", "maximum", "minimum")
_DIM = Fields(optional={"dim": "integer"})
_KEEPDIM = Fields(optional={"dim": "integer", "keepdim": "flag"})
_REDUCE = OpSignature("reduce", ("x",), attrs=_KEEPDIM, takes_compute_config=True)

OPS = {
    "matmul": _MATMUL_OP,
    "linear": replace(_MATMUL_OP, operands=("x", "weight", "bias")),
    **dict.fromkeys(_BINARY, OpSignature("binary", ("x", "other"), 2, takes_dtype=True)),
    **dict.fromkeys(_UNARY, OpSignature("unary", ("x",))),
    "softmax": OpSignature("softmax", ("x",), attrs=_DIM, takes_compute_config=True),
    "softmax_in_place": OpSignature(
        "softmax", ("x",), 1, (SOFTMAX_SHARDED,), takes_compute_config=True, in_place=True
    ),
    "layer_norm": _NORM,
    "rms_norm": _NORM,
    **dict.fromkeys(("sum", "mean", "max"), _REDUCE),
    MOVE: OpSignature("move", ("x",)),
}
