"""The arrays of Tenstorrent's simulator in tests/numerics/truth, as float32."""

import functools
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "numerics" / "truth"
FIDELITIES = ("LoFi", "HiFi2", "HiFi3", "HiFi4")
FORMAT_NAMES = {"bf16": "Float16_b", "bfp8_b": "Bfp8_b", "bfp4_b": "Bfp4_b", "bfp2_b": "Bfp2_b"}


def _decode(bits, *, float16):
    wide = bits.astype(np.uint32)
    if bits.dtype == np.uint16 and float16:
        exponent = (wide >> 10) & 31
        wide = np.where(
            exponent > 0, (wide >> 15 << 31) | ((exponent + 112) << 23) | ((wide & 1023) << 13), 0
        )
    elif bits.dtype == np.uint16:
        wide <<= 16
    return wide.view(np.float32)


@functools.cache
def truth(name):
    with np.load(FOLDER / f"{name}.npz") as arrays:
        return {key: _decode(arrays[key], float16="float16" in name) for key in arrays.files}


def assert_same_bits(actual, expected):
    assert actual.dtype == np.float32
    np.testing.assert_array_equal(actual.view(np.uint32), np.asarray(expected, np.float32).view(np.uint32))
