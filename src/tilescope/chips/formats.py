"""Data formats and math fidelities, by PyBuda's names."""

from __future__ import annotations

from dataclasses import dataclass

TILE = 32
"""Rows and columns of a tile."""

FIDELITY_PHASES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}


@dataclass(frozen=True)
class DataFormat:
    name: str
    bits: int
    """Bits stored for each value, leaving out a shared exponent."""
    family: str | None
    """"A" for a 5-bit exponent, "B" for an 8-bit one, None for integers."""
    code: int | None
    """PyBuda's enum value, as written in amp_settings.json."""

    @property
    def is_block_float(self) -> bool:
        return self.name.startswith("Bfp")

    @property
    def metal_tile_bytes(self) -> int:
        """A tile in tt-metal: the values, and one exponent byte for each 16 block-float values."""
        return TILE * TILE * self.bits // 8 + (TILE * TILE // 16 if self.is_block_float else 0)

    @property
    def buda_tile_bytes(self) -> int:
        """A tile as PyBuda's balancer counts it on every chip, with a 32-byte header."""
        return self.metal_tile_bytes + 32


FORMATS = {
    data_format.name: data_format
    for data_format in (
        DataFormat("Float32", 32, "B", 0),
        DataFormat("Float16_b", 16, "B", 5),
        DataFormat("Bfp8_b", 8, "B", 6),
        DataFormat("Bfp4_b", 4, "B", 7),
        DataFormat("Bfp2_b", 2, "B", 15),
        DataFormat("Float16", 16, "A", 1),
        DataFormat("Bfp8", 8, "A", 2),
        DataFormat("Bfp4", 4, "A", 3),
        DataFormat("Bfp2", 2, "A", 11),
        DataFormat("Lf8", 8, "A", 10),
        DataFormat("Fp8_e4m3", 8, "A", None),
        DataFormat("Int32", 32, None, 8),
        DataFormat("UInt16", 16, None, 12),
        DataFormat("Int8", 8, None, 14),
        DataFormat("UInt8", 8, None, None),
        DataFormat("RawUInt8", 8, None, 240),
        DataFormat("RawUInt16", 16, None, 241),
        DataFormat("RawUInt32", 32, None, 242),
    )
}

# The spellings of TT-NN, MLIR and everyday use, in lower case.
_OTHER_SPELLINGS = {
    "Float32": "float32 f32 fp32",
    "Float16_b": "bfloat16 bf16 fp16_b",
    "Float16": "float16 f16 fp16",
    "Bfp8_b": "bfloat8_b bfp_bf8",
    "Bfp4_b": "bfloat4_b bfp_bf4",
    "Bfp2_b": "bfp_bf2",
    "Bfp8": "bfp_f8",
    "Bfp4": "bfp_f4",
    "Bfp2": "bfp_f2",
    "Int32": "int32 si32 i32",
    "Int8": "int8 si8 i8",
    "UInt32": "uint32 ui32 u32",
    "UInt16": "uint16 ui16 u16",
    "UInt8": "uint8 ui8 u8",
}
_NAMES = {spelling: name for name, spellings in _OTHER_SPELLINGS.items() for spelling in spellings.split()}


def format_name(spelling: str) -> str:
    """PyBuda's name for a format as any toolchain spells it. One that is not known stays as it is."""
    return _NAMES.get(str(spelling).lower(), spelling)


def untilized(name: str) -> str:
    """What a tensor becomes in rows for the host, where there are no blocks to share an exponent."""
    data_format = FORMATS[name]
    if not data_format.is_block_float:
        return name
    return "Float16_b" if data_format.family == "B" else "Float16"
