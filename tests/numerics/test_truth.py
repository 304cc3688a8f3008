"""Every reference array, bit for bit, through the public functions."""

import numpy as np
import pytest
from support.truth import FIDELITIES, FORMAT_NAMES, assert_same_bits, truth

from tilescope import numerics
from tilescope.numerics.convert import add_in_l1, masked


def outputs(name, marker):
    return [key for key in truth(name) if marker in key]


def every_fidelity(function, *operands, **options):
    return np.stack([function(*operands, fidelity=fidelity, **options) for fidelity in FIDELITIES])


@pytest.mark.parametrize("key", outputs("host", "bf"))
def test_host_conversion(key):
    arrays = truth("host")
    assert_same_bits(numerics.quantize(arrays["x"], FORMAT_NAMES[key]), arrays[key])


@pytest.mark.parametrize("key", outputs("packer", "_to_"))
def test_packer(key):
    arrays, (source, target) = truth("packer"), key.split("_to_")
    data_format = FORMAT_NAMES[target.removesuffix("_precise")]
    result = numerics.pack(
        arrays[source], data_format, fp32_dest=source == "dest32", precise="precise" in key
    )
    assert_same_bits(result, arrays[key])


@pytest.mark.parametrize(("key", "data_format", "bits"), [("fp32", "Float32", 23), ("bf16", "Float16_b", 7)])
def test_packer_adds_in_l1(key, data_format, bits):
    arrays = truth("packer")
    buffer, addend = (masked(arrays[name][None], bits) for name in ("l1acc_old", "l1acc_new"))
    add_in_l1(buffer, addend, data_format)
    assert_same_bits(buffer[0], arrays[f"l1acc_{key}"])


@pytest.mark.parametrize("arch", ["wormhole_b0", "blackhole"])
@pytest.mark.parametrize("key", outputs("matmul", "_dest"))
def test_matmul(key, arch):
    arrays, (prefix, inner, dest) = truth("matmul"), key.rsplit("_", 2)
    k = int(inner[1:])
    operands = arrays[f"{prefix}_in0"][:, :k], arrays[f"{prefix}_in1"][:k]
    result = every_fidelity(numerics.matmul, *operands, fp32_dest=dest == "dest32", arch=arch)
    assert_same_bits(result, arrays[key])


@pytest.mark.parametrize("key", outputs("matmul_edge", "_dest"))
def test_matmul_edge_cases(key):
    arrays, case = truth("matmul_edge"), key.split("_dest")[0]
    arch = "blackhole" if f"{key}_wormhole" in arrays else "wormhole_b0"
    operands = arrays[f"{case}_in0"], arrays[f"{case}_in1"]
    result = every_fidelity(numerics.matmul, *operands, fp32_dest="dest32" in key, arch=arch)
    assert_same_bits(result, arrays[key])


@pytest.mark.parametrize("key", outputs("matmul_float16", "dest"))
def test_matmul_of_float16(key):
    arrays = truth("matmul_float16")
    operands = arrays["in0"], arrays["in1"]
    result = every_fidelity(numerics.matmul, *operands, fp32_dest=key == "dest32", float16=True)
    assert_same_bits(result, arrays[key])


@pytest.mark.parametrize(
    ("key", "out_format", "options"),
    [
        ("one_block_bf16", "Float16_b", {}),
        ("spill_bf16", "Float16_b", {"block_tiles": 2}),
        ("spill_bfp8_b", "Bfp8_b", {"block_tiles": 2, "spill_format": "Bfp8_b"}),
        ("l1acc_bf16", "Float16_b", {"block_tiles": 2, "l1_accumulate": True}),
        ("l1acc_bfp8_b", "Bfp8_b", {"block_tiles": 2, "l1_accumulate": True}),
    ],
)
def test_k_blocks(key, out_format, options):
    arrays = truth("matmul_blocks")
    dest = numerics.matmul(arrays["in0"], arrays["in1"], "HiFi2", **options)
    assert_same_bits(numerics.pack(dest, out_format), arrays[key])


@pytest.mark.parametrize("key", outputs("eltwise", "_dest"))
def test_elementwise(key):
    arrays = truth("eltwise")
    operation = {"mul": "multiply", "add": "add", "sub": "subtract"}[key[:3]]
    operands = operation, arrays["in0"], arrays["in1"]
    result = every_fidelity(numerics.elementwise, *operands, fp32_dest="dest32" in key)
    assert_same_bits(result, np.broadcast_to(arrays[key], result.shape))


def test_products_reported_from_silicon():
    """tt-metal issue 12923."""
    products = [
        numerics.elementwise("multiply", 1.3125, 7.96875, fidelity) for fidelity in ("HiFi2", "HiFi4")
    ]
    assert products == [10.4375, 10.5]
