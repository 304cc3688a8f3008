"""`python -m tilescope.numerics` compiles the kernels ahead of time, so that no run waits for one."""

from __future__ import annotations

import argparse
import itertools
import time

import numpy as np

from tilescope.numerics import compare, pack, quantize
from tilescope.numerics.binary import combine
from tilescope.numerics.convert import FLOAT_FORMATS
from tilescope.numerics.dest import Dest
from tilescope.numerics.matrix import Blocks, exact_matmul
from tilescope.numerics.preview import panels, preview_by_panels
from tilescope.numerics.vector import apply_function

USUAL_FORMATS = ("Float16_b", "Bfp8_b", "Bfp4_b")


def compile_kernels(*, everything: bool) -> None:
    """Run each kernel once on a few values."""
    x = np.ones((1, 64, 64), np.float32)
    compare(x, x)  # A constant takes both the quick pass and the careful one.
    for data_format in FLOAT_FORMATS if everything else USUAL_FORMATS:
        quantize(x, data_format)
        pack(x, data_format)
        if everything:
            pack(x, data_format, precise=True)
    preview_by_panels(x, panels(x[0], 1), 64, 1)
    flag = (False, True)
    options = itertools.product(("Float16_b", "Float16", "Float32"), ("wormhole_b0", "blackhole"), flag, flag)
    modes = {
        Dest.of(name, arch=arch, half_operands=half, stochastic=noisy) for name, arch, half, noisy in options
    }
    for mode in modes if everything else {Dest()}:
        for scale in (1, 1e-37):  # The second needs the integer form.
            exact_matmul(x * np.float32(scale), x, mode, 1, Blocks(1, mode.data_format, not mode.floor, True))
        for operation in ("add", "multiply"):
            combine(operation, x, x, mode, 1)
            combine(operation, x, x, Dest(mode.data_format), 1, preview=True)
        for function in ("exp", "gelu", "sigmoid", "silu"):
            apply_function(function, x, mode.data_format, approximate=False, arch="wormhole_b0")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tilescope.numerics", description=__doc__)
    parser.add_argument("--usual", action="store_true", help="only those for a bf16 dest and common formats")
    everything = not parser.parse_args().usual
    start = time.monotonic()
    compile_kernels(everything=everything)
    print(f"The arithmetic kernels are ready ({time.monotonic() - start:.1f} s).")


if __name__ == "__main__":
    main()
