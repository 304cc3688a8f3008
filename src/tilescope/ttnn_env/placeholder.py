"""A stand-in for the kernel compiler, which ttnn's wheel lacks.

Even a mock device builds firmware and kernels, but it never runs them, so any loadable file will do.
"""

from __future__ import annotations

import struct
from pathlib import Path

COMPILER = Path("compiler/bin/riscv-tt-elf-g++")
"""Within an SFPI folder."""

# tt-metal wants a version, a dependency file, and something at the output path.
_SCRIPT = """#!/bin/sh
while [ $# -gt 0 ]; do
  case $1 in
    --version) echo "tilescope placeholder 1"; exit ;;
    -o) output=$2 ;;
    -MF) dependencies=$2 ;;
  esac
  shift
done
if [ -n "$dependencies" ]; then echo "$output: $0" >"$dependencies"; fi
case $output in
  *.elf) printf 'ELF_IN_OCTAL' >"$output" ;;
  *) : >"$output" ;;
esac
"""

_HEADER = struct.Struct("<16sHHIIIIIHHHHHH")
_SEGMENT = struct.Struct("<8I")
_SECTION = struct.Struct("<10I")
_SYMBOL = struct.Struct("<IIIBBH")
_RELOCATION = struct.Struct("<IIi")
_PROGBITS, _SYMTAB, _STRTAB, _RELA = 1, 2, 3, 4
_ALLOC_AND_EXECUTE, _INFO_LINK = 0x6, 0x40
_EXECUTABLE, _RISCV, _LOAD, _READ_AND_EXECUTE = 2, 243, 1, 5
_SECTION_SYMBOL = 3
_RET = 0x00008067
_ADDRESS = 0x10000
_TEXT_ALIGNMENT = 16


def empty_elf() -> bytes:
    """An RV32 executable of four `ret` instructions, with the relocation section that the loader demands."""
    text_index, symbols_index, names_index = 1, 3, 4
    names = b"\0.text\0.rela.text\0.symtab\0.strtab\0"
    text = struct.pack("<I", _RET) * 4
    no_op = _RELOCATION.pack(_ADDRESS, 0, 0)
    symbols = bytes(_SYMBOL.size) + _SYMBOL.pack(0, _ADDRESS, 0, _SECTION_SYMBOL, 0, text_index)
    sections = (
        # name, content, type, flags, address, link, info, alignment, entry size
        (b".text", text, _PROGBITS, _ALLOC_AND_EXECUTE, _ADDRESS, 0, 0, 4, 0),
        (b".rela.text", no_op, _RELA, _INFO_LINK, 0, symbols_index, text_index, 4, _RELOCATION.size),
        (b".symtab", symbols, _SYMTAB, 0, 0, names_index, 2, 4, _SYMBOL.size),
        (b".strtab", names, _STRTAB, 0, 0, 0, 0, 1, 0),
    )
    start = _HEADER.size + _SEGMENT.size
    start += -start % _TEXT_ALIGNMENT
    body, table = b"", bytes(_SECTION.size)
    for name, content, kind, flags, address, *rest in sections:
        table += _SECTION.pack(
            names.index(name), kind, flags, address, start + len(body), len(content), *rest
        )
        body += content + bytes(-len(content) % 4)
    identity = b"\x7fELF\x01\x01\x01"  # 32 bits, little-endian, version 1
    header = _HEADER.pack(
        *(identity, _EXECUTABLE, _RISCV, 1, _ADDRESS),
        *(_HEADER.size, start + len(body), 0),  # where the segment and section tables are; flags
        *(_HEADER.size, _SEGMENT.size, 1, _SECTION.size, len(sections) + 1, names_index),
    )
    segment = _SEGMENT.pack(
        _LOAD, start, _ADDRESS, _ADDRESS, len(text), len(text), _READ_AND_EXECUTE, _TEXT_ALIGNMENT
    )
    return (header + segment).ljust(start, b"\0") + body + table


def write_compiler(sfpi: Path) -> None:
    compiler = sfpi / COMPILER
    compiler.parent.mkdir(parents=True)
    # Each new kernel calls it many times, so it starts no process of its own.
    compiler.write_text(_SCRIPT.replace("ELF_IN_OCTAL", "".join(f"\\{byte:03o}" for byte in empty_elf())))
    compiler.chmod(0o700)
