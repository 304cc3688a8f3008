"""Error messages with made-up figures, in the words of tt-metal and PyBuda."""

import tilescope as ts

CLASH = (
    "Statically allocated circular buffers in program 7 clash with L1 buffers on core range [0-0 - 7-3]. "
    "L1 buffer allocated at 900000 and static circular buffer region ends at 1000032"
)
TOO_LARGE = (
    "Statically allocated dataflow buffers on core range [(x=0,y=0) - (x=7,y=7)] grow to 1600000 B "
    "which is beyond max L1 size of 1499136 B"
)
TIMEOUT = "TIMEOUT: device timeout, potential hang detected, the device is unrecoverable"


def out_of_memory(need=500, bank=1000, used=700, largest=200, memory="L1"):
    return (
        f"Out of Memory: Not enough space to allocate {need * 64} B {memory} buffer across 64 banks, where "
        f"each bank needs to store {need} B, but bank size is {bank} B (allocated: {used} B, "
        f"free: {bank - used} B, largest free block: {largest} B)"
    )


def overlay(needed, limit=65408, epoch=3):
    return (
        f"FATAL    | Always          - The overlay blob for chip_0__y_18__x_19 "
        f"(epoch:{epoch},chip:0,y:18,x:19) "
        f"does not fit, the max size is {limit}, however we tried to allocate {needed}"
    )


def logged(message, level="critical"):
    return f"2026-03-01 10:00:00.123 | {level:8} |          Always | {message} (assert.hpp:104)"


def raised(message, where="/tt_metal/impl/program/program.cpp:900", macro="TT_THROW"):
    return (
        f"RuntimeError: {macro} @ {where}: tt::exception\ninfo:\n{message}\nbacktrace:\n --- libtt_metal.so"
    )


def problems(*lines):
    """Those of a paste, as `tilescope explain --json` gives them."""
    return ts.explain("\n".join(lines) + "\n", ask_ttnn=False).to_json()["problems"]
