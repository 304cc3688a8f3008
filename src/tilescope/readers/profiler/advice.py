"""What to try next on a matmul, given what limits it."""

from __future__ import annotations

import math

from tilescope.chips.floorplans import FLOOR_PLANS
from tilescope.chips.formats import FIDELITY_PHASES, TILE
from tilescope.readers.profiler.peaks import Peaks
from tilescope.readers.profiler.programs import Program

HEADROOM_PCT = 40
"""Below this share of peak FLOPs, a DRAM-bound op has time for more fidelity phases."""

_WIDE = ("FLOAT32", "BFLOAT16", "BFLOAT8_B")


def advise(program: Program, bound: str, peaks: Peaks, *, headroom: bool, corrected: bool) -> list[str]:
    """Unless `corrected`, the same advice as tt-perf-report's, true or not."""
    verdict, hint = _fidelity(program)
    advice = []
    if bound in ("DRAM", "BOTH"):
        # The DRAM-sharded kernel takes activations only one tile high.
        possible = not corrected or math.prod(program.input(0).padded[:3]) <= TILE
        if possible and not (program.is_dram_sharded or program.is_sparse):
            advice.append("Shard the weights in DRAM, with a DRAM-sharded program config")
        elif corrected and program.input(0).in_dram and _fits_l1(program, peaks):
            advice.append("Keep input 0 in L1")
        if verdict == "high" or (verdict == "low" and headroom):
            advice.append(hint)
    elif bound == "FLOP":
        if program.cores < program.available_cores and not program.is_dram_sharded:
            advice.append(f"Use more cores: {program.cores:.0f} of {program.available_cores:.0f} work")
        if verdict == "high":
            advice.append(hint)
    else:
        if "L1" not in (program.input(0).memory or "") and (not corrected or _fits_l1(program, peaks)):
            advice.append("Keep input 0 in L1")
        blocking = _blocking(program, corrected)
        if blocking is None:
            config = "MinimalMatmulConfig" if corrected and "Minimal" in program.code else "program config"
            return [*advice, f"Give a {config}, to choose the inner block and the output subblock"]
        advice += [*blocking, hint]
    return [text for text in advice if text]


def _fits_l1(program: Program, peaks: Peaks) -> bool:
    """Half of L1 is left for circular buffers and the output."""
    tensor = program.input(0)
    size_bytes = math.prod(tensor.padded) * tensor.element_bytes(exponents=True)
    return size_bytes <= program.available_cores * FLOOR_PLANS[peaks.family].metal_l1_bytes / 2


def _blocking(program: Program, corrected: bool) -> list[str] | None:
    """None if the op was given no block sizes."""
    minimal = corrected and "MinimalMatmulConfig" in program.attributes
    names = (
        ("K_block_size", "subblock_h", "subblock_w")
        if minimal
        else ("in0_block_w", "out_subblock_h", "out_subblock_w")
    )
    configured = minimal or "program_config" in program.attributes
    inner, height, width = (program.number(name) if configured else None for name in names)
    if (inner, height, width) == (None, None, None) and not program.is_dram_sharded:
        return None

    # A block cannot outgrow the tiles that there are.
    one_tile_deep = corrected and program.input(0).padded[3] <= TILE
    one_tile_each = corrected and program.number("per_core_M") == program.number("per_core_N") == 1
    advice = []
    if (inner or 0) < 2 and not one_tile_deep:
        advice.append(f"Raise {names[0]} to 2 or more")
    if (height or 0) * (width or 0) < 2 and not (program.is_dram_sharded or one_tile_each):
        advice.append(f"Raise {names[1]} x {names[2]} to 2 or more")
    subblock = f", output subblock {height}x{width}" if height and width else ""
    return advice or [f"The blocking is fine ({names[0]}={inner}{subblock})"]


def _fidelity(program: Program) -> tuple[str, str]:
    """Whether fidelity is "low", "ok" or "high" for the formats, and a hint.

    One phase multiplies 7 bits of input 0 by 5 of input 1. BFLOAT16 has 8, BFLOAT8_B 7 and BFLOAT4_B 3.
    """
    left, right, out = program.input(0).dtype, program.input(1).dtype, program.output.dtype
    phases = FIDELITY_PHASES.get(program.fidelity or "")
    floats = (*_WIDE, "BFLOAT4_B")
    if phases is None or not all(dtype in floats for dtype in (left, right, out)):
        return "ok", "No fidelity advice for these data types"
    if left == "BFLOAT16" and out in _WIDE:
        if phases == 4:
            return "ok", "HiFi2 may do: it is twice as fast and drops one bit of the activations"
        if phases == 1:
            return "low", "Use HiFi2 or HiFi4 for accuracy: LoFi drops bits of BFLOAT16 activations"
        return "low", "Use HiFi4 for full accuracy, if the op is not then FLOP-bound"
    if left != "BFLOAT16" and right == "BFLOAT4_B":
        return ("ok", "") if phases == 1 else ("high", "Use LoFi: it keeps every bit of BFLOAT4_B weights")
    if phases == 1:
        return "low", "Use HiFi2 for accuracy: LoFi drops the low bits of the weights"
    if phases == 2:
        return "ok", "" if out in _WIDE else "LoFi may do, since the output is BFLOAT4_B"
    return "high", "Use HiFi2: it is faster, and enough for these formats"
